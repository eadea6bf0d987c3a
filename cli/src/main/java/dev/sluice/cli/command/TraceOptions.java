package dev.sluice.cli.command;

import dev.sluice.traces.Trace;
import java.nio.file.Path;
import java.util.List;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** The trace that a command reads, and the choice among the devices of a recording. */
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
final class TraceOptions {
  @Parameters(
      paramLabel = "TRACE",
      description =
          "A recording, or a CSV file with the columns lower, upper and size; plain or gzipped.")
  Path file;

  @Option(
      names = "--recorded-on",
      paramLabel = "DEVICE",
      description =
          "Take the part of a recording that was made on this device; by default on one that ran"
              + " out of memory, or else on the one with the highest peak.")
  @Nullable String device;

  Trace choose(List<Trace> traces) {
    if (device == null) {
      return Trace.busiest(traces);
    }
    List<String> ids = devices(traces);
    String wanted = device.strip().replaceFirst("^[A-Za-z]+(?=/|$)", "$0:0");
    for (int i = 0; i < ids.size(); i++) {
      if (ids.get(i).equals(device) || ids.get(i).equalsIgnoreCase(wanted)) {
        return traces.get(i);
      }
    }
    throw new IllegalArgumentException(
        ids.isEmpty()
            ? file + " names no device; leave out --recorded-on"
            : "%s has no device '%s', only %s".formatted(file, device, String.join(", ", ids)));
  }

  static List<String> devices(List<Trace> traces) {
    return traces.stream().flatMap(trace -> trace.device().stream()).toList();
  }

  String cutShortNotice() {
    return file + " ends inside a record, as after a kill; using all records before it";
  }
}
