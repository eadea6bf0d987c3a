package dev.sluice.weights;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.SortedSet;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/**
 * Replaces the model in a folder. Only the index says which files are the model, so renaming the
 * new index over the old one is the single step that switches. Before it, the new shards lie under
 * names that nothing uses; after it, the old ones are deleted.
 */
final class ShardedSave {
  private static final String INDEX = "model.safetensors.index.json";
  private static final Pattern OWN_NAME =
      Pattern.compile("model((-[0-9]+)?-[0-9]{5,}-of-[0-9]{5,})?\\.safetensors");

  private final Path folder;
  private final ModelFolder before;
  private final Path index;
  private final SortedSet<Path> obsolete;

  ShardedSave(Path folder) throws IOException {
    this.folder = folder;
    before = new ModelFolder(folder);
    index = before.index().orElse(folder.resolve(INDEX));
    obsolete = oldShards();
  }

  void save(List<List<Tensor>> shards, Map<String, String> metadata) throws IOException {
    List<String> names = unusedNames(shards.size());
    List<PendingFile> pending = new ArrayList<>();
    try {
      Map<String, String> shardOfTensor = new HashMap<>();
      for (int i = 0; i < shards.size(); i++) {
        List<Tensor> shard = shards.get(i);
        String name = names.get(i);
        shard.forEach(tensor -> shardOfTensor.put(tensor.name(), name));
        pending.add(
            write(folder.resolve(name), out -> SafetensorsWriter.write(out, shard, metadata)));
      }
      long bytes = shards.stream().mapToLong(SafetensorsWriter::bytesOf).sum();
      String replaced = stampOfSingleFile();
      pending.add(
          write(index, out -> SafetensorsWriter.writeIndex(out, shardOfTensor, bytes, replaced)));
      if (Files.notExists(index) && !before.safetensors().isEmpty()) {
        indexOldModel();
      }
      for (PendingFile file : pending) {
        file.publish();
      }
    } catch (Throwable failure) {
      if (!pending.stream().allMatch(PendingFile::isPublished)) {
        names.forEach(name -> PendingFile.delete(folder.resolve(name)));
      }
      throw failure;
    } finally {
      pending.forEach(PendingFile::close);
    }
    obsolete.forEach(PendingFile::delete);
  }

  private String stampOfSingleFile() throws IOException {
    for (Path file : before.safetensors()) {
      if (IndexedFolder.isUnsharded(file, index) && Files.exists(file)) {
        return ShardIndex.stampOf(file);
      }
    }
    return "";
  }

  /** A file of a new name gets an old shard's permissions, so that a private model stays so. */
  private PendingFile write(Path target, PendingFile.Content content) throws IOException {
    Path replaced = Files.exists(target) || obsolete.isEmpty() ? target : obsolete.first();
    return PendingFile.write(target, replaced, content);
  }

  /** The usual names if they are free, or else {@code model-2-00001-of-00004}, and so on. */
  private List<String> unusedNames(int count) {
    for (int generation = 1; ; generation++) {
      String format =
          "model" + (generation == 1 ? "" : "-" + generation) + "-%05d-of-%05d.safetensors";
      List<String> names =
          IntStream.rangeClosed(1, count)
              .mapToObj(i -> String.format(Locale.ROOT, format, i, count))
              .toList();
      if (names.stream()
          .noneMatch(name -> Files.exists(folder.resolve(name), LinkOption.NOFOLLOW_LINKS))) {
        return names;
      }
    }
  }

  /** Returns the shards that the index names beside itself, and any that a killed save left. */
  private SortedSet<Path> oldShards() throws IOException {
    Set<Path> indexed = new HashSet<>();
    try (ModelFile file = ModelFile.open(index)) {
      indexed.addAll(ShardIndex.read(file).shardOfTensor().values());
    } catch (ModelFileException _) {
      // With no index that can be read, only the names show which files were the model.
    }
    SortedSet<Path> shards = new TreeSet<>();
    for (Path file : before.safetensors()) {
      if (OWN_NAME.matcher(FileNames.of(file)).matches() || indexed.contains(file)) {
        shards.add(file);
      }
    }
    return shards;
  }

  /** Without an index every file counts, and the first new shard would spoil the old model. */
  private void indexOldModel() throws IOException {
    Map<String, String> shardOfTensor = new HashMap<>();
    long bytes;
    try (Catalog catalog = new Catalog()) {
      List<StoredTensor> tensors = catalog.open(folder);
      tensors.forEach(t -> shardOfTensor.put(t.name(), FileNames.of(t.file().path())));
      bytes = SafetensorsWriter.bytesOf(tensors);
    } catch (ModelFileException _) {
      return; // There is no whole model to keep.
    }
    try (PendingFile file =
        write(index, out -> SafetensorsWriter.writeIndex(out, shardOfTensor, bytes, ""))) {
      file.publish();
    }
  }
}
