package dev.sluice.internal;

import java.util.regex.Pattern;

/** Shows the names that users chose. */
public final class Names {
  private static final int MOST_CHARACTERS = 200;
  private static final Pattern UNPRINTABLE = Pattern.compile("[\\p{Cc}\\p{Cf}\\p{Zl}\\p{Zp}]");

  private Names() {}

  /** Returns a name in quotes, shortened, and with nothing that a terminal or a log would obey. */
  public static String quoted(String name) {
    String shown =
        name.length() > MOST_CHARACTERS ? name.substring(0, MOST_CHARACTERS) + "..." : name;
    return "'" + UNPRINTABLE.matcher(shown).replaceAll("?") + "'";
  }
}
