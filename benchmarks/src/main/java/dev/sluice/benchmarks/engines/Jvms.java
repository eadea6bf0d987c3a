package dev.sluice.benchmarks.engines;

import dev.sluice.benchmarks.report.Report;
import java.io.File;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** How the JVMs that run an engine are started. */
final class Jvms {
  /**
   * The heap is resident from the start, so that its growth is not taken for native memory. DJL
   * advises against TorchScript's optimizer where shapes vary.
   */
  static final List<String> FLAGS =
      List.of(
          "-Xms64m",
          "-Xmx64m",
          "-XX:+AlwaysPreTouch",
          "-XX:+UseSerialGC",
          "-Dai.djl.pytorch.graph_optimizer=false");

  private Jvms() {}

  /** Returns the flag for the agent's jar, or says that this platform has no engines. */
  static Optional<String> agentFlag(Report report) {
    Optional<String> flag =
        Stream.of(System.getProperty("java.class.path").split(File.pathSeparator))
            .filter(entry -> new File(entry).getName().startsWith("sluice-agent"))
            .map(jar -> "-javaagent:" + jar)
            .findFirst();
    if (flag.isEmpty()) {
      report.paragraph("Left out: `bin/bench` brings the engines only on Linux x86-64.");
    }
    return flag;
  }
}
