package dev.sluice.agent;

import static dev.sluice.agent.Engine.ONNX_RUNTIME;

import dev.sluice.agent.Hook.Advice;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles.Lookup;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The hooks in ONNX Runtime, where a model is a session. */
final class OrtHooks {
  private static final String ENVIRONMENT = "ai.onnxruntime.OrtEnvironment";
  private static final String SESSION = "ai.onnxruntime.OrtSession";
  private static final String OPTIONS = SESSION + "$SessionOptions";

  /** Each is the overload that the others call. */
  static final List<Hook> ALL =
      List.of(
          new Hook(
              ONNX_RUNTIME,
              ENVIRONMENT,
              "createSession",
              "\\(.*/OrtAllocator;[^;]*SessionOptions;\\).*",
              OrtHooks::createSession),
          new Hook(
              ONNX_RUNTIME,
              SESSION,
              "run",
              "\\(Ljava/util/Map;Ljava/util/Set;Ljava/util/Map;[^;]*RunOptions;\\).*",
              OrtHooks::run),
          new Hook(
              ONNX_RUNTIME,
              SESSION,
              "close",
              "\\(\\)V",
              _ -> (original, arguments) -> Model.close(arguments[0], original)));

  /** What a session's options need: null at first, and empty if the allocator is not installed. */
  private static @Nullable Map<String, String> entries;

  private OrtHooks() {}

  /**
   * Installs the allocator as late as possible. Any earlier, the native environment would be made
   * without the logging and the thread pools that the application asks for.
   */
  private static Advice createSession(Lookup hooked) throws ReflectiveOperationException {
    MethodHandle failure = failure(hooked);
    MethodHandle getEntries = Members.method(hooked, OPTIONS, "getConfigEntries");
    MethodHandle addEntry =
        Members.method(hooked, OPTIONS, "addConfigEntry", String.class, String.class);
    return (original, arguments) -> {
      Object source = arguments[1];
      Object options = arguments[3];
      Map<String, String> needed = install(hooked);
      if (needed.isEmpty() || options == null) {
        return original.call();
      }
      synchronized (OrtHooks.class) { // Threads may share options; then only the first writes.
        Map<?, ?> present = (Map<?, ?>) getEntries.invoke(options);
        for (var entry : needed.entrySet()) {
          if (!present.containsKey(entry.getKey())) {
            addEntry.invoke(options, entry.getKey(), entry.getValue());
          }
        }
      }
      Model model =
          DjlHooks.LOADING.isBound()
              ? DjlHooks.LOADING.get()
              : Model.of(original, () -> ModelNames.of(source)); // A key until there is a session.
      Object session = model.load(original, failure);
      model.addKey(session);
      return session;
    };
  }

  private static Advice run(Lookup hooked) throws ReflectiveOperationException {
    MethodHandle failure = failure(hooked);
    return (original, arguments) -> Model.run(arguments[0], original, failure);
  }

  private static MethodHandle failure(Lookup hooked) throws ReflectiveOperationException {
    return Members.constructor(hooked, "ai.onnxruntime.OrtException", String.class);
  }

  private static synchronized Map<String, String> install(Lookup hooked) {
    if (entries == null) {
      try {
        entries = SluiceLookup.bridge(hooked).installOrt();
      } catch (Throwable e) {
        entries = Map.of();
        ONNX_RUNTIME.cannotHook(e);
      }
    }
    return entries;
  }
}
