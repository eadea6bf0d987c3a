package dev.sluice.benchmarks.report;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A Markdown table that also lines up as plain text. A cell that is a list fills several. */
public final class Table {
  private final List<List<String>> rows = new ArrayList<>();

  public Table(Object... headings) {
    add(headings);
  }

  /** Adds a row. If it is short, the rest stays empty. */
  public void add(Object... cells) {
    rows.add(
        Stream.of(cells)
            .<Object>flatMap(cell -> cell instanceof List<?> list ? list.stream() : Stream.of(cell))
            .map(cell -> cell.toString().replace("|", "\\|"))
            .toList());
  }

  @Override
  public String toString() {
    List<StringBuilder> lines =
        Stream.generate(() -> new StringBuilder("|")).limit(rows.size() + 1L).toList();
    for (int column = 0; column < rows.getFirst().size(); column++) {
      List<String> cells = column(column);
      int width = Math.max(3, cells.stream().mapToInt(String::length).max().orElseThrow());
      boolean isText =
          column == 0 || cells.stream().skip(1).anyMatch(cell -> cell.matches("[a-zA-Z/].*"));
      cells.add(1, "-".repeat(width - 1) + (isText ? "-" : ":"));
      for (int i = 0; i < lines.size(); i++) {
        String padding = " ".repeat(width - cells.get(i).length());
        lines
            .get(i)
            .append(' ')
            .append(isText ? cells.get(i) + padding : padding + cells.get(i))
            .append(" |");
      }
    }
    return String.join("\n", lines);
  }

  private List<String> column(int index) {
    return rows.stream()
        .map(row -> index < row.size() ? row.get(index) : "")
        .collect(Collectors.toCollection(ArrayList::new));
  }
}
