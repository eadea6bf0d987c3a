package dev.sluice.weights;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.NavigableSet;
import java.util.Optional;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Files whose names differ only in a number, or one file that has none. */
final class ShardSet {
  private static final Pattern OF_TOTAL =
      Pattern.compile("(?s)(.*)(?<![0-9])([0-9]{1,9})(-of-([0-9]{1,9})(?![0-9]).*)");

  /** Not of .npy files, whose numbers are those of layers. */
  private static final Pattern COUNTED =
      Pattern.compile("(?is)(.*)(?<![0-9])([0-9]{1,9})(\\.(?:safetensors|npz))");

  private static final Pattern WHOLE_MODEL =
      Pattern.compile("(?is)(?:consolidated|(?:diffusion_)?(?:pytorch_)?model)\\..*");

  private record Key(String prefix, String suffix) {}

  private final Key key;
  private final long total;
  private final List<Path> files = new ArrayList<>();
  private final NavigableSet<Long> numbers = new TreeSet<>();
  private int digits = Integer.MAX_VALUE;

  private ShardSet(Key key, long total) {
    this.key = key;
    this.total = total;
  }

  static List<ShardSet> of(Collection<Path> files) {
    Map<Key, ShardSet> sets = new LinkedHashMap<>();
    for (Path file : files) {
      String name = FileNames.of(file);
      Matcher ofTotal = OF_TOTAL.matcher(name);
      long total = ofTotal.matches() ? Long.parseLong(ofTotal.group(4)) : 0;
      Matcher parts = total > 0 ? ofTotal : COUNTED.matcher(name);
      boolean isNumbered = parts.matches();
      Key key = isNumbered ? new Key(parts.group(1), parts.group(3)) : new Key(name, "");
      ShardSet set = sets.computeIfAbsent(key, _ -> new ShardSet(key, total));
      set.files.add(file);
      if (isNumbered) {
        set.numbers.add(Long.valueOf(parts.group(2)));
        set.digits = Math.min(set.digits, parts.group(2).length());
      }
    }
    return List.copyOf(sets.values());
  }

  /** Returns the number of shards that the names state, or 0. */
  long total() {
    return total;
  }

  /** Returns whether the names say that this is a model by itself. */
  boolean claimsWholeModel() {
    return total > 0 || WHOLE_MODEL.matcher(key.prefix()).matches();
  }

  /** Returns the first shard that the stated total calls for in vain. */
  Optional<String> missingPart() {
    // Most sets count from 1. Some count from 0, up to the stated number or to one below it.
    long last = numbers.contains(0L) ? total - 1 : total;
    for (long number = 1; number <= last; number++) {
      if (!numbers.contains(number)) {
        return Optional.of(name(number));
      }
    }
    return Optional.empty();
  }

  /** Returns the names, or ranges of them, that the numbers skip. */
  List<String> gaps() {
    List<String> gaps = new ArrayList<>();
    if (numbers.isEmpty()) {
      return gaps;
    }
    // Zeros in front show a count from the start, where a year or a step of training has none.
    boolean isPadded = digits > numbers.first().toString().length();
    long next = isPadded ? 1 : numbers.first();
    for (long number : numbers) {
      if (number > next) {
        gaps.add(name(next) + (number - 1 > next ? " to " + name(number - 1) : ""));
      }
      next = number + 1;
    }
    return gaps;
  }

  private String name(long number) {
    String format = "%s%0" + digits + "d%s";
    return String.format(Locale.ROOT, format, key.prefix(), number, key.suffix());
  }

  @Override
  public String toString() {
    return files.size() == 1
        ? FileNames.of(files.getFirst())
        : name(numbers.first()) + " to " + name(numbers.last());
  }
}
