package dev.sluice.cli.command;

import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.PoolStats;
import dev.sluice.cli.terminal.ProgressBar;
import dev.sluice.cli.terminal.Table;
import dev.sluice.cli.terminal.Terminal;
import dev.sluice.internal.Sizes;
import dev.sluice.traces.RecordingListener;
import dev.sluice.traces.Trace;
import java.io.IOException;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import java.util.function.LongUnaryOperator;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

@Command(
    name = "replay",
    description = "Replay a trace of allocations, and show how tightly and how fast they went.")
@SuppressWarnings("NullAway.Init")
public // picocli sets the fields.
final class ReplayCommand implements Callable<Integer> {
  @Mixin final TraceOptions source = new TraceOptions();

  @Option(names = "--on", paramLabel = "DEVICE", description = "The device; by default host:0.")
  String deviceId = "host:0";

  @Option(
      names = "--limit",
      paramLabel = "AMOUNT",
      converter = PositiveLimit.class,
      description = "Let the device reserve at most this much, such as 2G or 50%%.")
  @Nullable LongUnaryOperator limit;

  @Option(
      names = "--passes",
      paramLabel = "N",
      description = "Replay N times, and time the last pass too. The counts are of the first.")
  int passes = 1;

  @Option(names = "--touch", description = "Write to every page of every buffer.")
  boolean touch;

  @Mixin final JsonOption json = new JsonOption();
  @Spec CommandSpec spec;

  /** The counts after the first pass, and the time of an operation in the first and the last. */
  private record Result(
      int operations, PoolStats stats, int refusedAgain, double firstNanos, double lastNanos) {
    double ratio() {
      return (double) stats.peakReservedBytes() / stats.peakLiveBytes();
    }
  }

  private final Terminal terminal;

  public ReplayCommand(Terminal terminal) {
    this.terminal = terminal;
  }

  @Override
  public Integer call() throws IOException {
    if (passes < 1) {
      throw new ParameterException(spec.commandLine(), "--passes must be at least 1");
    }
    Device device = Devices.named(spec, deviceId);
    if (touch && !device.isCpuAddressable()) {
      throw new UnsupportedOperationException(
          "the CPU cannot address the memory of " + device.id() + "; leave out --touch");
    }
    List<Trace> traces =
        Trace.readAll(
            source.file,
            new RecordingListener() {
              @Override
              public void cutShort() {
                terminal.error(source.cutShortNotice());
              }
            });
    Trace trace = source.choose(traces);
    Replay replay = new Replay(trace, device, touch);
    Result result = measure(replay, device);
    if (json.requested) {
      printJson(trace, traces, device, result);
    } else {
      printTable(trace, traces, device, result);
    }
    OutOfPoolMemoryException refusal = replay.firstRefusal();
    if (refusal != null) {
      throw refusal;
    }
    return ExitCode.OK;
  }

  private Result measure(Replay replay, Device device) {
    long usualLimit = device.stats().limitBytes();
    if (limit != null) {
      device.setLimit(limit.applyAsLong(device.totalBytes()));
    }
    try (ProgressBar bar = terminal.progressBar()) {
      double first = replay.pass();
      PoolStats stats = device.stats();
      int refusedInFirst = replay.refusedAgain();
      double last = first;
      for (int done = 1; done < passes; done++) {
        bar.update(done, passes, () -> "replaying");
        last = replay.pass();
      }
      return new Result(replay.operations(), stats, refusedInFirst, first, last);
    } finally {
      device.setLimit(usualLimit);
      device.trim();
    }
  }

  private void printJson(Trace trace, List<Trace> traces, Device device, Result result)
      throws IOException {
    terminal.json(
        out -> {
          out.writeStringField("device", device.id());
          out.writeStringField("deviceType", Devices.typeId(device));
          out.writeNumberField("operations", result.operations());
          out.writeNumberField("peakLiveBytes", result.stats().peakLiveBytes());
          out.writeNumberField("peakReservedBytes", result.stats().peakReservedBytes());
          out.writeNumberField("driverAllocations", result.stats().driverAllocations());
          out.writeNumberField("passes", passes);
          if (trace.device().isPresent()) {
            out.writeStringField("recordedDevice", trace.device().get());
            out.writeArrayFieldStart("recordedDevices");
            for (String id : TraceOptions.devices(traces)) {
              out.writeString(id);
            }
            out.writeEndArray();
            out.writeNumberField("recordedRefusals", trace.refused().cardinality());
            out.writeNumberField("refusedAgain", result.refusedAgain());
          }
          if (result.stats().peakLiveBytes() > 0) {
            out.writeNumberField("reservedOverLive", result.ratio());
          }
          if (result.operations() > 0) {
            out.writeNumberField("nanosPerOperation", Math.round(result.firstNanos()));
            out.writeNumberField("lastPassNanosPerOperation", Math.round(result.lastNanos()));
          }
        });
  }

  private void printTable(Trace trace, List<Trace> traces, Device device, Result result) {
    PoolStats stats = result.stats();
    Table table = new Table(List.of("DEVICE", ">" + Devices.label(device)));
    trace.device().ifPresent(id -> table.add(List.of("recorded on", id)));
    table.add(List.of("operations", format("%,.0f", result.operations())));
    table.add(List.of("peak live", Sizes.format(stats.peakLiveBytes())));
    table.add(List.of("peak reserved", Sizes.format(stats.peakReservedBytes())));
    table.add(List.of("reserved over live", format("%.3f", result.ratio())));
    table.add(List.of("driver allocations", Long.toString(stats.driverAllocations())));
    if (!trace.refused().isEmpty()) {
      table.add(List.of("refused when recorded", Integer.toString(trace.refused().cardinality())));
      table.add(List.of("refused again", Integer.toString(result.refusedAgain())));
    }
    table.add(List.of("time per operation", format("%,.0f ns", result.firstNanos())));
    if (passes > 1) {
      table.add(List.of("  in pass " + passes, format("%,.0f ns", result.lastNanos())));
    }
    table.print(terminal);
    Devices.printLegend(terminal, List.of(device));
    if (traces.size() > 1) {
      terminal.line(
          "--recorded-on chooses among " + String.join(", ", TraceOptions.devices(traces)));
    }
  }

  /** An empty trace has no ratio and no time. */
  private static String format(String pattern, double value) {
    return Double.isFinite(value) ? String.format(Locale.ROOT, pattern, value) : "-";
  }
}
