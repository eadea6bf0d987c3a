package dev.sluice.internal;

import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.Locale;
import java.util.function.LongUnaryOperator;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Byte counts: their units, their rounding, and how people write them. */
public final class Sizes {
  public static final long KIB = 1L << 10;
  public static final long MIB = 1L << 20;
  public static final long GIB = 1L << 30;

  private static final String PREFIXES = "KMGTPE";
  private static final BigDecimal TWO_PERCENT = new BigDecimal("0.02");
  private static final Pattern AMOUNT =
      Pattern.compile(
          "(?<number>(?:[0-9]{0,20}[.,])?[0-9]{1,20})[\\s\\h]*"
              + "(?<unit>(?<prefix>[KMGT])(?:I?B|I)?|B|%|)",
          Pattern.CASE_INSENSITIVE);

  /** Its comma marks thousands in some countries, and a fraction in others. */
  private static final Pattern AMBIGUOUS = Pattern.compile("[1-9][0-9]{0,2},[0-9]{3}");

  private Sizes() {}

  /** Rounds up to a multiple of a power of two. */
  public static long alignUp(long bytes, long unit) {
    return (bytes + unit - 1) & -unit;
  }

  /** Rounds down to a multiple of a power of two. */
  public static long alignDown(long bytes, long unit) {
    return bytes & -unit;
  }

  /** Writes a size for people: {@code 512 B}, {@code 64 KiB}, {@code 1.44 MiB}. */
  public static String format(long bytes) {
    if (bytes < KIB) {
      return bytes + " B";
    }
    int power = (63 - Long.numberOfLeadingZeros(bytes)) / 10;
    long unit = 1L << (10 * power);
    String number =
        bytes % unit == 0
            ? Long.toString(bytes / unit)
            : BigDecimal.valueOf(bytes)
                .divide(BigDecimal.valueOf(unit), 2, RoundingMode.HALF_UP)
                .toString();
    return number + " " + PREFIXES.charAt(power - 1) + "iB";
  }

  /** Reads {@code 4096}, {@code 64M}, {@code 2 GiB} or {@code 1.5g}. Every prefix is binary. */
  public static long parse(String text) {
    Matcher size = AMOUNT.matcher(text.strip());
    if (!size.matches() || size.group("unit").equals("%")) {
      throw refusal(text, "is not a size: write it as 4096, 64M, 1.5G or 2 GiB");
    }
    return bytes(size);
  }

  /**
   * Reads a size, or a share such as {@code 80%} or {@code 0.8}, as a function of the whole. A bare
   * whole number counts bytes.
   */
  public static LongUnaryOperator parseLimit(String text) {
    return parseAmount(text, false);
  }

  /**
   * Reads an amount that is usually a share. It differs from a limit where a bare number is too
   * small to mean bytes: 1 is the whole, and 2 to 100 are percent.
   */
  static LongUnaryOperator parseThreshold(String text) {
    return parseAmount(text, true);
  }

  private static LongUnaryOperator parseAmount(String text, boolean prefersShare) {
    Matcher amount = AMOUNT.matcher(text.strip());
    if (!amount.matches()) {
      throw refusal(text, "is not a size or a share: write it as 4096, 64M, 2 GiB, 80% or 0.8");
    }
    BigDecimal number = number(amount);
    BigDecimal asPercent = number.movePointLeft(2);
    if (amount.group("unit").equals("%")) {
      if (!isShare(asPercent)) {
        throw refusal(text, "is not a share: write it as 0% to 100%");
      }
      return share(asPercent);
    }
    if (amount.group("unit").isEmpty()) {
      if (isShare(number) && (prefersShare || number.scale() > 0)) {
        return share(number);
      }
      // Between 1 and 2, a share above the whole is as likely meant as a percentage.
      if (prefersShare && isShare(asPercent) && asPercent.compareTo(TWO_PERCENT) >= 0) {
        return share(asPercent);
      }
    }
    long bytes = bytes(amount);
    return _ -> bytes;
  }

  private static boolean isShare(BigDecimal number) {
    return number.compareTo(BigDecimal.ONE) <= 0;
  }

  private static LongUnaryOperator share(BigDecimal share) {
    // In doubles, since allocations apply it and should make no garbage.
    double percent = share.movePointRight(2).doubleValue();
    return whole -> percent == 100 ? whole : (long) (whole * percent / 100);
  }

  private static long bytes(Matcher size) {
    BigDecimal bytes = number(size);
    String prefix = size.group("prefix");
    if (prefix != null) {
      int power = 1 + PREFIXES.indexOf(prefix.toUpperCase(Locale.ROOT));
      bytes = bytes.multiply(BigDecimal.valueOf(1L << (10 * power)));
    } else if (bytes.stripTrailingZeros().scale() > 0) {
      throw refusal(size.group(), "has a fraction of a byte: give it a unit, as in 1.5G");
    }
    if (bytes.toBigInteger().bitLength() >= Long.SIZE) {
      throw refusal(size.group(), "is too large: a size is less than 8 EiB");
    }
    return bytes.longValue();
  }

  private static BigDecimal number(Matcher amount) {
    String number = amount.group("number");
    if (AMBIGUOUS.matcher(number).matches()) {
      String text = amount.group();
      throw refusal(
          text,
          "is ambiguous: write %s or %s".formatted(text.replace(",", ""), text.replace(',', '.')));
    }
    return new BigDecimal(number.replace(',', '.'));
  }

  private static IllegalArgumentException refusal(String text, String reason) {
    return new IllegalArgumentException(Names.quoted(text) + " " + reason);
  }
}
