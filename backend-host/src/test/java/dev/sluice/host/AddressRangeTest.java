package dev.sluice.host;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIf;

@EnabledIf(value = "dev.sluice.internal.Platform#usesLibc", disabledReason = "needs Linux")
class AddressRangeTest {
  private static final int MAX_MAPPINGS = 2 * AddressRange.MAX_RUNS + 1;
  private static final int GRANULES = 6 * AddressRange.MAX_RUNS;

  private final Headroom headroom = new Headroom(Capacity.of(Path.of("/")));
  private final PageRecycler recycler = new PageRecycler();
  private AddressRange range = AddressRange.reserve(headroom, recycler, 64 * GIB);
  private final long granule = range.granuleBytes();

  @AfterEach
  void release() {
    range.release();
  }

  @Test
  void isAlignedAndClosesNoArena() {
    assertThat(range.address() % (2 * MIB)).isZero();
    assertThat(range.segment().byteSize()).isEqualTo(64 * GIB);
    assertThat(range.segment().scope()).isEqualTo(Arena.global().scope());
  }

  @Test
  void staysOutOfCoreDumps() throws IOException {
    assertThat(statistics("VmFlags:")).singleElement().asString().contains(" dd");
  }

  @Test
  void aDecommitGivesPagesBackAndSparesItsNeighbours() throws IOException {
    assertThat(residentBytes()).isZero();
    range.commit(40 * GIB, 8 * MIB);
    range.segment().asSlice(40 * GIB, 8 * MIB).fill((byte) -1);
    assertThat(residentBytes()).isEqualTo(8 * MIB);

    assertThat(range.decommit(40 * GIB + MIB, 4 * MIB)).isTrue();
    assertThat(residentBytes()).isEqualTo(4 * MIB);
    assertThat(protections()).containsExactly("---p", "rw-p", "---p", "rw-p", "---p");
    assertThat(range.segment().get(JAVA_LONG, 40 * GIB + MIB - 8)).isEqualTo(-1);
    assertThat(range.segment().get(JAVA_LONG, 40 * GIB + 5 * MIB)).isEqualTo(-1);
  }

  /** The kernel accounts for such a range as it does for all under vm.overcommit_memory=2. */
  @Test
  void aDecommitGivesCommitChargeBack() throws IOException {
    range.release();
    range = AddressRange.reserve(headroom, recycler, 64 * GIB, /* isCharged= */ true);
    assertThat(chargedBytes()).isZero();
    for (int round = 0; round < 2; round++) {
      range.commit(GIB, 8 * MIB);
      range.segment().asSlice(GIB, 8 * MIB).fill((byte) -1);
      assertThat(chargedBytes()).isEqualTo(8 * MIB);

      assertThat(range.decommit(GIB + MIB, 4 * MIB)).isTrue();
      assertThat(chargedBytes()).isEqualTo(4 * MIB);
      assertThat(range.segment().get(JAVA_LONG, GIB + MIB - 8)).isEqualTo(-1);
      assertThat(range.segment().get(JAVA_LONG, GIB + 5 * MIB)).isEqualTo(-1);

      range.commit(GIB + MIB, 4 * MIB);
      assertThat(range.segment().get(JAVA_LONG, GIB + MIB)).isZero();
      assertThat(protections()).containsExactly("---p", "rw-p", "---p");

      recycler.run(() -> assertThat(range.decommit(GIB, 8 * MIB)).isTrue());
      assertThat(chargedBytes()).isZero();
      assertThat(statistics("VmFlags:")).singleElement().asString().contains(" dd");
    }
  }

  @Test
  void holesNeverExhaustTheMappingsAndHeal() throws IOException {
    range.commit(0, GRANULES * granule);
    for (int i = 1; i < GRANULES; i += 2) {
      assertThat(range.decommit(i * granule, granule)).isTrue();
    }
    assertThat(protections()).hasSizeBetween(MAX_MAPPINGS - 2, MAX_MAPPINGS);
    for (int i = 0; i < GRANULES; i += 2) {
      assertThat(range.decommit(i * granule, granule)).isTrue();
    }
    assertThat(protections()).containsExactly("---p");
  }

  @Test
  void islandsNeverExhaustTheMappingsAndMerge() throws IOException {
    for (int i = GRANULES - 2; i >= 0; i -= 2) {
      commitAndMark(i);
    }
    assertThat(protections()).hasSizeLessThanOrEqualTo(MAX_MAPPINGS);
    for (int i = 1; i < GRANULES; i += 2) {
      range.commit(i * granule, granule);
    }
    assertThat(protections()).containsExactly("rw-p", "---p");
  }

