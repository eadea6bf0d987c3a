package dev.sluice.weights;

import java.nio.file.Path;
import java.util.Comparator;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.stream.Collectors;

/** The order of tensor names, and lists of names in messages. */
final class Names {
  static final Comparator<TensorInfo> ORDER = (a, b) -> compare(a.name(), b.name());

  private static final int SHOWN = 12;

  private Names() {}

  /** Lists the first few items, and counts the others. */
  static String few(List<?> items) {
    String rest = items.size() > SHOWN ? " and " + (items.size() - SHOWN) + " more" : "";
    return items.stream()
        .limit(SHOWN)
        .map(String::valueOf)
        .collect(Collectors.joining(", ", "", rest));
  }

  static String ofFiles(List<Path> files) {
    return few(files.stream().map(FileNames::of).toList());
  }

  /** Returns the index of a name among tensors that are in this order, or -1. */
  static int indexOf(String name, List<? extends TensorInfo> sorted) {
    int low = 0;
    int high = sorted.size() - 1;
    while (low <= high) {
      int middle = (low + high) >>> 1;
      int order = compare(sorted.get(middle).name(), name);
      if (order == 0) {
        return middle;
      } else if (order < 0) {
        low = middle + 1;
      } else {
        high = middle - 1;
      }
    }
    return -1;
  }

  /** Returns the tensor of a name among tensors that are in this order. */
  static <T extends TensorInfo> T get(String name, List<T> sorted) {
    int index = indexOf(name, sorted);
    if (index < 0) {
      throw new NoSuchElementException("the model has no tensor '" + name + "'");
    }
    return sorted.get(index);
  }

  // String.compareTo orders UTF-16 units, which puts an emoji before U+FB01. Other readers do not.
  static int compare(String a, String b) {
    int common = Math.min(a.length(), b.length());
    for (int i = 0; i < common; i++) {
      if (a.charAt(i) != b.charAt(i)) {
        return a.codePointAt(i) - b.codePointAt(i);
      }
    }
    return a.length() - b.length();
  }
}
