package dev.sluice.engines;

import dev.sluice.internal.Names;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The releases of an engine that the shim is known to fit. */
record Versions(String engine, int major, int firstMinor, int lastMinor) {
  private static final Pattern VERSION = Pattern.compile("(\\d{1,9})\\.(\\d{1,9})(\\D.*)?");

  /** Throws {@link UnsupportedOperationException} for any other version. */
  void check(String version) {
    Matcher parts = VERSION.matcher(version);
    if (!parts.matches()
        || Integer.parseInt(parts.group(1)) != major
        || Integer.parseInt(parts.group(2)) < firstMinor
        || Integer.parseInt(parts.group(2)) > lastMinor) {
      throw Shim.unsupported(
          engine,
          "it knows the versions %d.%d to %d.%d, and this is %s"
              .formatted(major, firstMinor, major, lastMinor, Names.quoted(version)));
    }
  }
}
