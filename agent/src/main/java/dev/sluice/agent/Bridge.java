package dev.sluice.agent;

import java.util.Map;
import org.jspecify.annotations.Nullable;

/** What the hooks need of Sluice, in types of the JDK. It is public only for its implementation. */
public interface Bridge {
  /** Hooks ONNX Runtime, and returns the entries that a session's options need. */
  Map<String, String> installOrt();

  /** Hooks PyTorch. */
  void installTorch(String version);

  /** Opens a model's scope. */
  ModelScope openScope(String name);

  /** A model's scope. Thread-safe. */
  interface ModelScope {
    /** Returns null if it has closed, or if the application has entered a scope of its own. */
    @Nullable AutoCloseable enter();

    /** Closes it. Tensors that are still open stay valid. */
    void close();
  }
}
