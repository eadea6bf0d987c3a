package dev.sluice.cli;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.PoolStats;
import dev.sluice.internal.Sizes;
import dev.sluice.testkit.internal.RecordingListener;
import dev.sluice.testkit.internal.Trace;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.BitSet;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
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
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
final class ReplayCommand implements Callable<Integer> {
  private static final int PAGE_BYTES = 4096;

  @Mixin final TraceOptions source = new TraceOptions();

  @Option(names = "--on", paramLabel = "DEVICE", description = "The device; by default host:0.")
  String deviceId = "host:0";

  @Option(
      names = "--limit",
      paramLabel = "SIZE",
      converter = RoutesCommand.PositiveSize.class,
      description = "Let the device reserve at most this much, such as 2G.")
  long limitBytes = Long.MAX_VALUE;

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

  // The requests that the recorded program was refused. It went on after them, so the replay does.
  private BitSet refused = new BitSet();
  private int refusedAgain;
  private @Nullable OutOfPoolMemoryException firstRefusal;

  ReplayCommand(Terminal terminal) {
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
    Result result = replay(trace, device);
    if (json.requested) {
      printJson(trace, traces, device, result);
    } else {
      printTable(trace, traces, device, result);
    }
    if (firstRefusal != null) {
      throw firstRefusal;
    }
    return ExitCode.OK;
  }

  private Result replay(Trace trace, Device device) {
    long[] sizes = trace.sizes();
    int[] operations = trace.operations();
    refused = trace.refused();
    device.setLimit(limitBytes);
    try (ProgressBar bar = terminal.progressBar()) {
      double first = pass(device, sizes, operations);
      PoolStats stats = device.stats();
      int refusedInFirst = refusedAgain;
      double last = first;
      for (int done = 1; done < passes; done++) {
        bar.update(done, passes, () -> "replaying");
        last = pass(device, sizes, operations);
      }
      return new Result(operations.length, stats, refusedInFirst, first, last);
    } finally {
      device.setLimit(Long.MAX_VALUE);
      device.trim();
    }
  }

  /** Returns the nanoseconds for each operation. */
  private double pass(Device device, long[] sizes, int[] operations) {
    @Nullable Buffer[] buffers = new Buffer[sizes.length];
    long start = System.nanoTime();
    try {
      for (int operation : operations) {
        step(device, sizes, buffers, operation);
      }
      return (double) (System.nanoTime() - start) / operations.length;
    } finally {
      for (int i = 0; i < buffers.length; i++) {
        close(buffers, i);
      }
    }
  }

  private void step(Device device, long[] sizes, @Nullable Buffer[] buffers, int operation) {
    if (operation < 0) {
      close(buffers, ~operation);
      return;
    }
    Buffer buffer;
    try {
      buffer = device.allocate(sizes[operation]);
    } catch (OutOfPoolMemoryException e) {
      if (!refused.get(operation)) {
        throw e;
      }
      if (refusedAgain++ == 0) {
        firstRefusal = e;
      }
      return;
    }
    buffers[operation] = buffer;
    if (touch) {
      touchPages(buffer);
    }
  }

  private static void close(@Nullable Buffer[] buffers, int index) {
    Buffer buffer = buffers[index];
    if (buffer != null) {
      buffers[index] = null;
      buffer.close();
    }
  }

  private static void touchPages(Buffer buffer) {
    try (Lease lease = buffer.lease()) {
      MemorySegment memory = lease.segment();
      long at = 0;
      while (at < memory.byteSize()) {
        memory.set(ValueLayout.JAVA_BYTE, at, (byte) 1);
        at += PAGE_BYTES - (memory.address() + at) % PAGE_BYTES;
      }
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
            out.writeNumberField("recordedRefusals", refused.cardinality());
            out.writeNumberField("refusedAgain", result.refusedAgain());
          }
          if (result.stats().peakLiveBytes() > 0) {
            out.writeNumberField("ratio", result.ratio());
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
    if (!refused.isEmpty()) {
      table.add(List.of("refused when recorded", Integer.toString(refused.cardinality())));
      table.add(List.of("refused again", Integer.toString(result.refusedAgain())));
    }
    table.add(List.of("time per operation", format("%,.0f ns", result.firstNanos())));
    if (passes > 1) {
      table.add(List.of("  in pass " + passes, format("%,.0f ns", result.lastNanos())));
    }
    table.print(terminal);
    Devices.printLegend(terminal, List.of(device));
    if (traces.size() > 1) {
      terminal.line("--device chooses among " + String.join(", ", TraceOptions.devices(traces)));
    }
  }

  /** An empty trace has no ratio and no time. */
  private static String format(String pattern, double value) {
    return Double.isFinite(value) ? String.format(Locale.ROOT, pattern, value) : "-";
  }
}
