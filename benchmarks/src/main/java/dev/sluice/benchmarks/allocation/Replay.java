package dev.sluice.benchmarks.allocation;

import dev.sluice.benchmarks.allocators.Allocator;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.traces.Trace;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;

/** A trace, ready to be played on any allocator. */
final class Replay {
  private static final List<String> SHIPPED =
      List.of(
          "bert-serve",
          "detect-serve",
          "gpt2-train",
          "llama-decode",
          "resnet-train",
          "speech-serve");

  final long[] sizes;
  final int[] operations;
  private final Object[] handles;

  /** Takes the name of a trace that the project ships, or a path. */
  Replay(String name) throws IOException {
    Trace trace = read(name);
    sizes = trace.sizes();
    operations = trace.operations();
    handles = new Object[sizes.length];
  }

  static List<String> names(Harness harness) {
    return harness.values("trace", SHIPPED);
  }

  /** Returns an absolute path, which means the same to every JVM. */
  static String locate(String name) {
    Path file =
        SHIPPED.contains(name) ? Folders.ROOT.resolve("traces/" + name + ".csv.gz") : Path.of(name);
    return file.toAbsolutePath().toString();
  }

  static Trace read(String name) throws IOException {
    return Trace.read(Path.of(locate(name)));
  }

  void play(Allocator allocator, boolean touch) {
    for (int operation : operations) {
      step(allocator, operation, touch);
    }
  }

  /** A method of its own, so that it is compiled long before the loop, which runs twice. */
  private void step(Allocator allocator, int operation, boolean touch) {
    if (operation < 0) {
      allocator.free(handles[~operation]);
    } else {
      handles[operation] = allocator.allocate(sizes[operation]);
      if (touch) {
        allocator.touch(handles[operation], sizes[operation]);
      }
    }
  }
}
