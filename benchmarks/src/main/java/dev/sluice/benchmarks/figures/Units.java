package dev.sluice.benchmarks.figures;

import static dev.sluice.internal.Sizes.MIB;

import java.math.BigDecimal;
import java.math.MathContext;
import java.util.List;
import java.util.Locale;

/** Figures as people read them: three significant digits, or a dash for NaN. */
public final class Units {
  static final String MISSING = "–";

  private static final MathContext DIGITS = new MathContext(3);
  private static final List<String> TIMES = List.of("ns", "µs", "ms", "s");

  private Units() {}

  public static String number(double value) {
    return Double.isFinite(value) ? round(value).stripTrailingZeros().toPlainString() : MISSING;
  }

  public static String time(double nanos) {
    if (!Double.isFinite(nanos)) {
      return MISSING;
    }
    double value = round(nanos).doubleValue();
    int unit = 0;
    for (; Math.abs(value) >= 1000 && unit < TIMES.size() - 1; unit++) {
      value /= 1000;
    }
    return number(value) + " " + TIMES.get(unit);
  }

  public static String speed(long bytes, double nanos) {
    return Double.isNaN(nanos) ? MISSING : number(bytes / nanos) + " GB/s";
  }

  public static String count(double value) {
    return Double.isNaN(value) ? MISSING : String.format(Locale.ROOT, "%,d", Math.round(value));
  }

  public static String mebibytes(double bytes) {
    return Double.isNaN(bytes) ? MISSING : count(bytes / MIB) + " MiB";
  }

  private static BigDecimal round(double value) {
    return BigDecimal.valueOf(value).round(DIGITS);
  }
}
