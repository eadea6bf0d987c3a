package dev.sluice.cli.terminal;

import java.util.HexFormat;

/** Text from files, drivers and arguments, as a terminal shows it. */
public final class Text {
  private Text() {}

  /** Spells out the characters that would move the cursor, change colours or reorder a line. */
  public static String escape(String text) {
    StringBuilder shown = new StringBuilder(text.length());
    for (int i = 0; i < text.length(); i++) {
      char c = text.charAt(i);
      switch (c) {
        case '\t' -> shown.append("\\t");
        case '\n' -> shown.append("\\n");
        case '\r' -> shown.append("\\r");
        default -> {
          if (isControl(c)) {
            shown.append(hex(c));
          } else {
            shown.append(c);
          }
        }
      }
    }
    return shown.toString();
  }

  static boolean isControl(int c) {
    return switch (Character.getType(c)) {
      case Character.CONTROL, Character.FORMAT -> true;
      case Character.LINE_SEPARATOR, Character.PARAGRAPH_SEPARATOR -> true;
      default -> false;
    };
  }

  static String hex(int c) {
    return "\\u" + HexFormat.of().toHexDigits((char) c);
  }

  /** Returns the columns that escaped text fills: two for East Asian characters and emoji. */
  static int width(String text) {
    return text.codePoints().map(Text::columnsOf).sum();
  }

  private static int columnsOf(int c) {
    if (Character.getType(c) == Character.NON_SPACING_MARK) {
      return 0;
    }
    boolean wide =
        (c >= 0x2e80 && c <= 0xa4cf)
            || (c >= 0xac00 && c <= 0xd7a3)
            || (c >= 0xff01 && c <= 0xff60)
            || Character.isIdeographic(c)
            || Character.isEmojiPresentation(c);
    return wide ? 2 : 1;
  }

  public static String count(long count, String noun) {
    return count + " " + noun + (count == 1 ? "" : "s");
  }
}
