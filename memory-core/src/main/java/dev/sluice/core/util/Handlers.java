package dev.sluice.core.util;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.function.BiConsumer;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;

/**
 * Exception handlers that run even while the Java heap is full.
 *
 * <p>HotSpot leaves compiled code to handle an {@link OutOfMemoryError}, and must then allocate the
 * objects that it had optimized away. If it cannot, it pops the frame, with all that was inlined in
 * it, and runs no {@code catch} or {@code finally} there. A handler here has a frame to itself,
 * with no such objects. Use one where a skipped handler would leave other threads waiting.
 */
public final class Handlers {
  /** Not final, so that the JIT inlines nothing across it. */
  @SuppressWarnings("FieldCanBeFinal")
  private static MethodHandle accept;

  static {
    try {
      accept =
          MethodHandles.publicLookup()
              .findVirtual(
                  Consumer.class, "accept", MethodType.methodType(void.class, Object.class));
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(e.toString(), e);
    }
    // A handle allocates when it is linked, and once more after 127 calls.
    for (int i = 0; i < 200; i++) {
      inOwnFrame(_ -> {}, i);
    }
  }

  private Handlers() {}

  /** Calls an action, and allocates nothing itself. */
  static <T> void inOwnFrame(Consumer<T> action, T subject) {
    try {
      accept.invokeExact(action, (Object) subject);
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable impossible) {
      throw new AssertionError(impossible);
    }
  }

  /** Returns an action that passes on what a body throws. Running it allocates nothing. */
  public static <T> Consumer<T> catching(Consumer<T> body, BiConsumer<T, Throwable> handler) {
    Consumer<T> frame =
        subject -> {
          try {
            inOwnFrame(body, subject);
          } catch (RuntimeException | Error e) {
            handler.accept(subject, e);
          }
        };
    return subject -> inOwnFrame(frame, subject);
  }

  /**
   * Runs a body, and passes on what it throws. If this throws by itself, the body has not begun.
   */
  public static void tryCatch(Runnable body, Consumer<Throwable> handler) {
    Handlers.<Runnable>catching(Runnable::run, (_, e) -> handler.accept(e)).accept(body);
  }

  /** Runs a body, and then a clean-up that copes with however far the body got. */
  public static boolean tryFinally(BooleanSupplier body, Runnable cleanUp) {
    boolean[] result = {false};
    inOwnFrame(
        own -> {
          try {
            inOwnFrame(Runnable::run, own);
          } finally {
            cleanUp.run();
          }
        },
        (Runnable) () -> result[0] = body.getAsBoolean());
    return result[0];
  }
}
