package dev.sluice.cli.command;

import dev.sluice.Pool;
import dev.sluice.cli.report.CsvHistory;
import dev.sluice.cli.report.History;
import dev.sluice.cli.report.ReportPage;
import dev.sluice.cli.report.TorchSnapshot;
import dev.sluice.cli.terminal.Terminal;
import dev.sluice.cli.terminal.Text;
import dev.sluice.traces.Trace;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

@Command(name = "report", description = "Draw where the memory of a trace went, as one HTML page.")
@SuppressWarnings("NullAway.Init")
public // picocli sets the fields.
final class ReportCommand implements Callable<Integer> {
  @Mixin final TraceOptions source = new TraceOptions();

  @Option(
      names = {"-o", "--output"},
      paramLabel = "FILE",
      description = "Write the page here.")
  @Nullable Path page;

  @Option(
      names = "--snapshot",
      paramLabel = "FILE",
      description = "Write a pickle here that PyTorch's memory viewer opens.")
  @Nullable Path snapshot;

  @Mixin final JsonOption json = new JsonOption();
  @Spec CommandSpec spec;

  private interface Content {
    void writeTo(OutputStream out) throws IOException;
  }

  private final Terminal terminal;

  public ReportCommand(Terminal terminal) {
    this.terminal = terminal;
  }

  @Override
  public Integer call() throws IOException {
    checkFiles();
    History history = new History();
    List<Trace> traces = Trace.readAll(source.file, history);
    Trace chosen = source.choose(traces);
    if (!history.isRecorded()) {
      CsvHistory.fill(chosen, Pool.HOST.device(0), history);
    } else if (history.timelines.isEmpty()) {
      history.device("no device", 0);
    }
    if (history.isCutShort()) {
      terminal.error(source.cutShortNotice());
    }
    String title = String.valueOf(source.file.getFileName());
    write(page, out -> ReportPage.write(history, title, traces.indexOf(chosen), out));
    write(snapshot, out -> TorchSnapshot.write(history, out));
    print(history);
    return ExitCode.OK;
  }

  private void checkFiles() throws IOException {
    if (page == null && snapshot == null) {
      throw new ParameterException(
          spec.commandLine(), "give --output FILE, --snapshot FILE or both");
    }
    if (same(page, source.file) || same(snapshot, source.file)) {
      throw new ParameterException(
          spec.commandLine(), "that would overwrite the trace " + source.file);
    }
    if (same(page, snapshot)) {
      throw new ParameterException(
          spec.commandLine(), "--output and --snapshot must be different files");
    }
  }

  private static boolean same(@Nullable Path one, @Nullable Path other) throws IOException {
    if (one == null || other == null) {
      return false;
    }
    return (Files.exists(one) && Files.exists(other))
        ? Files.isSameFile(one, other)
        : one.toAbsolutePath().normalize().equals(other.toAbsolutePath().normalize());
  }

  private static void write(@Nullable Path file, Content content) throws IOException {
    if (file == null) {
      return;
    }
    try (OutputStream out = new BufferedOutputStream(Files.newOutputStream(file))) {
      content.writeTo(out);
    } catch (IOException failure) {
      String cause =
          switch (failure) {
            case NoSuchFileException _ -> "its folder does not exist";
            case AccessDeniedException _ -> "permission denied";
            case FileSystemException e -> e.getReason();
            default -> failure.getMessage();
          };
      throw new IOException("cannot write " + file + ": " + cause, failure);
    }
  }

  private void print(History history) throws IOException {
    List<String> devices = history.timelines.stream().map(timeline -> timeline.id).toList();
    if (json.requested) {
      terminal.json(
          out -> {
            out.writeNumberField("events", history.events());
            out.writeFieldName("devices");
            out.writeArray(devices.toArray(String[]::new), 0, devices.size());
            out.writeFieldName("notes");
            out.writeArray(history.notes.toArray(String[]::new), 0, history.notes.size());
          });
      return;
    }
    String events = Text.count(history.events(), "event");
    if (page != null) {
      terminal.line("%s: %s on %s".formatted(page, events, String.join(", ", devices)));
    }
    if (snapshot != null) {
      terminal.line("%s: %s, for PyTorch's memory viewer".formatted(snapshot, events));
      for (int i = 0; i < devices.size(); i++) {
        terminal.line("  its device %d is %s".formatted(i, devices.get(i)));
      }
    }
  }
}
