package dev.sluice.benchmarks.allocators;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import java.lang.foreign.MemorySegment;

/** The one loop that touches memory, whoever allocated it. */
public final class Pages {
  private static final long PAGE_BYTES = 4096;
  private static final MemorySegment EVERYTHING = MemorySegment.NULL.reinterpret(Long.MAX_VALUE);

  private Pages() {}

  /** Writes one byte in each page of a range. */
  public static void touch(long address, long bytes) {
    for (long at = address; at < address + bytes; at = (at + PAGE_BYTES) & -PAGE_BYTES) {
      EVERYTHING.set(JAVA_BYTE, at, (byte) 1);
    }
  }
}
