package dev.sluice.weights;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** How many files one model may keep open. */
final class Descriptors {
  /** So few that the system need not be asked. */
  static final int ALWAYS = 8;

  /** Each is a mapping too, and Linux allows a process 65,530 of those. */
  private static final int MAX = 8192;

  private Descriptors() {}

  /** Returns a third of what is free: a large or privately mapped file takes a second one. */
  static int share() {
    // A stream, because an interrupt would close a channel.
    try (InputStream in = new FileInputStream("/proc/self/limits")) {
      Matcher limit =
          Pattern.compile("Max open files +([0-9]{1,18})")
              .matcher(new String(in.readAllBytes(), US_ASCII));
      String[] open = new File("/proc/self/fd").list();
      return limit.find() && open != null
          ? Math.clamp((Long.parseLong(limit.group(1)) - open.length) / 3, ALWAYS, MAX)
          : MAX;
    } catch (IOException _) {
      return MAX; // Windows has no such limit, and on macOS the JVM raises it past this.
    }
  }
}
