package dev.sluice.weights;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Picks a model's files out of a folder by their names, and warns of what may not be meant. */
final class ModelFolder {
  private static final Pattern GGUF_PART =
      Pattern.compile("(.*-)([0-9]{5,6})(-of-([0-9]{5,6})\\..*)");

  /** How diffusers names the same weights in another precision. */
  private static final Pattern VARIANT = Pattern.compile("\\.(?:fp16|bf16|fp32|non_ema)(?=[.-])");

  private static final Pattern ADAPTER = Pattern.compile("(?i)^adapter|(?<![a-z])lora(?![a-z])");

  private final Path path;
  private final List<Path> entries;

  ModelFolder(Path path) throws IOException {
    this.path = path;
    try (Stream<Path> all = Files.list(path)) {
      // Hidden files include the "._model.safetensors" that macOS leaves beside each real one.
      entries = all.filter(entry -> !FileNames.of(entry).startsWith(".")).sorted().toList();
    } catch (UncheckedIOException e) {
      throw new ModelFileException(path, "cannot be listed: " + e.getMessage(), e);
    }
  }

  /** Returns the name of a part of a split model, counted from 1, given any other part. */
  static Path part(ModelFile other, long number, long count) throws ModelFileException {
    Matcher parts = GGUF_PART.matcher(FileNames.of(other.path()));
    if (!parts.matches() || Long.parseLong(parts.group(4)) != count) {
      throw other.problem(
          String.format(
              Locale.ROOT,
              "one of %d parts, but the others are found only by a name like NAME-00001-of-%05d.gguf",
              count,
              count));
    }
    String format = "%s%0" + parts.group(2).length() + "d%s";
    String name = String.format(Locale.ROOT, format, parts.group(1), number, parts.group(3));
    return other.path().resolveSibling(FileNames.parse(other.path(), name));
  }

  /** Returns all that is not hidden, folders too. */
  List<Path> entries() {
    return entries;
  }

  /** Returns whether any name is that of a file that Sluice reads. */
  boolean hasModelFiles() {
    return !endingIn(".safetensors", ".safetensors.index.json", ".gguf", ".npy", ".npz").isEmpty();
  }

  List<Path> safetensors() {
    return endingIn(".safetensors");
  }

  Optional<Path> index() throws ModelFileException {
    List<Path> indexes = endingIn(".safetensors.index.json");
    if (indexes.size() > 1) {
      throw new ModelFileException(
          path, "several shard indexes; give the path of one of " + Names.ofFiles(indexes));
    }
    return indexes.stream().findFirst();
  }

  /** Returns a part of the GGUF model, for a folder that has no safetensors. */
  Optional<Path> gguf() throws ModelFileException {
    List<Path> files = endingIn(".gguf");
    if (files.stream()
            .map(file -> GGUF_PART.matcher(FileNames.of(file)).replaceFirst("$1$3"))
            .distinct()
            .count()
        > 1) {
      throw new ModelFileException(
          path, "several GGUF models; give the path of one of " + Names.ofFiles(files));
    }
    return files.stream().findFirst();
  }

  /**
   * Returns the safetensors files or else the NumPy files, for a folder that has no index.
   *
   * @param loadTogether tells whether some files can be one model, as copies cannot
   */
  List<Path> shards(Predicate<List<Path>> loadTogether, Consumer<String> warn)
      throws ModelFileException {
    boolean isNumpy = safetensors().isEmpty();
    List<Path> shards = isNumpy ? endingIn(".npy", ".npz") : withoutVariants(loadTogether, warn);
    List<ShardSet> sets = ShardSet.of(shards);
    List<String> gaps = new ArrayList<>();
    for (ShardSet set : sets) {
      Optional<String> missing = set.missingPart();
      if (missing.isPresent()) {
        throw new ModelFileException(path, "missing part " + missing.get());
      }
      gaps.addAll(set.gaps());
    }
    if (!gaps.isEmpty()) {
      warn.accept(
          "%s: the numbered files have a gap, so part of the model may be missing: there is no %s"
              .formatted(path, Names.few(gaps)));
    }
    if (!isNumpy && sets.size() > 1 && sets.stream().anyMatch(ShardSet::claimsWholeModel)) {
      warn.accept(
          "%s: holds %s sets of files, which may be copies of one model, and all are loaded: %s; to choose one, give the path of a single file, or move the other sets out of the folder"
              .formatted(path, sets.size() == 2 ? "two" : sets.size(), Names.few(sets)));
    }
    return shards;
  }

  private List<Path> withoutVariants(Predicate<List<Path>> loadTogether, Consumer<String> warn) {
    Set<String> names = safetensors().stream().map(FileNames::of).collect(Collectors.toSet());
    List<Path> kept = new ArrayList<>();
    List<Path> variants = new ArrayList<>();
    for (Path file : safetensors()) {
      Matcher variant = VARIANT.matcher(FileNames.of(file));
      (variant.find() && names.contains(variant.replaceFirst("")) ? variants : kept).add(file);
    }
    if (!variants.isEmpty() && loadTogether.test(safetensors())) {
      return safetensors(); // They hold the tensors that need another precision, and no copies.
    }
    warnOfUnloaded(variants, "variants of the loaded files", warn);
    return kept;
  }

  /** Warns of the files that lost to another format. */
  void warnOfOtherFormats(Format loaded, Consumer<String> warn) {
    if (loaded == Format.SAFETENSORS) {
      warnOfUnloaded(endingIn(".gguf", ".npy", ".npz"), "files that are not safetensors", warn);
      // A pickle beside a whole model is mostly a copy of it, but beside an adapter it is not.
      if (!safetensors().isEmpty() && safetensors().stream().allMatch(ModelFolder::isAdapter)) {
        warnOfForeignModel("only an adapter is loaded", warn);
      }
    } else if (loaded == Format.GGUF) {
      warnOfUnloaded(endingIn(".npy", ".npz"), "files that are not GGUF", warn);
    } else {
      warnOfForeignModel("only the NumPy files are loaded", warn);
    }
  }

  private void warnOfForeignModel(String what, Consumer<String> warn) {
    ForeignFormats.modelAmong(entries.stream().filter(file -> !isAdapter(file)).toList())
        .ifPresent(advice -> warn.accept("%s: %s; %s".formatted(path, what, advice)));
  }

  private static boolean isAdapter(Path file) {
    return ADAPTER.matcher(FileNames.of(file)).find();
  }

  private void warnOfUnloaded(List<Path> files, String what, Consumer<String> warn) {
    if (!files.isEmpty()) {
      warn.accept(
          "%s: %s are left out: %s; to load one, give its path"
              .formatted(path, what, Names.ofFiles(files)));
    }
  }

  private List<Path> endingIn(String... suffixes) {
    return Stream.of(suffixes)
        .flatMap(suffix -> entries.stream().filter(entry -> FileNames.endsIn(entry, suffix)))
        .toList();
  }
}
