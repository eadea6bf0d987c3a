package dev.sluice.cli.command;

import com.fasterxml.jackson.core.JsonGenerator;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Route;
import dev.sluice.cli.terminal.Failures;
import dev.sluice.cli.terminal.ProgressBar;
import dev.sluice.cli.terminal.Table;
import dev.sluice.cli.terminal.Terminal;
import java.io.IOException;
import java.math.BigDecimal;
import java.math.MathContext;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

@Command(name = "routes", description = "Show how bytes get from each device to each other.")
public final class RoutesCommand implements Callable<Integer> {
  @Option(
      names = "--measure",
      paramLabel = "SIZE",
      converter = PositiveSize.class,
      description = "Time and verify copies of this size, such as 64M, on every route.")
  long measuredBytes;

  @Mixin final JsonOption json = new JsonOption();

  /** A pair of devices. If measuring was asked for, it has a speed, an error, or both. */
  private record Row(
      Device from, Device to, Route route, @Nullable BigDecimal gbps, @Nullable String error) {
    String kind() {
      return route.kind().name().toLowerCase(Locale.ROOT);
    }
  }

  private final Terminal terminal;

  public RoutesCommand(Terminal terminal) {
    this.terminal = terminal;
  }

  @Override
  public Integer call() throws IOException {
    List<Device> devices = Devices.all();
    List<Row> rows = new ArrayList<>();
    try (ProgressBar bar = terminal.progressBar()) {
      for (Device from : devices) {
        for (Device to : devices) {
          if (isMeasuring()) {
            bar.draw(
                rows.size(), (long) devices.size() * devices.size(), from.id() + " to " + to.id());
            rows.add(measure(from, to));
          } else {
            rows.add(new Row(from, to, from.routeTo(to), null, null));
          }
        }
      }
    }
    if (json.requested) {
      terminal.json(out -> writeJson(out, rows));
    } else {
      printTable(rows);
      Devices.printLegend(terminal, devices);
    }
    int status = ExitCode.OK;
    for (Row row : rows) {
      if (row.error() != null) {
        terminal.error(row.from().id() + " to " + row.to().id() + ": " + row.error());
        status = ExitCode.SOFTWARE;
      }
    }
    return status;
  }

  private boolean isMeasuring() {
    return measuredBytes > 0;
  }

  private Row measure(Device from, Device to) {
    try {
      Measurement result = Measurement.of(from, to, measuredBytes);
      return new Row(
          from,
          to,
          result.route(),
          new BigDecimal(result.gbps(), new MathContext(3)),
          result.verified() ? null : "the bytes that arrived differ from those sent");
    } catch (OutOfPoolMemoryException | DeviceException e) {
      return new Row(from, to, from.routeTo(to), null, Failures.describe(e));
    }
  }

  private void writeJson(JsonGenerator out, List<Row> rows) throws IOException {
    out.writeArrayFieldStart("routes");
    for (Row row : rows) {
      out.writeStartObject();
      out.writeStringField("from", row.from().id());
      out.writeStringField("to", row.to().id());
      out.writeStringField("kind", row.kind());
      out.writeStringField("via", row.route().via());
      if (isMeasuring()) {
        out.writeNumberField("gbps", row.gbps());
        out.writeBooleanField("verified", row.error() == null);
      }
      if (row.error() != null) {
        out.writeStringField("error", row.error());
      }
      out.writeEndObject();
    }
    out.writeEndArray();
  }

  private void printTable(List<Row> rows) {
    Table table =
        new Table(
            isMeasuring()
                ? List.of("FROM", "TO", "KIND", ">GB/s", "VERIFIED", "VIA")
                : List.of("FROM", "TO", "KIND", "VIA"));
    for (Row row : rows) {
      List<String> cells =
          new ArrayList<>(List.of(Devices.label(row.from()), Devices.label(row.to()), row.kind()));
      if (isMeasuring()) {
        cells.add(row.gbps() == null ? "-" : row.gbps().toPlainString());
        cells.add(row.error() == null ? "yes" : "NO");
      }
      cells.add(row.route().via());
      table.add(cells);
    }
    table.print(terminal);
  }
}
