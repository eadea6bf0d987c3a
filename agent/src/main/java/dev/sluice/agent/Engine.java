package dev.sluice.agent;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** The libraries that the agent hooks. */
enum Engine {
  ONNX_RUNTIME("ONNX Runtime"),
  PYTORCH("PyTorch"),
  DJL("DJL's models");

  private static final Set<Engine> REPORTED = ConcurrentHashMap.newKeySet();

  private final String label;

  Engine(String label) {
    this.label = label;
  }

  /** Says why a hook failed, unless one of this engine's has failed before. */
  void cannotHook(Throwable cause) {
    if (REPORTED.add(this)) {
      boolean explainsItself = cause instanceof RuntimeException && cause.getMessage() != null;
      Agent.warn(
          "Sluice's agent cannot hook %s, and the program runs as it would without: %s"
              .formatted(label, explainsItself ? cause.getMessage() : cause));
    }
  }
}
