package dev.sluice.host;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.ProcessMemory;
import dev.sluice.internal.Libc;
import dev.sluice.internal.Platform;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.Driver;
import dev.sluice.spi.SparseChunk;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * The pool's memory is real, and the kernel's files are a fixture. They show a container of 640
 * MiB, whose margin is 32 MiB, in which a warm Java heap of 400 MiB and 108 MiB of native memory
 * leave 100 MiB for the pool. File cache fills whatever is not used.
 */
class HeadroomTest {
  private static final long LIMIT = 640 * MIB;

  enum Way {
    RANGE,
    GROWING_BUFFER,
    CHUNK,
    PORTABLE_CHUNK
  }

  @TempDir Path root;

  private final List<Chunk> chunks = new ArrayList<>();
  private Usage.JavaHeap heap = new Usage.JavaHeap(400 * MIB, 300 * MIB);
  private long processBytes = 508 * MIB;
  private long nanos;
  private int measurements;

  private Way way;
  private Driver driver;

  @BeforeEach
  void container() throws IOException {
    write("proc/self/cgroup", "0::/");
    write("proc/self/mountinfo", "35 24 0:30 / /cgroup rw - cgroup2 cgroup2 rw");
    write("cgroup/memory.max", LIMIT);
    write("cgroup/memory.current", LIMIT);
    machineHas(48 * GIB);
    processGrowsBy(0);
  }

  @AfterEach
  void releaseAll() {
    chunks.forEach(Chunk::release);
    chunks.clear();
  }

  @ParameterizedTest
  @EnumSource
  void grantsWhatIsLeftAndSaysWhoHoldsTheRest(Way way) throws IOException {
    open(way);
    assertThat(driver.freeBytes()).isEqualTo(100 * MIB);
    grow(60 * MIB);
    assertThatExceptionOfType(OutOfPoolMemoryException.class)
        .isThrownBy(() -> grow(42 * MIB))
        .withMessage(
            "the container cannot spare 42 MiB of RAM, only 40 MiB: of its 640 MiB, this pool holds"
                + " 60 MiB, the Java heap 400 MiB, other native memory and other processes at least 108 MiB,"
                + " and 32 MiB is kept as a margin");
    assertThat(driver.freeBytes()).isEqualTo(40 * MIB);
    grow(40 * MIB);
    assertThat(driver.freeBytes()).isZero();
    assertThatExceptionOfType(OutOfPoolMemoryException.class)
        .isThrownBy(() -> grow(2 * MIB))
        .withMessageContainingAll("only 0 B", "this pool holds 100 MiB");
  }

  @ParameterizedTest
  @EnumSource(names = "PORTABLE_CHUNK", mode = EnumSource.Mode.EXCLUDE)
  void aPageCountsOnceWhetherOrNotItIsTouched(Way way) throws IOException {
    open(way);
    MemorySegment memory = grow(80 * MIB);
    Libc.madvise(memory, Libc.MADV_NOHUGEPAGE);
    processGrowsBy(0);
    assertThat(driver.freeBytes()).isEqualTo(20 * MIB);

    for (long at = 0; at < memory.byteSize(); at += 2 * Libc.PAGE_BYTES) {
      memory.set(JAVA_BYTE, at, (byte) 1);
    }
    processGrowsBy(40 * MIB);
    assertThat(driver.freeBytes()).isEqualTo(20 * MIB);

    memory.asSlice(10 * MIB, 60 * MIB).fill((byte) 1);
    processGrowsBy(30 * MIB);
    assertThat(driver.freeBytes()).isEqualTo(20 * MIB);
    processGrowsBy(0);
    assertThat(driver.freeBytes()).isEqualTo(20 * MIB);
  }

  @ParameterizedTest
  @EnumSource
  void whatIsReleasedCanBeHadAgainAtOnce(Way way) throws IOException {
    open(way);
    for (int round = 0; round < 2; round++) {
      grow(100 * MIB).asSlice(0, 10 * MIB).fill((byte) 1);
      long touched = way == Way.PORTABLE_CHUNK ? 100 * MIB : 10 * MIB;
      processGrowsBy(way == Way.PORTABLE_CHUNK ? 0 : touched);
      assertRefused(2 * MIB);
      releaseAll();
      assertThat(driver.freeBytes()).isEqualTo(100 * MIB);
      processGrowsBy(-touched);
      assertThat(driver.freeBytes()).isEqualTo(100 * MIB);
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"RANGE", "GROWING_BUFFER"})
  void soCanWhatIsDecommitted(Way way) throws IOException {
    open(way);
    grow(100 * MIB).asSlice(0, 20 * MIB).fill((byte) 1);
    processGrowsBy(20 * MIB);
    assertRefused(2 * MIB);
    SparseChunk range = (SparseChunk) chunks.getFirst();
    range.decommit(10 * MIB, 30 * MIB);
    assertThat(driver.freeBytes()).isEqualTo(30 * MIB);
    processGrowsBy(-10 * MIB);
    assertThat(driver.freeBytes()).isEqualTo(30 * MIB);
    range.commit(10 * MIB, 30 * MIB);
    processGrowsBy(0);
    assertThat(driver.freeBytes()).isZero();
  }

