package dev.sluice.disk;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;

import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class FaultedPagesTest {
  /** Never accessed. Like a range of a file, it starts inside a page. */
  private final MemorySegment mapping = MemorySegment.ofAddress(GIB + 96).reinterpret(GIB);

  private final List<Long> bounds = new ArrayList<>();
  private boolean isFull;

  private final FaultedPages pages =
      new FaultedPages(
          mapping,
          part -> {
            if (isFull) {
              throw new IOException("full");
            }
            long offset = part.address() - mapping.address();
            bounds.addAll(List.of(offset, offset + part.byteSize()));
          });

  @Test
  void eachPageIsFaultedOnceAndOnlyWithinTheRange() throws IOException {
    assertThat(faultsOf(5000, 10)).containsExactly(5000L, 5010L);
    assertThat(faultsOf(4000, 4096)).isEmpty();
    assertThat(faultsOf(20_000, 0)).isEmpty();
    assertThat(faultsOf(7, 30_000)).containsExactly(7L, 4000L, 8096L, 30_007L);
  }

  @Test
  void aLongRangeGoesInSteps() throws IOException {
    assertThat(faultsOf(0, 9 * MIB)).containsExactly(0L, 8 * MIB - 96, 8 * MIB - 96, 9 * MIB);
  }

  @Test
  void aFailureIsNotRemembered() throws IOException {
    isFull = true;
    assertThatIOException().isThrownBy(() -> pages.add(0, 1));
    isFull = false;
    assertThat(faultsOf(0, 1)).containsExactly(0L, 1L);
  }

  private List<Long> faultsOf(long offset, long bytes) throws IOException {
    bounds.clear();
    pages.add(offset, bytes);
    return bounds;
  }
}
