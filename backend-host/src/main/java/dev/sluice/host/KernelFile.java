package dev.sluice.host;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.List;

/** A text file of {@code /proc} or {@code /sys}. One that cannot be read has no lines. */
record KernelFile(List<String> lines) {
  static KernelFile read(Path file) {
    // A stream, because an interrupt would close a channel.
    try (InputStream in = new FileInputStream(file.toFile())) {
      return new KernelFile(List.of(new String(in.readAllBytes(), UTF_8).split("\n", -1)));
    } catch (IOException e) {
      return new KernelFile(List.of());
    }
  }

  /** Returns the number that is the file's whole content. */
  long number(long otherwise) {
    return lines.isEmpty() ? otherwise : parse(lines.getFirst(), otherwise);
  }

  /** Returns the last number of the line that starts with a word, leaving out a unit of kB. */
  long field(String name, long otherwise) {
    for (String line : lines) {
      if (line.startsWith(name)
          && (line.startsWith(" ", name.length()) || line.startsWith("\t", name.length()))) {
        String words = line.replace(" kB", "").replace('\t', ' ').strip();
        return parse(words.substring(words.lastIndexOf(' ') + 1), otherwise);
      }
    }
    return otherwise;
  }

  /** Adds up those of some fields that there are. */
  long sum(String... names) {
    long sum = 0;
    for (String name : names) {
      sum += field(name, 0);
    }
    return sum;
  }

  private static long parse(String text, long otherwise) {
    try {
      return Long.parseLong(text.strip());
    } catch (NumberFormatException e) {
      return otherwise; // "max", or the 2^64 - 1 that means the same on old kernels.
    }
  }
}
