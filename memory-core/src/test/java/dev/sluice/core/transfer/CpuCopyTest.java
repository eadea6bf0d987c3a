package dev.sluice.core.transfer;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.core.Contents;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CpuCopyTest {
  @ParameterizedTest
  @ValueSource(longs = {4 * MIB + 1, 32 * MIB - 1, 32 * MIB, 35 * MIB + 7})
  void aCopyInPiecesWritesItsBytesAndNoOthersWhereverItStarts(long bytes) {
    MemorySegment source = MemorySegment.ofArray(Contents.random(bytes, bytes));
    try (Arena arena = Arena.ofShared()) {
      MemorySegment actual = arena.allocate(bytes + 4 * MIB, 2 * MIB);
      MemorySegment expected = arena.allocate(actual.byteSize());
      for (long start : new long[] {0, 1, 2 * MIB - 1, 2 * MIB + 13}) {
        expected.fill((byte) 0).asSlice(start).copyFrom(source);

        CpuCopy.copy(source, actual.fill((byte) 0).asSlice(start, bytes));

        assertThat(actual.mismatch(expected)).as("first wrong byte, from %d", start).isEqualTo(-1);
      }
    }
  }
}
