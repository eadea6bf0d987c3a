package dev.sluice.benchmarks.report;

import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Scores;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** Small bar charts of times, side by side in one SVG image with a background of its own. */
public final class Chart {
  private static final int COLUMNS = 2;
  private static final int MARGIN = 24;
  private static final int TOP = 76;
  private static final int PANEL_WIDTH = 416;
  private static final int LABEL_WIDTH = 108;
  private static final int BAR_WIDTH = 220;
  private static final int ROW_HEIGHT = 20;

  /** A bar this many times as long as the next is cut short, or the rest could not be compared. */
  private static final int OUTLIER = 8;

  private static final String HEAD =
      """
      <svg xmlns="http://www.w3.org/2000/svg" width="%1$d" height="%2$d" viewBox="0 0 %1$d %2$d" role="img">
      <title>Sluice beside its peers</title>
      <style>
      text { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #57606a }
      .strong { font-weight: 600; fill: #1f2328 } .page { fill: #fff } .sluice { fill: #0969da } .peer { fill: #afb8c1 }
      @media (prefers-color-scheme: dark) {
        text { fill: #9198a1 } .strong { fill: #f0f6fc }
        .page { fill: #0d1117 } .sluice { fill: #4493f8 } .peer { fill: #59636e }
      }
      </style>
      <rect class="page" width="%1$d" height="%2$d" rx="8"/>
      <text class="strong" style="font-size: 17px" x="%3$d" y="34">Native memory on the JVM: shorter is faster</text>
      <text x="%3$d" y="54">%4$s</text>
      """;

  private record Panel(String title, List<Contender> contenders, Scores scores) {
    int height() {
      return (contenders.size() + 2) * ROW_HEIGHT;
    }
  }

  private final List<Panel> panels = new ArrayList<>();

  /** Adds a panel of those contenders that were measured, if they are enough to compare. */
  public void add(String title, Scores scores, List<Contender> contenders) {
    List<Contender> measured =
        contenders.stream().filter(contender -> scores.nanos(contender) > 0).toList();
    if (measured.size() > 1) {
      panels.add(new Panel(title, measured, scores));
    }
  }

  public boolean isEmpty() {
    return panels.isEmpty();
  }

  public String toSvg(String subtitle) {
    StringBuilder body = new StringBuilder();
    int y = TOP;
    for (int first = 0; first < panels.size(); first += COLUMNS) {
      List<Panel> row = panels.subList(first, Math.min(first + COLUMNS, panels.size()));
      for (int i = 0; i < row.size(); i++) {
        draw(row.get(i), MARGIN + i * PANEL_WIDTH, y, body);
      }
      y += row.stream().mapToInt(Panel::height).max().orElseThrow();
    }
    return format(HEAD, MARGIN + COLUMNS * PANEL_WIDTH, y, MARGIN, escape(subtitle))
        + body
        + "</svg>\n";
  }

  private static void draw(Panel panel, int left, int top, StringBuilder svg) {
    double[] times =
        panel.contenders().stream().mapToDouble(panel.scores()::nanos).sorted().toArray();
    double longest = times[times.length - 1];
    double next = times[times.length - 2];
    double full = times.length > 2 && longest > OUTLIER * next ? 1.25 * next : longest;
    int x = left + LABEL_WIDTH;
    int y = top + ROW_HEIGHT - 6;
    svg.append(text("strong", left, y, panel.title()));
    for (Contender contender : panel.contenders()) {
      y += ROW_HEIGHT;
      double nanos = panel.scores().nanos(contender);
      int width = Math.clamp(Math.round(BAR_WIDTH * nanos / full), 1, BAR_WIDTH);
      boolean isSluice = contender == Contender.SLUICE;
      String style = isSluice ? "strong" : "plain";
      svg.append(text(style, left, y, contender.label));
      svg.append(
          format(
              "<rect class=\"%s\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"13\"/>\n",
              isSluice ? "sluice" : "peer", x, y - 11, width));
      if (nanos > full) {
        svg.append(
            format("<path class=\"page\" d=\"M%d %dh5l-6 15h-5z\"/>\n", x + width - 14, y - 12));
      }
      svg.append(text(style, x + width + 6, y, Units.time(nanos)));
    }
  }

  private static String text(String style, int x, int y, String content) {
    return format("<text class=\"%s\" x=\"%d\" y=\"%d\">%s</text>\n", style, x, y, escape(content));
  }

  private static String escape(String text) {
    return text.replace("&", "&amp;").replace("<", "&lt;");
  }

  @SuppressWarnings("AnnotateFormatMethod")
  private static String format(String pattern, Object... values) {
    return String.format(Locale.ROOT, pattern, values);
  }
}
