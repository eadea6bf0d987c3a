package dev.sluice.internal;

import java.util.List;
import java.util.Locale;
import java.util.Optional;

/** Finds what someone meant to type. */
final class Spelling {
  private static final int MAX_CHARACTERS = 100;
  private static final int MAX_EDITS = 2;
  private static final int CHARACTERS_PER_EDIT = 3;

  private Spelling() {}

  /**
   * Returns the valid word that is a slip of the hand away, in any case and with any separators.
   * Opposites such as "on" and "off" lie close together, so a tie gives none.
   */
  static Optional<String> meant(String typed, List<String> valid) {
    String start = typed.substring(0, Math.min(typed.length(), MAX_CHARACTERS));
    int fewest = valid.stream().mapToInt(word -> edits(start, word)).min().orElseThrow();
    List<String> nearest = valid.stream().filter(word -> edits(start, word) == fewest).toList();
    int allowed = Math.min(MAX_EDITS, nearest.getFirst().length() / CHARACTERS_PER_EDIT);
    return nearest.size() == 1 && fewest <= allowed
        ? Optional.of(nearest.getFirst())
        : Optional.empty();
  }

  /** The optimal string alignment distance, in which swapping two neighbours is one edit. */
  private static int edits(String typed, String word) {
    char[] from = fold(typed);
    char[] to = fold(word);
    int[][] edits = new int[from.length + 1][to.length + 1];
    for (int i = 0; i <= from.length; i++) {
      for (int j = 0; j <= to.length; j++) {
        if (i == 0 || j == 0) {
          edits[i][j] = i + j;
          continue;
        }
        int replaced = edits[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
        edits[i][j] = Math.min(replaced, 1 + Math.min(edits[i - 1][j], edits[i][j - 1]));
        if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
          edits[i][j] = Math.min(edits[i][j], edits[i - 2][j - 2] + 1);
        }
      }
    }
    return edits[from.length][to.length];
  }

  private static char[] fold(String text) {
    return text.toLowerCase(Locale.ROOT).replace('_', '.').replace('-', '.').toCharArray();
  }
}