  @Test
  void aReleaseReturnsItsShareOfTheBudget() throws IOException {
    for (int i = 0; i < GRANULES; i += 2) {
      range.commit(i * granule, granule);
    }
    range.release();
    range = AddressRange.reserve(headroom, recycler, GIB);
    range.commit(0, 3 * granule);
    range.decommit(granule, granule);
    assertThat(protections()).containsExactly("rw-p", "---p", "rw-p", "---p");
  }

  @Test
  void randomUseKeepsEveryCommittedGranule() throws IOException {
    Random random = new Random(1);
    BitSet committed = new BitSet();
    for (int step = 0; step < 3 * GRANULES; step++) {
      int i = random.nextInt(GRANULES);
      if (committed.get(i)) {
        assertThat(range.segment().get(JAVA_LONG, i * granule)).isEqualTo(~i);
        assertThat(range.decommit(i * granule, granule)).isTrue();
      } else {
        commitAndMark(i);
      }
      committed.flip(i);
    }
    assertThat(protections()).hasSizeBetween(MAX_MAPPINGS / 2, MAX_MAPPINGS);
  }

  @Test
  void recycledPagesMoveAndThoseLeftOverGoBack() throws IOException {
    range.commit(0, 8 * MIB);
    range.segment().asSlice(0, 8 * MIB).fill((byte) -1);
    long moved =
        recycler.run(
            () -> {
              assertThat(range.decommit(2 * MIB, 6 * MIB)).isTrue();
              range.commit(GIB, 5 * MIB);
            });
    assumeTrue(moved > 0, "needs MREMAP_DONTUNMAP, from Linux 5.7 on");
    assertThat(moved).isEqualTo(4 * MIB);
    assertThat(residentBytes()).isEqualTo(6 * MIB);
    assertThat(range.segment().get(JAVA_LONG, GIB + 4 * MIB - 8)).isEqualTo(-1);
    assertThat(range.segment().get(JAVA_LONG, 2 * MIB - 8)).isEqualTo(-1);
    assertThat(statistics("VmFlags:")).allMatch(flags -> flags.contains(" dd"));
    assertThat(range.decommit(GIB, 5 * MIB)).isTrue();
    assertThat(residentBytes()).isEqualTo(2 * MIB);
  }

  @Test
  void recyclingNeverExhaustsTheMappings() throws IOException {
    long page = PageRecycler.PAGE_BYTES;
    range.commit(0, page);
    long moved = 0;
    for (int i = 0; i < 2 * PageRecycler.MAX_PLACES; i++) {
      long at = 2 * page * i;
      moved +=
          recycler.run(
              () -> {
                range.decommit(at, page);
                range.commit(at + 2 * page, page);
              });
    }
    assumeTrue(moved > 0, "needs MREMAP_DONTUNMAP, from Linux 5.7 on");
    assertThat(moved).isEqualTo(PageRecycler.MAX_PLACES * page);
    assertThat(protections()).hasSizeLessThanOrEqualTo(2 * PageRecycler.MAX_PLACES + 3);
  }

  private void commitAndMark(int index) {
    range.commit(index * granule, granule);
    range.segment().set(JAVA_LONG, index * granule, ~index);
  }

  private List<String> protections() throws IOException {
    return Files.readAllLines(Path.of("/proc/self/maps")).stream()
        .filter(this::overlapsRange)
        .map(line -> line.split(" ", 3)[1])
        .toList();
  }

  private long chargedBytes() throws IOException {
    List<String> sizes = statistics("Size:");
    List<String> flags = statistics("VmFlags:");
    return IntStream.range(0, sizes.size())
        .filter(i -> flags.get(i).contains(" ac"))
        .mapToLong(i -> Long.parseLong(sizes.get(i).replaceAll("\\D", "")) * KIB)
        .sum();
  }

  private long residentBytes() throws IOException {
    return statistics("Rss:").stream()
        .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")) * KIB)
        .sum();
  }

  /** Returns one line of the kernel's statistics for each mapping of the range. */
  private List<String> statistics(String name) throws IOException {
    List<String> found = new ArrayList<>();
    boolean inside = false;
    for (String line : Files.readAllLines(Path.of("/proc/self/smaps"))) {
      if (!Character.isUpperCase(line.charAt(0))) {
        inside = overlapsRange(line);
      } else if (inside && line.startsWith(name)) {
        found.add(line);
      }
    }
    return found;
  }

  private boolean overlapsRange(String mapping) {
    String[] bounds = mapping.split("[- ]", 3);
    return Long.parseUnsignedLong(bounds[0], 16) < range.address() + range.segment().byteSize()
        && Long.parseUnsignedLong(bounds[1], 16) > range.address();
  }
}
