package dev.sluice.weights;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SortedSet;
import java.util.TreeSet;

/** Finds where a model's tensors are stored, and keeps their files open until it is closed. */
final class Catalog implements AutoCloseable {
  private final Map<Path, ModelFile> files = new LinkedHashMap<>();

  /** The files that hold tensors, which an index does not. */
  private final Map<ModelFile, Format> parts = new LinkedHashMap<>();

  private final List<String> warnings = new ArrayList<>();

  /** How many files may stay open, or 0 until there are enough to ask. */
  private int maxOpen;

  /** Reads every header and no tensor. Returns the tensors in file order, each name once. */
  List<StoredTensor> open(Path model) throws IOException {
    if (!Files.isDirectory(model)) {
      return readFile(model, false);
    }
    ModelFolder folder = new ModelFolder(model);
    if (!folder.hasModelFiles()) {
      throw NoModel.in(model, folder);
    }
    Optional<Path> entry = folder.index();
    if (entry.isEmpty() && folder.safetensors().isEmpty()) {
      entry = folder.gguf();
    }
    List<StoredTensor> tensors =
        entry.isPresent()
            ? readFile(entry.get(), true)
            : readAll(folder.shards(Catalog::loadTogether, warnings::add));
    folder.warnOfOtherFormats(format(), warnings::add);
    return tensors;
  }

  List<String> warnings() {
    return List.copyOf(warnings);
  }

  /** Returns the format of the first part. An index of no tensors has none, and is safetensors. */
  Format format() {
    return parts.values().stream().findFirst().orElse(Format.SAFETENSORS);
  }

  List<Path> paths() {
    return List.copyOf(files.keySet());
  }

  /** Reads the metadata of all parts. Where they differ, the first counts. */
  Map<String, Object> readMetadata() throws IOException {
    Map<String, Object> metadata = new LinkedHashMap<>();
    for (Map.Entry<ModelFile, Format> part : parts.entrySet()) {
      ModelFile file = part.getKey();
      if (part.getValue() != Format.GGUF && part.getValue() != Format.SAFETENSORS) {
        continue;
      }
      try (ModelFile reopened = file.isParked() ? file.reopen() : null) {
        ModelFile open = reopened == null ? file : reopened;
        Map<String, ?> own =
            part.getValue() == Format.GGUF
                ? new GgufHeader(open).readMetadata()
                : SafetensorsHeader.readMetadata(open);
        for (Map.Entry<String, ?> entry : own.entrySet()) {
          metadata.putIfAbsent(entry.getKey(), entry.getValue());
        }
      }
    }
    return metadata;
  }

  /** Reads from a file that the caller named, or that stands for the folder that it named. */
  private List<StoredTensor> readFile(Path path, boolean isForFolder) throws IOException {
    ModelFile file = openFile(path);
    return switch (Format.of(file)) {
      case SHARD_INDEX -> readIndexed(file, isForFolder);
      case GGUF -> unique(readGguf(file));
      case NPZ -> unique(readPart(file));
      case SAFETENSORS -> readSingle(file);
      case NPY -> {
        List<StoredTensor> only = readPart(file);
        only.getFirst().checkReadable("");
        yield only;
      }
    };
  }

  private List<StoredTensor> readSingle(ModelFile file) throws IOException {
    long total = ShardSet.of(List.of(file.path())).getFirst().total();
    if (total > 1) {
      warnings.add(
          "%s: is one of %s shards, and the others are left out; to load them all, give the folder"
              .formatted(file.path(), total));
    }
    return readPart(file);
  }

  private static boolean loadTogether(List<Path> shards) {
    try (Catalog trial = new Catalog()) {
      trial.readAll(shards);
      return true;
    } catch (IOException _) {
      return false;
    }
  }

  private List<StoredTensor> readAll(List<Path> shards) throws IOException {
    List<StoredTensor> tensors = new ArrayList<>();
    for (Path shard : shards) {
      ModelFile file = openFile(shard);
      tensors.addAll(readPart(file));
      Limits.checkTensorCount(file, tensors.size());
    }
    return unique(tensors);
  }

  private List<StoredTensor> readPart(ModelFile file) throws IOException {
    Format format = Format.of(file);
    List<StoredTensor> tensors =
        switch (format) {
          case SAFETENSORS -> SafetensorsHeader.read(file);
          case GGUF -> new GgufHeader(file).readTensors(warnings);
          case NPY -> List.of(NpyHeader.read(file));
          case NPZ -> NpzDirectory.read(file);
          case SHARD_INDEX -> throw file.problem("a JSON file, not a safetensors shard");
        };
    addPart(file, format);
    return tensors;
  }