  @Test
  void theJavaHeapCountsWithWhatItHasCommittedAndNotYetTouched() throws IOException {
    open(Way.PORTABLE_CHUNK);
    processGrowsBy(-400 * MIB);
    assertThat(driver.freeBytes()).isEqualTo(LIMIT - (400 + 32) * MIB);

    heap = new Usage.JavaHeap(100 * MIB, 90 * MIB);
    processGrowsBy(0);
    assertThat(driver.freeBytes()).isEqualTo(LIMIT - (108 + 32) * MIB);
  }

  @Test
  void aHeapInSharedMemoryIsNotCountedTwice() throws IOException {
    write("proc/self/status", "RssAnon:\t  110592 kB\nRssShmem:\t  409600 kB");
    open(Way.PORTABLE_CHUNK);
    assertThat(driver.freeBytes()).isEqualTo(100 * MIB);
  }

  @Test
  void theMachineCanRunOutFirst() throws IOException {
    machineHas(62 * MIB);
    open(Way.PORTABLE_CHUNK);
    assertThatExceptionOfType(OutOfPoolMemoryException.class)
        .isThrownBy(() -> grow(32 * MIB))
        .withMessageStartingWith(
            "the machine cannot spare 32 MiB of RAM, only 30 MiB: of its 64 GiB");
  }

  @Test
  void aSmallPoolIsNeitherMeasuredNorRefused() throws IOException {
    processGrowsBy(130 * MIB);
    open(Way.PORTABLE_CHUNK);
    grow(Headroom.MIN_POOL_BYTES);
    assertThat(measurements).isZero();
    assertRefused(2 * MIB);
  }

  @Test
  void smallStepsAndRetriesShareAMeasurementUntilItIsStale() throws IOException {
    open(Way.RANGE);
    for (int i = 0; i < 40; i++) {
      grow(MIB);
      nanos += Headroom.MIN_AGE_NANOS;
    }
    assertThat(measurements).isEqualTo(1);

    processGrowsBy(60 * MIB);
    for (int i = 0; i < 10; i++) {
      assertRefused(MIB);
    }
    assertThat(measurements).isEqualTo(2);

    processGrowsBy(-60 * MIB);
    nanos += Headroom.MIN_AGE_NANOS - Headroom.MAX_AGE_NANOS;
    grow(MIB);
  }

  @Test
  void aLargeStepIsMeasuredAfresh() throws IOException {
    open(Way.RANGE);
    assertThat(driver.freeBytes()).isEqualTo(100 * MIB);
    processGrowsBy(50 * MIB);
    nanos += Headroom.MIN_AGE_NANOS - Headroom.MAX_AGE_NANOS;
    assertRefused(60 * MIB);
  }

  @Test
  void splitsTheResidentMemoryAndLeavesOutUntouchedPages() throws IOException {
    open(Way.CHUNK);
    grow(60 * MIB).asSlice(0, 20 * MIB).fill((byte) 1);
    write("proc/self/status", "VmRSS:\t%d kB\nRssFile:\t%d kB".formatted(558 * KIB, 30 * KIB));

    assertThat(driver.processMemory())
        .isEqualTo(
            new ProcessMemory(558 * MIB, LIMIT, true, 20 * MIB, 538 * MIB, 400 * MIB, 30 * MIB));
    write("proc/self/status", "");
    assertThat(driver.processMemory()).isNull();
  }

  private void open(Way way) {
    assumeTrue(way == Way.PORTABLE_CHUNK || Platform.usesLibc(), "needs Linux");
    this.way = way;
    Capacity capacity = Capacity.of(root);
    Headroom headroom =
        new Headroom(
            capacity,
            () -> {
              measurements++;
              return heap;
            },
            () -> nanos);
    driver = new HostDriver(capacity, headroom, way != Way.PORTABLE_CHUNK);
  }

  private MemorySegment grow(long bytes) throws IOException {
    Chunk chunk =
        switch (way) {
          case RANGE -> driver.reserve(GIB);
          case GROWING_BUFFER -> driver.reserveForCaller(GIB);
          case CHUNK, PORTABLE_CHUNK -> driver.allocate(bytes);
        };
    chunks.add(chunk);
    if (chunk instanceof SparseChunk range) {
      range.commit(0, bytes);
    } else if (way == Way.PORTABLE_CHUNK) {
      processGrowsBy(bytes);
    } else {
      Libc.madvise(chunk.segment(), Libc.MADV_NOHUGEPAGE); // It is not aligned to a huge page.
    }
    return chunk.segment().asSlice(0, bytes);
  }

  private void assertRefused(long bytes) {
    assertThatExceptionOfType(OutOfPoolMemoryException.class).isThrownBy(() -> grow(bytes));
  }

  /** Also lets the last measurement go stale. */
  private void processGrowsBy(long bytes) throws IOException {
    processBytes += bytes;
    write(
        "proc/self/status", "VmRSS:\t 9999999 kB\nRssAnon:\t%8d kB".formatted(processBytes / KIB));
    write("cgroup/memory.stat", "inactive_file " + (LIMIT - processBytes));
    nanos += Headroom.MAX_AGE_NANOS;
  }

  private void machineHas(long bytes) throws IOException {
    write(
        "proc/meminfo",
        "MemTotal:  67108864 kB\nMemFree:  1 kB\nMemAvailable:  %d kB".formatted(bytes / KIB));
  }

  private void write(String name, Object content) throws IOException {
    Path file = root.resolve(name);
    Files.createDirectories(file.getParent());
    Files.writeString(file, content + "\n");
  }
}
