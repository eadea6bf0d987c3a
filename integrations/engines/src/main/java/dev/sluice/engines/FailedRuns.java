package dev.sluice.engines;

import java.lang.StackWalker.Option;
import java.lang.StackWalker.StackFrame;
import java.util.List;

/**
 * Frees the inputs of a TorchScript run that throws. DJL wraps them in native values, which it
 * closes only after a success, so each refusal would leave its inputs in the pool for good.
 */
final class FailedRuns {
  private static final String BINDING = "ai.djl.pytorch.jni.PyTorchLibrary";

  private FailedRuns() {}

  /** Wraps the binding of the DJL that the nearest caller can see, or logs that it cannot. */
  static void watch() {
    List<Class<?>> callers =
        StackWalker.getInstance(Option.RETAIN_CLASS_REFERENCE)
            .walk(frames -> frames.<Class<?>>map(StackFrame::getDeclaringClass).toList());
    for (Class<?> caller : callers) {
      try {
        Class<?> binding = Class.forName(BINDING, false, caller.getClassLoader());
        if (Shim.wrapDjlRuns(binding, FailedRuns.class)) {
          return;
        }
      } catch (ClassNotFoundException _) {
        // An agent's classes cannot see the application's.
      }
    }
    System.getLogger("dev.sluice")
        .log(
            System.Logger.Level.WARNING,
            "Sluice does not know this DJL's binding, so a TorchScript run that fails may leak its inputs");
  }

  /** Called by the shim: whether the run's inputs are DJL's own, and not values of the user's. */
  static boolean dropsInputs() {
    // Above this frame are the binding's, and then its caller's.
    return StackWalker.getInstance()
        .walk(frames -> frames.skip(2).findFirst())
        .filter(caller -> caller.getClassName().equals("ai.djl.pytorch.jni.IValueUtils"))
        // The agent moves the method's code into one with a prefix.
        .filter(caller -> caller.getMethodName().endsWith("forward"))
        .isPresent();
  }
}
