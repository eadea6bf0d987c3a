package dev.sluice.weights;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.Locale;

/**
 * Between paths and their names, in any locale. Under {@code LANG=C} the JVM converts only ASCII,
 * but a path's URI keeps every byte, so other names go through that as UTF-8.
 */
final class FileNames {
  private static final char UNDECODED = '\uFFFD';

  private FileNames() {}

  static String of(Path path) {
    String name = String.valueOf(path.getFileName());
    String whole = name.indexOf(UNDECODED) < 0 ? null : path.toUri().getPath();
    // A folder's URI ends in a slash.
    return whole == null ? name : whole.replaceFirst("(?s).*/([^/]+)/?", "$1");
  }

  /** Returns whether a path's text leads back to it, as {@code java.io} needs. */
  static boolean isDecoded(Path path) {
    return path.toString().indexOf(UNDECODED) < 0;
  }

  static boolean endsIn(Path path, String suffix) {
    return String.valueOf(path.getFileName()).toLowerCase(Locale.ROOT).endsWith(suffix);
  }

  /** Returns the path that a text spells, on the file system of another. */
  static Path parse(Path other, String text) {
    try {
      return other.getFileSystem().getPath(text);
    } catch (InvalidPathException e) {
      if (!other.getFileSystem().getSeparator().equals("/")
          || text.indexOf('\0') >= 0
          || !UTF_8.newEncoder().canEncode(text)) {
        throw e;
      }
      String escaped = HexFormat.of().withPrefix("%").formatHex(text.getBytes(UTF_8));
      Path absolute = Path.of(URI.create("file:///" + escaped));
      return text.startsWith("/") ? absolute : absolute.subpath(0, absolute.getNameCount());
    }
  }
}
