package dev.sluice.cli.terminal;

import java.io.PrintWriter;
import java.util.function.Supplier;

/** One line that is redrawn in place, and erased on close. */
public final class ProgressBar implements AutoCloseable {
  private static final String ERASE_REST = "\033[K";
  private static final int CELLS = 24;
  private static final long REDRAW_NANOS = 50_000_000;

  private final PrintWriter err;
  private final int columns;
  private long drawnAt = System.nanoTime() - REDRAW_NANOS;

  /** Creates one that draws nothing if there are no columns. */
  ProgressBar(PrintWriter err, int columns) {
    this.err = err;
    this.columns = columns;
  }

  /** Redraws, unless it just did. For steps that are many and short. */
  public void update(long done, long total, Supplier<String> label) {
    if (columns > 0 && System.nanoTime() - drawnAt >= REDRAW_NANOS) {
      draw(done, total, label.get());
    }
  }

  public void draw(long done, long total, String label) {
    if (columns == 0) {
      return;
    }
    double fraction = total == 0 ? 1 : (double) done / total;
    int filled = (int) (fraction * CELLS);
    String line =
        "[%s%s] %3s%% %s"
            .formatted(
                "#".repeat(filled),
                "-".repeat(CELLS - filled),
                (int) (fraction * 100),
                Text.escape(label));
    // A line that wraps cannot be redrawn.
    err.print("\r" + line.substring(0, Math.min(line.length(), columns - 1)) + ERASE_REST);
    err.flush();
    drawnAt = System.nanoTime();
  }

  @Override
  public void close() {
    if (columns > 0) {
      err.print("\r" + ERASE_REST);
      err.flush();
    }
  }
}
