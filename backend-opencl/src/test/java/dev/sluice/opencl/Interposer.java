package dev.sluice.opencl;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.ToLongFunction;
import org.jocl.CL;
import org.jocl.cl_platform_id;

/**
 * Stands between the loader and one platform's driver, by replacing entries of the dispatch table
 * that every object of {@code cl_khr_icd} starts with. It sees JOCL's calls and the backend's
 * alike.
 */
final class Interposer implements AutoCloseable {
  /** A function's place in {@code cl_icd_dispatch}, and how many parameters it has. */
  enum Call {
    CREATE_CONTEXT(4, 6),
    CREATE_BUFFER(14, 5),
    RELEASE_MEM_OBJECT(18, 1),
    WAIT_FOR_EVENTS(41, 2),
    GET_EVENT_INFO(42, 5),
    RELEASE_EVENT(44, 1),
    FINISH(47, 1),
    WRITE_BUFFER(49, 9),
    COPY_BUFFER(50, 9),
    MAP_BUFFER(56, 10),
    READ_BUFFER_RECT(86, 14),
    WRITE_BUFFER_RECT(87, 14),
    COPY_BUFFER_RECT(88, 13),
    FILL_BUFFER(102, 9),
    SVM_ALLOC(126, 4),
    SVM_FREE(127, 2),
    SVM_MIGRATE_MEM(139, 8);

    private final int index;
    private final int parameters;

    Call(int index, int parameters) {
      this.index = index;
      this.parameters = parameters;
    }
  }

  /** Runs in place of a function, and must not throw. Each value is a whole register. */
  interface Hook {
    long run(long[] arguments, ToLongFunction<long[]> driver);
  }

  /** One call that reached the driver. */
  record Seen(Thread thread, List<Long> arguments, long result) {}

  private final long table;
  private final Deque<Runnable> undo = new ArrayDeque<>();

  Interposer(cl_platform_id platform) {
    table = at(platform.getNativePointer()).get(JAVA_LONG, 0);
  }

  static MemorySegment at(long address) {
    return MemorySegment.ofAddress(address).reinterpret(Long.BYTES);
  }

  /** Returns a list that grows with each call. */
  List<Seen> record(Call call) {
    List<Seen> seen = new CopyOnWriteArrayList<>();
    replace(
        call,
        (arguments, driver) -> {
          long result = driver.applyAsLong(arguments);
          seen.add(
              new Seen(Thread.currentThread(), Arrays.stream(arguments).boxed().toList(), result));
          return result;
        });
    return seen;
  }

  /** Makes a function return an error. */
  void refuse(Call call, int status) {
    replace(call, (_, _) -> status);
  }

  /** Makes a function return null, with an error in its last parameter. */
  void refuseToCreate(Call call, int status) {
    replace(
        call,
        (arguments, _) -> {
          at(arguments[arguments.length - 1]).set(JAVA_INT, 0, status);
          return 0;
        });
  }

  /** Makes every command that ends say that it failed. */
  void failCommands(int status) {
    replace(
        Call.GET_EVENT_INFO,
        (arguments, driver) -> {
          long result = driver.applyAsLong(arguments);
          MemorySegment execution = at(arguments[3]);
          if (execution.get(JAVA_INT, 0) == CL.CL_COMPLETE) {
            execution.set(JAVA_INT, 0, status);
          }
          return result;
        });
  }

  void replace(Call call, Hook hook) {
    MemorySegment entry = at(table + (long) call.index * Long.BYTES);
    long original = entry.get(JAVA_LONG, 0);
    FunctionDescriptor type =
        FunctionDescriptor.of(
            JAVA_LONG,
            Collections.nCopies(call.parameters, JAVA_LONG).toArray(MemoryLayout[]::new));
    Linker linker = Linker.nativeLinker();
    MethodHandle down =
        linker
            .downcallHandle(MemorySegment.ofAddress(original), type)
            .asSpreader(long[].class, call.parameters);
    ToLongFunction<long[]> driver =
        arguments -> {
          try {
            return (long) down.invokeExact(arguments);
          } catch (Throwable t) {
            throw new LinkageError("a downcall throws nothing", t);
          }
        };
    MethodHandle up =
        MethodHandles.insertArguments(run().bindTo(hook), 1, driver)
            .asCollector(long[].class, call.parameters);
    // Never freed: another thread may still be inside it when the entry is put back.
    entry.set(JAVA_LONG, 0, linker.upcallStub(up, type, Arena.global()).address());
    undo.push(() -> entry.set(JAVA_LONG, 0, original));
  }

  private static MethodHandle run() {
    try {
      return MethodHandles.lookup()
          .findVirtual(
              Hook.class,
              "run",
              MethodType.methodType(long.class, long[].class, ToLongFunction.class));
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(e.getMessage(), e);
    }
  }

  @Override
  public void close() {
    while (!undo.isEmpty()) {
      undo.pop().run();
    }
  }
}
