package dev.sluice.benchmarks.bundle;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/** The folder that a run writes into. */
record Results(Path folder) {
  private static final String ARCHIVE = "sluice-results.zip";
  private static final Duration SMI_PATIENCE = Duration.ofSeconds(10);

  static Results create(Path folder) throws IOException {
    Results results = new Results(Files.createDirectories(folder.toAbsolutePath()));
    if (!results.files().isEmpty()) {
      throw new IOException(folder + " is not empty; name another folder");
    }
    return results;
  }

  /** Keeps what NVIDIA's tool says, and returns the kernel module's version or an empty text. */
  String recordNvidia() throws IOException, InterruptedException {
    Path output = folder.resolve("nvidia-smi.txt");
    Process smi =
        new ProcessBuilder("/bin/sh", "-c", "command -v nvidia-smi >/dev/null && exec nvidia-smi")
            .redirectErrorStream(true)
            .redirectOutput(Redirect.to(output.toFile()))
            .start();
    smi.waitFor(SMI_PATIENCE);
    smi.destroyForcibly();
    Path version = Path.of("/proc/driver/nvidia/version");
    return Files.isReadable(version) ? Files.readString(version) : "";
  }

  /** Writes the summary, followed by the figures that only a GPU can give. */
  void write(Summary summary) throws IOException {
    Path driver = folder.resolve(Plan.DRIVER);
    String figures = Files.exists(driver) ? "\n" + Files.readString(driver) : "";
    Files.writeString(folder.resolve("summary.txt"), summary + figures);
  }

  /** Drops the scratch files and the empty logs, and packs the rest. Returns the archive. */
  Path pack() throws IOException {
    Path scratch = folder.resolve(Plan.SCRATCH);
    if (Files.exists(scratch)) {
      try (Stream<Path> all = Files.walk(scratch)) {
        for (Path path : all.sorted(Comparator.reverseOrder()).toList()) {
          Files.deleteIfExists(path);
        }
      }
    }
    List<Path> files = files().stream().filter(Files::isRegularFile).toList();
    Path archive = folder.resolve(ARCHIVE);
    try (ZipOutputStream zip = new ZipOutputStream(Files.newOutputStream(archive))) {
      for (Path file : files) {
        if (Files.size(file) == 0) {
          Files.delete(file);
        } else {
          zip.putNextEntry(new ZipEntry("sluice-results/" + file.getFileName()));
          Files.copy(file, zip);
        }
      }
    }
    return archive;
  }

  private List<Path> files() throws IOException {
    try (Stream<Path> files = Files.list(folder)) {
      return files.sorted().toList();
    }
  }
}
