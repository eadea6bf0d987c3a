package dev.sluice.internal;

import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.NoSuchElementException;

/** Finds native symbols as {@code SymbolLookup.findOrThrow} does, which Java 22 lacks. */
public final class Symbols {
  private Symbols() {}

  public static MemorySegment in(SymbolLookup library, String name) {
    return library
        .find(name)
        .orElseThrow(() -> new NoSuchElementException("Symbol not found: " + name));
  }

  public static MemorySegment inLibc(String name) {
    return in(Linker.nativeLinker().defaultLookup(), name);
  }
}
