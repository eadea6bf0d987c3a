package dev.sluice.agent;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * The entry point of {@code -javaagent}. It is compiled for Java 11, because a JVM that cannot read
 * an agent's first class aborts, and {@code JAVA_TOOL_OPTIONS} reaches every JVM in a container.
 */
public final class Premain {
  private static final AtomicBoolean STARTED = new AtomicBoolean();

  private Premain() {}

  /** Watches for the engines' classes. A second {@code -javaagent} with this jar does nothing. */
  public static void premain(String options, Instrumentation instrumentation) {
    if (STARTED.getAndSet(true)) {
      return;
    }
    if (Runtime.version().feature() >= 25) {
      Agent.start(instrumentation);
    } else {
      instrumentation.addTransformer(new OldJavaWarning());
    }
  }

  private static final class OldJavaWarning implements ClassFileTransformer {
    private final AtomicBoolean warned = new AtomicBoolean();

    @Override
    public byte[] transform(
        ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
      boolean isEngine =
          "ai/onnxruntime/OrtEnvironment".equals(name)
              || "ai/djl/pytorch/jni/LibUtils".equals(name);
      if (isEngine && !warned.getAndSet(true)) {
        System.getLogger("dev.sluice")
            .log(
                System.Logger.Level.WARNING,
                "Sluice's agent hooks no engine: it needs Java 25, and this is "
                    + Runtime.version());
      }
      return null;
    }
  }
}
