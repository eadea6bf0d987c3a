package dev.sluice.cli.terminal;

import java.util.ArrayList;
import java.util.List;

/** Rows of escaped text in aligned columns. */
public final class Table {
  /** A longer cell pushes the rest of its own row aside, and no other row. */
  private static final int MAX_PADDED_WIDTH = 80;

  private static final String RIGHT = ">";

  private final List<String> headings;
  private final int[] widths;
  private final List<List<String>> rows = new ArrayList<>();

  /** Creates one. A heading that starts with {@code >} aligns its column to the right. */
  public Table(List<String> headings) {
    this.headings = headings;
    widths = new int[headings.size()];
    add(headings.stream().map(heading -> heading.replace(RIGHT, "")).toList());
  }

  public void add(List<String> cells) {
    List<String> row = cells.stream().map(Text::escape).toList();
    for (int i = 0; i < widths.length; i++) {
      widths[i] = Math.max(widths[i], Math.min(Text.width(row.get(i)), MAX_PADDED_WIDTH));
    }
    rows.add(row);
  }

  public void print(Terminal terminal) {
    for (List<String> row : rows) {
      StringBuilder line = new StringBuilder();
      for (int i = 0; i < widths.length; i++) {
        String cell = row.get(i);
        String padding = " ".repeat(Math.max(0, widths[i] - Text.width(cell)));
        line.append(headings.get(i).startsWith(RIGHT) ? padding + cell : cell + padding)
            .append("  ");
      }
      terminal.out().println(line.toString().stripTrailing());
    }
  }
}
