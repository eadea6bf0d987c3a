package dev.sluice.cli.command;

import dev.sluice.internal.Sizes;
import java.util.function.LongUnaryOperator;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Reads an option's limit, such as {@code 2G} or {@code 50%}, as a function of the capacity. */
final class PositiveLimit implements ITypeConverter<LongUnaryOperator> {
  @Override
  public LongUnaryOperator convert(String text) {
    LongUnaryOperator limit;
    try {
      limit = Sizes.parseLimit(text);
    } catch (IllegalArgumentException e) {
      throw new TypeConversionException(e.getMessage());
    }
    if (limit.applyAsLong(Long.MAX_VALUE) == 0) {
      throw new TypeConversionException("the limit must be above zero");
    }
    return limit;
  }
}
