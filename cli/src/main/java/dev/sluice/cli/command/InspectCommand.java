package dev.sluice.cli.command;

import com.fasterxml.jackson.core.JsonGenerator;
import dev.sluice.Device;
import dev.sluice.PoolStats;
import dev.sluice.cli.terminal.Table;
import dev.sluice.cli.terminal.Terminal;
import dev.sluice.cli.terminal.Text;
import dev.sluice.internal.Sizes;
import dev.sluice.weights.Model;
import dev.sluice.weights.TensorInfo;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.stream.Collectors;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Parameters;

@Command(
    name = "inspect",
    description = "List a model's tensors and metadata, and say which devices it fits.")
@SuppressWarnings("NullAway.Init")
public // picocli sets the fields.
final class InspectCommand implements Callable<Integer> {
  private static final int SHOWN_ITEMS = 6;
  private static final int SHOWN_CHARACTERS = 100;

  /** What a block is rounded up to on most devices. */
  private static final int BLOCK_BYTES = 256;

  @Parameters(paramLabel = "PATH", description = LoadCommand.PATH_HELP)
  Path path;

  @Mixin final JsonOption json = new JsonOption();

  /** The obstacle is empty if the model fits. */
  private record Fit(Device device, long availableBytes, String obstacle) {}

  private final Terminal terminal;

  public InspectCommand(Terminal terminal) {
    this.terminal = terminal;
  }

  @Override
  public Integer call() throws IOException {
    try (Model model = Model.open(path)) {
      List<TensorInfo> tensors = model.tensors();
      Map<String, Object> metadata = model.metadata();
      List<Fit> fits = Devices.all().stream().map(device -> fit(tensors, device)).toList();
      Warnings warnings = warningsOf(model);
      if (json.requested) {
        terminal.json(
            out -> {
              writeModel(out, model, metadata);
              writeFits(out, fits);
              warnings.writeJson(out);
              new Listing(tensors).writeJson(out);
            });
      } else {
        printMetadata(metadata);
        new Listing(tensors).print(terminal);
        terminal.line("");
        terminal.line(
            "%s: %s, %s, in %s"
                .formatted(
                    model.format(),
                    Text.count(tensors.size(), "tensor"),
                    Sizes.format(model.bytes()),
                    Text.count(model.files().size(), "file")));
        printFits(fits);
      }
      warnings.print(terminal); // Last, where a long table does not hide them.
    }
    return ExitCode.OK;
  }

  private static Warnings warningsOf(Model model) {
    List<String> texts = new ArrayList<>(model.warnings());
    List<String> unreadable =
        model.tensors().stream().flatMap(tensor -> tensor.whyUnreadable().stream()).toList();
    if (!unreadable.isEmpty()) {
      texts.add(
          "%s cannot be loaded, so choose the others with --only: %s"
              .formatted(Text.count(unreadable.size(), "tensor"), unreadable.getFirst()));
    }
    return new Warnings(texts);
  }

  private static Fit fit(List<TensorInfo> tensors, Device device) {
    PoolStats stats = device.stats();
    long room = Math.min(device.freeBytes(), stats.limitBytes() - stats.reservedBytes());
    long available = Math.max(0, room + stats.freeBytes());
    long needed = 0;
    for (TensorInfo tensor : tensors) {
      if (tensor.bytes() > device.maxAllocationBytes()) {
        return new Fit(
            device,
            available,
            "tensor '%s' is over the largest buffer, %s"
                .formatted(tensor.name(), Sizes.format(device.maxAllocationBytes())));
      }
      needed += Sizes.alignUp(tensor.bytes(), BLOCK_BYTES);
    }
    return new Fit(
        device, available, needed <= available ? "" : Sizes.format(needed - available) + " short");
  }

  private static void writeModel(JsonGenerator out, Model model, Map<String, Object> metadata)
      throws IOException {
    out.writeStringField("format", model.format());
    out.writeNumberField("bytes", model.bytes());
    out.writeFieldName("files");
    writeValue(out, model.files().stream().map(Path::toString).toList());
    out.writeObjectFieldStart("metadata");
    for (Map.Entry<String, Object> entry : metadata.entrySet()) {
      out.writeFieldName(entry.getKey());
      writeValue(out, entry.getValue());
    }
    out.writeEndObject();
  }

  private static void writeValue(JsonGenerator out, Object value) throws IOException {
    if (value instanceof List<?> items) {
      out.writeStartArray();
      for (Object item : items) {
        writeValue(out, item);
      }
      out.writeEndArray();
    } else {
      out.writeObject(value);
    }
  }

  private static void writeFits(JsonGenerator out, List<Fit> fits) throws IOException {
    out.writeArrayFieldStart("devices");
    for (Fit fit : fits) {
      out.writeStartObject();
      out.writeStringField("id", fit.device().id());
      out.writeStringField("type", Devices.typeId(fit.device()));
      out.writeNumberField("availableBytes", fit.availableBytes());
      out.writeBooleanField("fits", fit.obstacle().isEmpty());
      if (!fit.obstacle().isEmpty()) {
        out.writeStringField("reason", fit.obstacle());
      }
      out.writeEndObject();
    }
    out.writeEndArray();
  }

  private void printMetadata(Map<String, Object> metadata) {
    if (!metadata.isEmpty()) {
      Table table = new Table(List.of("KEY", "VALUE"));
      metadata.forEach((key, value) -> table.add(List.of(key, brief(value))));
      table.print(terminal);
      terminal.line("");
    }
  }

  private static String brief(Object value) {
    if (value instanceof List<?> items) {
      String end = items.size() > SHOWN_ITEMS ? ", ... " + items.size() + " items]" : "]";
      return items.stream()
          .limit(SHOWN_ITEMS)
          .map(InspectCommand::brief)
          .collect(Collectors.joining(", ", "[", end));
    }
    String text = value.toString();
    int characters = text.codePointCount(0, text.length());
    return characters <= SHOWN_CHARACTERS
        ? text
        : text.substring(0, text.offsetByCodePoints(0, SHOWN_CHARACTERS))
            + "... "
            + characters
            + " characters";
  }

  private void printFits(List<Fit> fits) {
    Table table = new Table(List.of("DEVICE", ">AVAILABLE", "FITS"));
    for (Fit fit : fits) {
      table.add(
          List.of(
              Devices.label(fit.device()),
              Sizes.format(fit.availableBytes()),
              fit.obstacle().isEmpty() ? "yes" : "no: " + fit.obstacle()));
    }
    terminal.line("");
    table.print(terminal);
    Devices.printLegend(terminal, fits.stream().map(Fit::device).toList());
  }
}
