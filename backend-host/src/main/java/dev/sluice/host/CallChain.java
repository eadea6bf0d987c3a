package dev.sluice.host;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.sluice.internal.Symbols;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Arrays;
import java.util.List;

/**
 * Runs several functions of the C library in one native call, so that no safepoint can come between
 * them. Each gets a {@code ucontext} whose successor is the next one's. Results are dropped.
 */
final class CallChain {
  /** A function with up to five integers or pointers. */
  record Call(String function, List<Long> arguments) {
    static Call of(String function, long... arguments) {
      return new Call(function, Arrays.stream(arguments).boxed().toList());
    }
  }

  private static final int MAX_ARGUMENTS = 5;

  // A ucontext_t starts alike on x86-64 and AArch64, and has 968 and 4,560 bytes there.
  private static final long CONTEXT_BYTES = 8192;
  private static final long UC_LINK = 8;
  private static final long SS_SP = 16;
  private static final long SS_SIZE = 32;

  /** Enough for the JVM's signal handlers, which may run on it. */
  private static final long STACK_BYTES = 128 * 1024;

  private static final MethodHandle CALL =
      Linker.nativeLinker()
          .downcallHandle(
              FunctionDescriptor.of(
                  JAVA_INT, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG,
                  JAVA_LONG, JAVA_LONG),
              Linker.Option.firstVariadicArg(3));

  private CallChain() {}

  /** Returns false on musl. */
  static boolean isAvailable() {
    return Linker.nativeLinker().defaultLookup().find("makecontext").isPresent();
  }

  /** Returns false if it could not start, and then nothing has run. */
  static boolean run(List<Call> calls) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment caller = arena.allocate(CONTEXT_BYTES, 64);
      MemorySegment next = caller;
      for (Call call : calls.reversed()) {
        MemorySegment context = arena.allocate(CONTEXT_BYTES, 64);
        if (invoke("getcontext", context.address(), 0, List.of()) != 0) {
          return false;
        }
        context.set(JAVA_LONG, UC_LINK, next.address());
        context.set(JAVA_LONG, SS_SP, arena.allocate(STACK_BYTES, 64).address());
        context.set(JAVA_LONG, SS_SIZE, STACK_BYTES);
        invoke("makecontext", context.address(), find(call.function).address(), call.arguments);
        next = context;
      }
      return invoke("swapcontext", caller.address(), next.address(), List.of()) == 0;
    }
  }

  private static MemorySegment find(String function) {
    return Symbols.inLibc(function);
  }

  /** Has the signature of {@code makecontext}. The other two ignore what they do not take. */
  private static int invoke(String function, long first, long second, List<Long> rest) {
    long[] more = Arrays.copyOf(rest.stream().mapToLong(Long::longValue).toArray(), MAX_ARGUMENTS);
    try {
      return (int)
          CALL.invokeExact(
              find(function),
              first,
              second,
              (long) rest.size(),
              more[0],
              more[1],
              more[2],
              more[3],
              more[4]);
    } catch (RuntimeException | Error unchecked) {
      throw unchecked;
    } catch (Throwable impossible) {
      throw new AssertionError(impossible);
    }
  }
}
