package dev.sluice.benchmarks.machine;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.StringJoiner;

/** What the figures were measured on. */
public final class Machine {
  private Machine() {}

  /** Returns a Markdown list of the CPU, the JDK and every device of some pools. */
  public static String describe(List<Pool> pools) throws IOException {
    StringJoiner lines = new StringJoiner("\n- ", "- ", "");
    lines.add(summary());
    for (Pool pool : pools) {
      pool.unavailableReason()
          .ifPresent(reason -> lines.add(pool.id() + " is unavailable: " + reason));
      for (Device device : pool.devices()) {
        lines.add(
            "%s: %s, %s%s%s"
                .formatted(
                    label(device),
                    device.name(),
                    Sizes.format(device.totalBytes()),
                    device.driverVersion().isEmpty() ? "" : ", driver " + device.driverVersion(),
                    imitatesGpu(device)
                        ? "; **not a GPU**, but a driver that is simulated or runs on the CPU"
                        : ""));
      }
    }
    return lines.toString();
  }

  public static String summary() throws IOException {
    return "%s, %d processors, %s, JDK %s"
        .formatted(
            field("/proc/cpuinfo", "model name").orElse(System.getProperty("os.arch")),
            Runtime.getRuntime().availableProcessors(),
            System.getProperty("os.name"),
            Runtime.version());
  }

  /** Returns a device's id, marked if it could be mistaken for a GPU. */
  public static String label(Device device) {
    return device.id() + (imitatesGpu(device) ? " (CPU)" : "");
  }

  /** Returns the bytes that this process has resident, or NaN if the system does not say. */
  public static double resident() throws IOException {
    return statusBytes("VmRSS");
  }

  /** Likewise the most that it has had. */
  public static double peakResident() throws IOException {
    return statusBytes("VmHWM");
  }

  private static double statusBytes(String name) throws IOException {
    return field("/proc/self/status", name)
        .map(value -> Double.parseDouble(value.replace("kB", "")) * Sizes.KIB)
        .orElse(Double.NaN);
  }

  /** Returns the value of a {@code name: value} line of one of Linux's files, if there is one. */
  private static Optional<String> field(String file, String name) throws IOException {
    if (!Files.exists(Path.of(file))) {
      return Optional.empty();
    }
    return Files.readAllLines(Path.of(file)).stream()
        .filter(line -> line.startsWith(name))
        .map(line -> line.substring(line.indexOf(':') + 1).strip())
        .findFirst();
  }

  private static boolean imitatesGpu(Device device) {
    return device.type() == Device.Type.CPU
        && device.pool() != Pool.HOST
        && device.pool() != Pool.DISK;
  }
}
