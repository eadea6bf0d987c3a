package dev.sluice.agent.programs;

import java.util.List;

/** Prints what an agent could have changed: the threads, and what the class path offers. */
public final class NoEngine {
  private NoEngine() {}

  public static void main(String[] args) {
    Thread.getAllStackTraces().keySet().stream().map(Thread::getName).sorted().forEach(IO::println);
    for (String name :
        List.of(
            "dev/sluice/Pool.class",
            "META-INF/services/dev.sluice.spi.Backend",
            "org/jspecify/annotations/Nullable.class")) {
      IO.println(name + " " + ClassLoader.getSystemResource(name));
    }
  }
}
