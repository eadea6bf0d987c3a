package dev.sluice.weights;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The process's file descriptors, and how many of them one model may keep. */
final class Descriptors {
  private static final File FOLDER = new File("/proc/self/fd");

  /** Whether an open file can be opened again without its name. */
  static final boolean HAVE_PATHS = FOLDER.isDirectory();

  /** So few that the system need not be asked. */
  static final int ALWAYS = 8;

  /** Each may be two mappings too, and Linux allows a process 65,530 of those. */
  private static final int MAX = 30_000;

  /** Windows has no limit, and on macOS the JVM raises it past this. */
  private static final int ELSEWHERE = 8192;

  private Descriptors() {}

  static List<Path> paths() {
    File[] open = FOLDER.listFiles();
    return open == null ? List.of() : Stream.of(open).map(File::toPath).toList();
  }

  /** Returns a third of what is free: a large or privately mapped file takes a second one. */
  static int share() {
    // A stream, because an interrupt would close a channel.
    try (InputStream in = new FileInputStream("/proc/self/limits")) {
      Matcher limit =
          Pattern.compile("Max open files +([0-9]{1,18})")
              .matcher(new String(in.readAllBytes(), US_ASCII));
      return limit.find()
          ? Math.clamp((Long.parseLong(limit.group(1)) - paths().size()) / 3, ALWAYS, MAX)
          : MAX;
    } catch (IOException _) {
      return ELSEWHERE;
    }
  }
}
