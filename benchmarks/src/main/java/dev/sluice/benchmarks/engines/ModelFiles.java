package dev.sluice.benchmarks.engines;

import static java.util.Objects.requireNonNull;

import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.report.Report;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;

/** Puts the models into a folder, where they stay for later runs. */
final class ModelFiles {
  static final Path FOLDER = Folders.WORK.resolve("models");

  private ModelFiles() {}

  /** Returns those of some workloads that can run, and says what the others lack. */
  static List<Workload> prepare(List<Workload> wanted, Report report) throws IOException {
    Files.createDirectories(FOLDER);
    if (isMissing(Workload.MINILM)) {
      Path partial = FOLDER.resolve("partial");
      try (InputStream in = ModelFiles.class.getResourceAsStream("/all-minilm-l6-v2.onnx")) {
        Files.copy(requireNonNull(in, "MiniLM"), partial, StandardCopyOption.REPLACE_EXISTING);
      }
      Files.move(partial, FOLDER.resolve(Workload.MINILM.file));
    }
    if (wanted.stream().anyMatch(ModelFiles::isMissing)) {
      try {
        export();
      } catch (IOException e) {
        report.paragraph(
            "Left out: %s. Set `BENCH_PYTHON` to an interpreter that has torch 2.7 and torchvision, from pip or conda-forge, to export them (%s)."
                .formatted(
                    wanted.stream().filter(ModelFiles::isMissing).map(Workload::id).toList(),
                    e.getMessage()));
      }
    }
    return wanted.stream().filter(workload -> !isMissing(workload)).toList();
  }

  private static boolean isMissing(Workload workload) {
    return !workload.file.isEmpty() && !Files.exists(FOLDER.resolve(workload.file));
  }

  private static void export() throws IOException {
    String python = System.getenv().getOrDefault("BENCH_PYTHON", "python3");
    Path script = Folders.ROOT.resolve("benchmarks/peers/export_models.py");
    System.err.println("bench: exporting the TorchScript models");
    Process process =
        new ProcessBuilder(python, script.toString(), FOLDER.toString())
            .redirectErrorStream(true)
            .start();
    List<String> output = process.inputReader().lines().toList();
    if (process.onExit().join().exitValue() != 0) {
      throw new IOException(python + " failed" + (output.isEmpty() ? "" : ": " + output.getLast()));
    }
  }
}