  /** Notes a file whose header has been read, and parks it if too many are open. */
  private void addPart(ModelFile file, Format format) {
    parts.put(file, format);
    if (parts.size() > Descriptors.ALWAYS) {
      maxOpen = maxOpen == 0 ? Descriptors.share() : maxOpen;
      if (parts.size() > maxOpen) {
        file.park();
      }
    }
  }

  private List<StoredTensor> readIndexed(ModelFile file, boolean isForFolder) throws IOException {
    ShardIndex index = ShardIndex.read(file);
    Map<String, Path> wanted = index.shardOfTensor();
    SortedSet<Path> shards = new TreeSet<>(wanted.values());
    IndexedFolder folder = new IndexedFolder(file, shards);
    folder.checkNotStale();
    for (Path shard : shards) {
      checkPresent(shard, file, ", which this index names");
    }
    if (isForFolder) {
      folder.checkNotAmbiguous(index.replaced());
    }
    List<StoredTensor> tensors = new ArrayList<>(wanted.size());
    Set<String> unlisted = new LinkedHashSet<>();
    for (Path shard : shards) {
      for (StoredTensor tensor : readPart(openFile(shard))) {
        if (wanted.remove(tensor.name(), shard)) {
          tensors.add(tensor);
        } else {
          unlisted.add(tensor.name());
        }
      }
    }
    if (!wanted.isEmpty()) {
      Map.Entry<String, Path> lost = wanted.entrySet().iterator().next();
      throw file.problem(lost.getKey(), "is not in its shard " + lost.getValue());
    }
    tensors.forEach(tensor -> unlisted.remove(tensor.name())); // Taken from another shard.
    if (!unlisted.isEmpty()) {
      warnings.add(
          "%s: tensors of its shards that this index does not list are left out: %s"
              .formatted(
                  file.path(),
                  Names.few(unlisted.stream().map(name -> "'" + name + "'").toList())));
    }
    folder.warnOfUnnamed(warnings::add);
    return tensors;
  }

  /** Any part of a split model stands for all of it. */
  private List<StoredTensor> readGguf(ModelFile given) throws IOException {
    GgufHeader header = new GgufHeader(given);
    List<StoredTensor> own = header.readTensors(warnings);
    long count = header.number(GgufHeader.PARTS, 1);
    if (count <= 1) {
      addPart(given, Format.GGUF);
      return own;
    }
    List<StoredTensor> tensors = new ArrayList<>();
    for (long i = 0; i < count; i++) {
      Path path = ModelFolder.part(given, i + 1, count);
      checkPresent(path, given, "");
      ModelFile file = openFile(path);
      if (Format.of(file) != Format.GGUF) {
        throw file.problem("not a GGUF file, but named as a part of one");
      }
      GgufHeader part = file == given ? header : new GgufHeader(file);
      tensors.addAll(file == given ? own : part.readTensors(warnings));
      Limits.checkTensorCount(file, tensors.size());
      if (part.number(GgufHeader.PART, i) != i || part.number(GgufHeader.PARTS, 1) != count) {
        throw file.problem("its split keys do not make it part " + (i + 1) + " of " + count);
      }
      addPart(file, Format.GGUF);
    }
    long stated = header.number(GgufHeader.ALL_TENSORS, tensors.size());
    if (stated != tensors.size()) {
      throw given.problem("states " + stated + " tensors, but its parts hold " + tensors.size());
    }
    return tensors;
  }

  private static void checkPresent(Path part, ModelFile wanter, String why)
      throws ModelFileException {
    if (Files.notExists(part) && !Files.isSymbolicLink(part)) {
      throw wanter.problem("missing part " + FileNames.of(part) + why);
    }
  }

  private static List<StoredTensor> unique(List<StoredTensor> tensors) throws ModelFileException {
    Map<String, ModelFile> seen = HashMap.newHashMap(tensors.size());
    for (StoredTensor tensor : tensors) {
      ModelFile other = seen.put(tensor.name(), tensor.file());
      if (other != null) {
        String problem =
            other == tensor.file()
                ? "is there twice"
                : "is also in "
                    + other.path()
                    + ", and no index picks one; give the path of a single file";
        throw tensor.file().problem(tensor.name(), problem);
      }
    }
    return tensors;
  }

  private ModelFile openFile(Path path) throws IOException {
    ModelFile file = files.get(path);
    if (file == null) {
      file = ModelFile.open(path);
      files.put(path, file);
    }
    return file;
  }

  @Override
  public void close() {
    files.values().forEach(ModelFile::close);
  }
}
