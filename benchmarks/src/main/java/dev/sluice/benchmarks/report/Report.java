package dev.sluice.benchmarks.report;

import dev.sluice.cli.terminal.Table;
import java.io.PrintStream;

/** Where a suite's results go: Markdown as they come, and the headline ones to a chart. */
public record Report(PrintStream out, Chart chart) {
  /** Prints a table under a paragraph that says what it measures. */
  public void print(String explanation, Table table) {
    paragraph(explanation);
    paragraph(table.toString());
  }

  public void paragraph(String text) {
    out.println(text);
    out.println();
  }
}
