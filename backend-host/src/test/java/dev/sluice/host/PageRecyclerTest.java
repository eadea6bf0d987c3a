package dev.sluice.host;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.Libc;
import java.lang.foreign.MemorySegment;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIf;

@EnabledIf(value = "dev.sluice.internal.Platform#usesLibc", disabledReason = "needs Linux")
class PageRecyclerTest {
  /** Each is a mapping, and one trade may give back more pages than a process can have of those. */
  @Test
  void itCarriesNoMorePagesThanThereCanBePlaces() throws ErrnoException {
    PageRecycler recycler = new PageRecycler();
    MemorySegment page = Libc.reserve(PageRecycler.PAGE_BYTES);
    long carried =
        recycler.run(
            () -> {
              for (int i = 0; i < 2 * PageRecycler.MAX_PLACES; i++) {
                recycler.take(page);
              }
              while (recycler.hasPages()) {
                recycler.give(page);
              }
            });
    Libc.munmap(page);
    assumeTrue(carried > 0, "needs MREMAP_DONTUNMAP, from Linux 5.7 on");
    assertThat(carried / PageRecycler.PAGE_BYTES).isEqualTo(PageRecycler.MAX_PLACES);
  }
}
