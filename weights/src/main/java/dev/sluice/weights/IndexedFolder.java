package dev.sluice.weights;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;

/** Holds an index against the files beside it, which a later save or download may have changed. */
final class IndexedFolder {
  private final ModelFile index;
  private final Set<Path> shards;
  private final Path folder;
  private final List<Path> unnamed;

  IndexedFolder(ModelFile index, Set<Path> shards) {
    this.index = index;
    this.shards = shards;
    folder = index.path().resolveSibling("");
    unnamed = list(folder).stream().filter(file -> !shards.contains(file)).toList();
  }

  private static List<Path> list(Path folder) {
    try {
      return new ModelFolder(folder).safetensors();
    } catch (IOException _) {
      return List.of(); // An index can be followed in a folder that cannot be listed.
    }
  }

  /** Returns whether a file is the one that would hold an index's model if it had no shards. */
  static boolean isUnsharded(Path file, Path index) {
    return FileNames.of(index).equalsIgnoreCase(FileNames.of(file) + ".index.json");
  }

  /** Refuses an index none of whose shards is there, if other files are a whole model. */
  void checkNotStale() throws ModelFileException {
    if (shards.isEmpty() || shards.stream().anyMatch(Files::exists)) {
      return;
    }
    Optional<String> whole =
        ShardSet.of(unnamed).stream()
            .filter(set -> set.total() > 0 && set.missingPart().isEmpty())
            .findFirst()
            .map(set -> "the shards beside it are complete (" + set + ")")
            .or(() -> unsharded().map(file -> FileNames.of(file) + " beside it is complete"));
    if (whole.isPresent()) {
      throw index.problem(
          "a stale index, of another sharding: none of the files that it names is there, but %s; move the index out of the folder, and load the folder"
              .formatted(whole.get()));
    }
  }

  /**
   * Refuses a folder that holds its model both in shards and as one file.
   *
   * @param replaced the stamp of a file that the index's save was about to delete
   */
  void checkNotAmbiguous(String replaced) throws IOException {
    Optional<Path> single = unsharded();
    if (single.isPresent() && !ShardIndex.stampOf(single.get()).equals(replaced)) {
      throw new ModelFileException(
          folder,
          "ambiguous: it holds both %s and the shards of %s, which may differ; give the path of one of the two, or delete the one that is out of date"
              .formatted(FileNames.of(single.get()), FileNames.of(index.path())));
    }
  }

  /** Warns of the files that the index does not name, but for one that was passed over for it. */
  void warnOfUnnamed(Consumer<String> warn) {
    List<Path> files = unnamed.stream().filter(file -> !isUnsharded(file, index.path())).toList();
    if (!files.isEmpty()) {
      warn.accept(
          "%s: files that this index does not name are left out: %s; to load one, give its path"
              .formatted(index.path(), Names.ofFiles(files)));
    }
  }

  private Optional<Path> unsharded() {
    return unnamed.stream()
        .filter(file -> isUnsharded(file, index.path()) && Files.exists(file))
        .findFirst();
  }
}
