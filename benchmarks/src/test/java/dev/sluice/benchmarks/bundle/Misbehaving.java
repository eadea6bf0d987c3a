package dev.sluice.benchmarks.bundle;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.sluice.benchmarks.checks.Journal;
import dev.sluice.benchmarks.checks.Worker;
import dev.sluice.testkit.fixture.Claim;
import java.io.IOException;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/** A worker whose cases do what their names start with. */
final class Misbehaving {
  private static boolean isSpoilt;

  private Misbehaving() {}

  /** Takes the journal, what opening the devices does, and the cases. */
  public static void main(String[] args) throws IOException {
    System.exit(
        Worker.run(
            new Journal(Path.of(args[0])),
            () -> {
              act(args[1]);
              return Stream.of(args)
                  .skip(2)
                  .map(name -> new Claim(name, List.of(), _ -> act(name)))
                  .toList();
            }));
  }

  private static void act(String name) {
    System.out.println("doing " + name);
    if (isSpoilt) {
      throw new IllegalStateException("an earlier case lost the context");
    } else if (name.startsWith("fail")) {
      isSpoilt = true;
      throw new AssertionError("two\nlines");
    } else if (name.startsWith("crash")) {
      call("strlen", 0);
    } else if (name.startsWith("hang")) {
      call("sleep", 3600);
    } else if (name.startsWith("exit")) {
      call("_exit", 0);
    }
  }

  private static void call(String function, long argument) {
    Linker linker = Linker.nativeLinker();
    try {
      linker
          .downcallHandle(
              linker.defaultLookup().findOrThrow(function), FunctionDescriptor.ofVoid(JAVA_LONG))
          .invokeExact(argument);
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
  }
}
