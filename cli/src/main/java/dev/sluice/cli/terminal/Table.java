package dev.sluice.cli.terminal;

import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import java.util.stream.Stream;

/**
 * Rows of escaped text in aligned columns: plain for the command, and Markdown for the benchmarks.
 * A cell that is a list fills several, and a short row's other cells stay empty.
 */
public final class Table {
  /** A longer cell pushes the rest of its own row aside, and no other row. */
  private static final int MAX_PADDED_WIDTH = 80;

  private static final int MIN_RULE_WIDTH = 3;
  private static final String RIGHT = ">";

  private record Column(int width, boolean isRight) {
    String pad(String cell) {
      String padding = " ".repeat(Math.max(0, width - Text.width(cell)));
      return isRight ? padding + cell : cell + padding;
    }
  }

  private final List<String> headings;
  private final List<List<String>> rows = new ArrayList<>();

  /** Creates one. A heading that starts with {@code >} aligns its column to the right. */
  public Table(Object... headings) {
    this.headings = flatten(headings);
    add(this.headings.stream().map(heading -> heading.replaceFirst("^" + RIGHT, "")).toList());
  }

  public void add(Object... cells) {
    List<String> row = flatten(cells);
    rows.add(
        Stream.concat(row.stream(), Stream.generate(() -> "")).limit(headings.size()).toList());
  }

  public void print(Terminal terminal) {
    List<Column> columns = new ArrayList<>();
    for (int i = 0; i < headings.size(); i++) {
      columns.add(new Column(widthOf(rows, i), headings.get(i).startsWith(RIGHT)));
    }
    for (List<String> row : rows) {
      terminal.out().println(line(row, columns, new StringJoiner("  ")).stripTrailing());
    }
  }

  /** Returns Markdown that also lines up as text. Columns of figures go to the right unasked. */
  @Override
  public String toString() {
    List<List<String>> cells = new ArrayList<>();
    rows.forEach(row -> cells.add(row.stream().map(cell -> cell.replace("|", "\\|")).toList()));
    List<Column> columns = new ArrayList<>();
    List<String> rule = new ArrayList<>();
    for (int i = 0; i < headings.size(); i++) {
      int width = Math.max(MIN_RULE_WIDTH, widthOf(cells, i));
      boolean isRight = headings.get(i).startsWith(RIGHT) || (i > 0 && !hasWords(i));
      columns.add(new Column(width, isRight));
      rule.add("-".repeat(width - 1) + (isRight ? ":" : "-"));
    }
    cells.add(1, rule);
    StringJoiner lines = new StringJoiner("\n");
    cells.forEach(row -> lines.add(line(row, columns, new StringJoiner(" | ", "| ", " |"))));
    return lines.toString();
  }

  private boolean hasWords(int column) {
    return rows.stream().skip(1).anyMatch(row -> row.get(column).matches("[a-zA-Z/].*"));
  }

  private static List<String> flatten(Object... cells) {
    return Stream.of(cells)
        .<Object>flatMap(cell -> cell instanceof List<?> list ? list.stream() : Stream.of(cell))
        .map(cell -> Text.escape(cell.toString()))
        .toList();
  }

  private static int widthOf(List<List<String>> cells, int column) {
    int widest = cells.stream().mapToInt(row -> Text.width(row.get(column))).max().orElseThrow();
    return Math.min(widest, MAX_PADDED_WIDTH);
  }

  private static String line(List<String> row, List<Column> columns, StringJoiner line) {
    for (int i = 0; i < columns.size(); i++) {
      line.add(columns.get(i).pad(row.get(i)));
    }
    return line.toString();
  }
}
