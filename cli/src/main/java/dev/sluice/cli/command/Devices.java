package dev.sluice.cli.command;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.cli.terminal.Terminal;
import dev.sluice.internal.Settings;
import java.util.Arrays;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.ParameterException;

/** How the commands find, choose and label devices. */
public final class Devices {
  private static final String MARK = "*";

  private Devices() {}

  /** Returns every device. It refuses a bad setting, which would leave some out unnoticed. */
  public static List<Device> all() {
    List<String> faults = Settings.faults();
    if (!faults.isEmpty()) {
      throw new IllegalArgumentException(String.join("\n  ", faults));
    }
    return available();
  }

  /** Returns the devices of the pools that start, which loads every driver. */
  static List<Device> available() {
    return Arrays.stream(Pool.values()).flatMap(pool -> pool.devices().stream()).toList();
  }

  /** Returns the device named by an argument. A malformed name is a usage error. */
  static Device named(CommandSpec command, String id) {
    try {
      return Device.of(id);
    } catch (IllegalArgumentException e) {
      throw new ParameterException(command.commandLine(), e.getMessage(), e);
    }
  }

  /** Returns the best place for a model; of equals, the first. */
  static Device best(List<Device> devices) {
    return devices.stream()
        .min(Comparator.comparingInt(Devices::rank).thenComparing(d -> d.pool() != Pool.CUDA))
        .orElseGet(() -> Pool.HOST.device(0));
  }

  private static int rank(Device device) {
    return switch (device.type()) {
      case DISCRETE_GPU -> 0;
      case INTEGRATED_GPU -> 1;
      // The simulated CUDA driver is there only because someone asked for it.
      case CPU -> device.pool() == Pool.CUDA ? 2 : device.pool() == Pool.HOST ? 3 : 4;
    };
  }

  /** Returns the id for a table, marked if the device could be mistaken for a GPU. */
  static String label(Device device) {
    return device.id() + (imitatesGpu(device) ? MARK : "");
  }

  /** Explains the mark, if one of the devices has it. */
  static void printLegend(Terminal terminal, Collection<Device> devices) {
    if (devices.stream().anyMatch(Devices::imitatesGpu)) {
      terminal.line(MARK + " not a GPU: this driver is simulated or runs on the CPU");
    }
  }

  /** Returns the type as JSON gives it: {@code discrete_gpu}. */
  static String typeId(Device device) {
    return device.type().name().toLowerCase(Locale.ROOT);
  }

  private static boolean imitatesGpu(Device device) {
    return device.type() == Device.Type.CPU
        && device.pool() != Pool.HOST
        && device.pool() != Pool.DISK;
  }
}
