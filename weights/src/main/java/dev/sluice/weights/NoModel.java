package dev.sluice.weights;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/** Says what to do next about a folder that has no file to read. */
final class NoModel {
  /** From a Hugging Face cache to a part of a pipeline: repository, snapshots, revision, part. */
  private static final int MAX_DEPTH = 4;

  /** The folder may be anything, the root of a disk too. */
  private static final int MAX_LISTED = 1000;

  private static final int MAX_OPENED = 32;

  private int listed;
  private int opened;
  private final List<Path> models = new ArrayList<>();

  /** What the nearest subfolder with a model in another format holds. */
  private Optional<String> foreign = Optional.empty();

  private NoModel() {}

  static ModelFileException in(Path path, ModelFolder folder) {
    StringBuilder problem =
        new StringBuilder(
            "the folder holds no .safetensors file, no shard index, and no GGUF or NumPy file");
    NoModel search = new NoModel();
    search.below(folder);
    if (!search.models.isEmpty()) {
      problem.append("; give the path of a subfolder that loads: ");
      problem.append(Names.few(search.models.stream().map(path::relativize).toList()));
    }
    ForeignFormats.modelAmong(folder.entries())
        .or(() -> search.foreign.filter(_ -> search.models.isEmpty()))
        .ifPresent(advice -> problem.append("; ").append(advice));
    return new ModelFileException(path, problem.toString());
  }

  /** Level by level, so that the nearest models are found within the limits. */
  private void below(ModelFolder top) {
    List<ModelFolder> level = List.of(top);
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
      List<ModelFolder> next = new ArrayList<>();
      for (ModelFolder folder : level) {
        for (Path entry : folder.entries()) {
          if (listed < MAX_LISTED && opened < MAX_OPENED && Files.isDirectory(entry)) {
            visit(entry, next);
          }
        }
      }
      level = next;
    }
  }

  private void visit(Path path, List<ModelFolder> toSearch) {
    listed++;
    try (Catalog catalog = new Catalog()) {
      ModelFolder folder = new ModelFolder(path);
      if (folder.hasModelFiles()) {
        opened++;
        catalog.open(path);
        models.add(path);
      } else {
        toSearch.add(folder);
        if (foreign.isEmpty()) {
          foreign =
              ForeignFormats.modelAmong(folder.entries()).map(what -> "in " + path + ", " + what);
        }
      }
    } catch (IOException | UncheckedIOException _) {
      // Only those that load are named.
    }
  }
}
