package dev.sluice.cli.command;

import com.fasterxml.jackson.core.JsonGenerator;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.cli.terminal.Failures;
import dev.sluice.cli.terminal.ProgressBar;
import dev.sluice.cli.terminal.Terminal;
import dev.sluice.cli.terminal.Text;
import dev.sluice.testkit.Conformance;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

@Command(name = "check", description = "Run the conformance cases on every device and pair.")
public final class CheckCommand implements Callable<Integer> {
  @Option(
      names = "--require",
      paramLabel = "POOL",
      converter = PoolId.class,
      description = "Fail if this pool has no device. It may be repeated.")
  List<Pool> required = new ArrayList<>();

  @Mixin public final JsonOption json = new JsonOption();

  private record Failure(String name, String message) {}

  private final Terminal terminal;

  public CheckCommand(Terminal terminal) {
    this.terminal = terminal;
  }

  @Override
  public Integer call() throws IOException {
    List<Device> devices = Devices.all();
    List<String> missing =
        required.stream()
            .distinct()
            .flatMap(
                pool ->
                    pool
                        .unavailableReason()
                        .map(reason -> pool.id() + " is required, but unavailable: " + reason)
                        .stream())
            .toList();
    missing.forEach(terminal::error);
    return missing.isEmpty() ? check(devices, Conformance.cases(devices)) : ExitCode.SOFTWARE;
  }

  public int check(List<Device> devices, List<Conformance.Case> cases) throws IOException {
    List<Failure> failures = run(cases);
    int passed = cases.size() - failures.size();
    if (json.requested) {
      terminal.json(out -> writeJson(out, devices, passed, failures));
    } else {
      failures.forEach(
          failure -> terminal.line("FAILED " + failure.name() + ": " + failure.message()));
      terminal.line(
          "%s passed, %s failed, on %s"
              .formatted(
                  passed,
                  failures.size(),
                  String.join(", ", devices.stream().map(Devices::label).toList())));
      Devices.printLegend(terminal, devices);
    }
    if (!failures.isEmpty()) {
      terminal.error(Text.count(failures.size(), "conformance case") + " failed");
      return ExitCode.SOFTWARE;
    }
    return ExitCode.OK;
  }

  private List<Failure> run(List<Conformance.Case> cases) {
    List<Failure> failures = new ArrayList<>();
    try (ProgressBar bar = terminal.progressBar()) {
      for (int i = 0; i < cases.size(); i++) {
        Conformance.Case next = cases.get(i);
        bar.draw(i, cases.size(), next.name());
        try {
          next.run();
        } catch (Exception | AssertionError | LinkageError e) {
          failures.add(new Failure(next.name(), Failures.describe(e)));
        }
      }
    }
    return failures;
  }

  private static void writeJson(
      JsonGenerator out, List<Device> devices, int passed, List<Failure> failures)
      throws IOException {
    out.writeNumberField("passed", passed);
    out.writeNumberField("failed", failures.size());
    out.writeArrayFieldStart("failures");
    for (Failure failure : failures) {
      out.writeStartObject();
      out.writeStringField("name", failure.name());
      out.writeStringField("message", failure.message());
      out.writeEndObject();
    }
    out.writeEndArray();
    out.writeArrayFieldStart("devices");
    for (Device device : devices) {
      out.writeString(device.id());
    }
    out.writeEndArray();
  }
}
