package dev.sluice.cli.command;

import dev.sluice.Pool;
import java.util.stream.Stream;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Reads a pool's name without loading its driver. */
public final class PoolId implements ITypeConverter<Pool> {
  @Override
  public Pool convert(String text) {
    for (Pool pool : Pool.values()) {
      if (pool.id().equalsIgnoreCase(text)) {
        return pool;
      }
    }
    throw new TypeConversionException(
        "'%s' is none of %s".formatted(text, Stream.of(Pool.values()).map(Pool::id).toList()));
  }
}
