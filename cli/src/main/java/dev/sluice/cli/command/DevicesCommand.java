package dev.sluice.cli.command;

import com.fasterxml.jackson.core.JsonGenerator;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.cli.terminal.Table;
import dev.sluice.cli.terminal.Terminal;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;

@Command(name = "devices", description = "List the devices, and say why a pool has none.")
public final class DevicesCommand implements Callable<Integer> {
  @Mixin final JsonOption json = new JsonOption();

  private final Terminal terminal;

  public DevicesCommand(Terminal terminal) {
    this.terminal = terminal;
  }

  @Override
  public Integer call() throws IOException {
    List<Device> devices = Devices.available();
    Map<Pool, String> unavailable = new EnumMap<>(Pool.class);
    for (Pool pool : Pool.values()) {
      pool.unavailableReason().ifPresent(reason -> unavailable.put(pool, reason));
    }
    if (json.requested) {
      terminal.json(out -> writeJson(out, devices, unavailable));
    } else {
      printTable(devices, unavailable);
    }
    return ExitCode.OK;
  }

  private static void writeJson(
      JsonGenerator out, List<Device> devices, Map<Pool, String> unavailable) throws IOException {
    out.writeArrayFieldStart("devices");
    for (Device device : devices) {
      out.writeStartObject();
      out.writeStringField("id", device.id());
      out.writeStringField("name", device.name());
      out.writeStringField("type", Devices.typeId(device));
      out.writeNumberField("totalBytes", device.totalBytes());
      out.writeStringField("driverVersion", device.driverVersion());
      out.writeEndObject();
    }
    out.writeEndArray();
    out.writeArrayFieldStart("unavailable");
    for (Map.Entry<Pool, String> pool : unavailable.entrySet()) {
      out.writeStartObject();
      out.writeStringField("pool", pool.getKey().id());
      out.writeStringField("reason", pool.getValue());
      out.writeEndObject();
    }
    out.writeEndArray();
  }

  private void printTable(List<Device> devices, Map<Pool, String> unavailable) {
    Table table = new Table(List.of("DEVICE", "TYPE", ">MEMORY", "NAME"));
    for (Device device : devices) {
      String type =
          switch (device.type()) {
            case CPU -> "CPU";
            case INTEGRATED_GPU -> "integrated GPU";
            case DISCRETE_GPU -> "discrete GPU";
          };
      table.add(
          List.of(Devices.label(device), type, Sizes.format(device.totalBytes()), device.name()));
    }
    table.print(terminal);
    Devices.printLegend(terminal, devices);
    if (!unavailable.isEmpty()) {
      terminal.line("");
      unavailable.forEach(
          (pool, reason) -> terminal.line(pool.id() + " is unavailable: " + reason));
    }
  }
}
