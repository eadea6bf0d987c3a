package dev.sluice.onnxruntime;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession.SessionOptions;
import dev.sluice.Scope;
import dev.sluice.engines.OrtHook;
import java.util.Map;

/**
 * The host pool as the CPU allocator of ONNX Runtime. The tensors of a {@linkplain #configure
 * configured} session count against the pool's limit, and against the scope that their thread has
 * {@linkplain Scope#enter entered}. A refusal is an {@link OrtException} with the diagnosis in its
 * message. Thread-safe.
 */
public final class OrtAllocator {
  private OrtAllocator() {}

  /**
   * Registers the allocator with the {@link OrtEnvironment}, for the life of the process. Create an
   * environment with a log level or thread pools of your own before this. A second call does
   * nothing.
   *
   * @throws UnsupportedOperationException on a platform or a version of ONNX Runtime that Sluice
   *     does not know, or if Sluice was built without a C++ compiler; nothing is registered
   */
  public static void install() {
    // This loads the library. Java's environment is left to the application: DJL's engine refuses
    // to start if there is one already.
    var _ = OrtEnvironment.getAvailableProviders();
    OrtHook.install();
  }

  /**
   * {@linkplain #install Installs} the allocator, and makes the sessions that are created with
   * these options use it. Returns the options.
   *
   * @throws IllegalStateException if the options are closed
   */
  public static SessionOptions configure(SessionOptions options) {
    install();
    try {
      for (Map.Entry<String, String> entry : OrtHook.SESSION_CONFIG.entrySet()) {
        options.addConfigEntry(entry.getKey(), entry.getValue());
      }
    } catch (OrtException e) {
      throw new IllegalStateException("ONNX Runtime refused a session option", e);
    }
    return options;
  }
}
