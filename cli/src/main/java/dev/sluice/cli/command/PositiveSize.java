package dev.sluice.cli.command;

import dev.sluice.internal.Sizes;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Reads an option's size, such as {@code 64M}. */
public final class PositiveSize implements ITypeConverter<Long> {
  @Override
  public Long convert(String text) {
    long bytes;
    try {
      bytes = Sizes.parse(text);
    } catch (IllegalArgumentException e) {
      throw new TypeConversionException(e.getMessage());
    }
    if (bytes == 0) {
      throw new TypeConversionException("the size must be at least one byte");
    }
    return bytes;
  }
}
