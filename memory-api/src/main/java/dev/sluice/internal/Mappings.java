package dev.sluice.internal;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/**
 * Counts the mappings of which a program can ask for any number. A JVM that reaches Linux's {@code
 * vm.max_map_count} aborts, so they get half of it. Each counts although the kernel may merge it
 * with its neighbours, since unmapping those splits them again.
 */
public final class Mappings {
  private static final long MAX =
      "Linux".equals(System.getProperty("os.name"))
          ? firstNumberIn("/proc/sys/vm/max_map_count", 65_530) / 2
          : Integer.MAX_VALUE;
  private static int count;

  private Mappings() {}

  /** Counts one more, unless there are too many. */
  public static synchronized boolean tryAdd() {
    if (count >= MAX) {
      return false;
    }
    count++;
    return true;
  }

  public static synchronized boolean hasRoomFor(int more) {
    return count + more <= MAX;
  }

  /** Counts mappings that came or went, and could not be refused. */
  public static synchronized void change(int more) {
    count += more;
  }

  public static synchronized void remove() {
    count--;
  }

  /** Says why {@link #tryAdd} has failed. */
  public static String refusal() {
    return "growing buffers, mapped files, sleeping scopes and chunks hold %d mappings, half of what the process may have; close some, or raise vm.max_map_count"
        .formatted(MAX);
  }

  static long firstNumberIn(String file, long otherwise) {
    // A stream, because an interrupt would close a channel.
    try (InputStream in = new FileInputStream(file)) {
      String text = new String(in.readAllBytes(), StandardCharsets.US_ASCII);
      return Long.parseLong(text.strip().split(" ", 2)[0]);
    } catch (IOException | NumberFormatException e) {
      return otherwise;
    }
  }
}
