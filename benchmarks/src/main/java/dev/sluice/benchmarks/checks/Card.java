package dev.sluice.benchmarks.checks;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.cli.command.PoolId;
import dev.sluice.cli.terminal.Text;
import dev.sluice.internal.Settings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/**
 * A device, as a JVM that loads no driver learns of it.
 *
 * @param isChosen whether the cases run on it
 */
public record Card(
    String id, Device.Type type, long bytes, String name, String driver, boolean isChosen) {
  /** Starts the only line of a pool that has no device. */
  public static final String UNAVAILABLE = "unavailable: ";

  /** Takes a file and a pool, and writes a line for each device. */
  public static void main(String[] args) throws IOException {
    if (!Settings.faults().isEmpty()) { // It would pass for a missing driver.
      throw new IllegalArgumentException(String.join("; ", Settings.faults()));
    }
    Pool pool = new PoolId().convert(args[1]);
    List<String> lines = new ArrayList<>();
    pool.unavailableReason().ifPresent(reason -> lines.add(UNAVAILABLE + Text.escape(reason)));
    for (Device device : pool.devices()) {
      lines.add(
          String.join(
              "\t",
              device.id(),
              device.type().name(),
              Long.toString(device.totalBytes()),
              Text.escape(device.name()),
              Text.escape(device.driverVersion()),
              Boolean.toString(Cases.chosen(pool).contains(device))));
    }
    Files.write(Path.of(args[0]), lines);
    System.exit(0);
  }

  public static Card parse(String line) {
    String[] fields = line.split("\t", -1);
    return new Card(
        fields[0],
        Device.Type.valueOf(fields[1]),
        Long.parseLong(fields[2]),
        fields[3],
        fields[4],
        Boolean.parseBoolean(fields[5]));
  }

  public boolean isGpu() {
    return type != Device.Type.CPU;
  }
}
