package dev.sluice.benchmarks.figures;

import java.util.function.DoubleFunction;

/** What a figure should be. The unrounded figure is judged. */
public record Target(Kind kind, double bound) {
  public static final String MET = "met";
  public static final String MISSED = "**missed**";

  enum Kind {
    AT_LEAST,
    ABOVE,
    AT_MOST
  }

  public static Target atLeast(double bound) {
    return new Target(Kind.AT_LEAST, bound);
  }

  public static Target above(double bound) {
    return new Target(Kind.ABOVE, bound);
  }

  public static Target atMost(double bound) {
    return new Target(Kind.AT_MOST, bound);
  }

  public boolean isMet(double figure) {
    return switch (kind) {
      case AT_LEAST -> figure >= bound;
      case ABOVE -> figure > bound;
      case AT_MOST -> figure <= bound;
    };
  }

  /** Returns a cell such as {@code 2.31 (≥ 2: met)}. */
  public String judge(double figure) {
    return judge(figure, Units::number);
  }

  public String judge(double figure, DoubleFunction<String> unit) {
    if (Double.isNaN(figure)) {
      return Units.MISSING;
    }
    String sign =
        switch (kind) {
          case AT_LEAST -> "≥";
          case ABOVE -> ">";
          case AT_MOST -> "≤";
        };
    return "%s (%s %s: %s)"
        .formatted(unit.apply(figure), sign, unit.apply(bound), isMet(figure) ? MET : MISSED);
  }
}
