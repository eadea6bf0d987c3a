package dev.sluice.core;

import static dev.sluice.core.Contents.assertHolds;
import static dev.sluice.core.Contents.random;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.SleepResult;
import dev.sluice.Sluice;
import dev.sluice.internal.Platform;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Sleep on the host, where a file takes the place of the pages. */
class SleepTest {
  private static final Device HOST = Pool.HOST.device(0);
  private static final Device DISK = Pool.DISK.device(0);

  private final Scope scope = Scope.open("model");

  @BeforeEach
  void needsLinux() {
    assumeTrue(Platform.usesLibc(), "the portable path spills");
    HOST.trim();
  }

  @AfterEach
  void nothingIsLeft() {
    scope.close();
    DISK.setLimit(Long.MAX_VALUE);
    assertThat(HOST.stats().sleepStats().sleepingBytes()).isZero();
    Books.assertEmpty(HOST);
    Books.assertEmpty(DISK);
  }

  private Buffer holding(Scope owner, byte[] bytes) {
    Buffer buffer = owner.allocate(HOST, bytes.length);
    buffer.writeArray(0, bytes);
    return buffer;
  }

  /** A sandbox may forbid userfaultfd, and leased memory then stays. */
  private SleepResult sleepLeased() {
    SleepResult result = scope.sleep();
    assumeTrue(!result.reasons().toString().contains("write barrier"), result::toString);
    return result;
  }

  private static long kibibytes(String file, String field) throws IOException {
    return Files.readAllLines(Path.of("/proc/self", file)).stream()
        .filter(line -> line.startsWith(field + ":"))
        .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")))
        .sum();
  }

  @Test
  void theMemoryGoesBackAndALeaseStillReadsAndWrites() throws IOException {
    byte[] bytes = random(1, 32 * MIB);
    Buffer weights = holding(scope, bytes);
    try (Lease lease = weights.lease()) {
      long resident = kibibytes("status", "VmRSS");
      assertThat(sleepLeased()).isEqualTo(new SleepResult(32 * MIB, 0, 0, List.of()));
      assertThat(resident - kibibytes("status", "VmRSS")).isGreaterThan(20 * KIB);
      assertThat(HOST.stats().reservedBytes()).isLessThanOrEqualTo(2 * MIB);
      assertThat(HOST.holders()).isEmpty();

      assertThat(lease.segment().mismatch(MemorySegment.ofArray(bytes))).isEqualTo(-1);
      lease.segment().set(JAVA_BYTE, 12_345, ++bytes[12_345]);
      assertThat(scope.isAsleep()).isTrue();
      scope.wake();
      assertThat(HOST.stats().reservedBytes()).isGreaterThanOrEqualTo(32 * MIB);
      lease.segment().set(JAVA_BYTE, 20 * MIB, ++bytes[(int) (20 * MIB)]);
      scope.sleep();
      scope.wake();
    }
    assertHolds(weights, bytes);
    assertThat(scope.sleepStats())
        .extracting("sleepingBytes", "sleeps", "wakes", "writtenBytes")
        .containsExactly(0L, 2L, 2L, 32 * MIB);
    assertThat(Sluice.summary()).contains("asleep", "wakes");
  }

  @Test
  void noWriteIsLostWhilePagesMoveAndTheCollectorRuns() throws Exception {
    for (int round = 0; round < 20; round++) {
      try (Buffer counters = scope.allocateZeroed(HOST, 4 * MIB);
          Lease lease = counters.lease()) {
        MemorySegment raw = MemorySegment.ofAddress(lease.address()).reinterpret(4 * MIB);
        AtomicBoolean isOver = new AtomicBoolean();
        FutureTask<Long> writer =
            new FutureTask<>(
                () -> {
                  long sweeps = 0;
                  for (; !isOver.get(); sweeps++) {
                    for (long at = 0; at < raw.byteSize(); at += 64 * KIB) {
                      raw.set(JAVA_LONG, at, raw.get(JAVA_LONG, at) + 1);
                    }
                  }
                  return sweeps;
                });
        Thread.ofPlatform().daemon().start(writer);
        Thread collector =
            Thread.ofPlatform().daemon().start(round % 4 == 0 ? System::gc : () -> {});
        try {
          Await.until(() -> raw.get(JAVA_LONG, 0) > 0);
          assertThat(sleepLeased().sleptBytes()).isEqualTo(4 * MIB);
          scope.wake();
          scope.sleep();
        } finally {
          isOver.set(true);
          writer.get();
          collector.join();
        }
        for (long at = 0; at < raw.byteSize(); at += 64 * KIB) {
          assertThat(raw.get(JAVA_LONG, at))
              .as("round %d at %d", round, at)
              .isEqualTo(writer.get());
        }
      }
    }
  }

  /** They lie in several mappings, which older kernels cannot protect with one call. */
  @Test
  void leasedPagesThatWereRecycledSleepToo() {
    byte[] bytes = random(1, 40 * MIB);
    Buffer earlier = holding(scope, random(2, 32 * MIB));
    try (Buffer _ = HOST.allocate(2 * MIB)) {
      earlier.close();
      try (Lease lease = holding(scope, bytes).lease()) {
        assertThat(HOST.stats().reservedBytes()).as("after the trade").isLessThan(50 * MIB);
        assertThat(sleepLeased()).isEqualTo(new SleepResult(40 * MIB, 0, 0, List.of()));
        assertThat(lease.segment().mismatch(MemorySegment.ofArray(bytes))).isEqualTo(-1);
      }
    }
  }

  @Test
  void aBlockWithManyLeasesIsNotTakenForABusyOne() {
    Buffer weights = scope.allocate(HOST, MIB);
    List<Lease> leases = Stream.generate(weights::lease).limit(40).toList();
    try {
      leases.subList(0, 10).forEach(Lease::close);
      assertThat(sleepLeased().sleptBytes()).isEqualTo(MIB);
    } finally {
      leases.forEach(Lease::close);
    }
    scope.wake();
    assertThat(scope.evict()).isEqualTo(MIB);
    assertThat(weights.isSpilled()).isTrue();
  }

  @Test
  void aFullDiskChangesNothing() {
    byte[] bytes = random(2, 6 * MIB);
    Buffer first = holding(scope, bytes);
    try (Buffer _ = HOST.allocate(MIB)) {
      Buffer second = holding(scope, bytes);
      DISK.setLimit(8 * MIB);
      assertThatThrownBy(scope::sleep)
          .isInstanceOf(OutOfPoolMemoryException.class)
          .hasMessageContaining("disk:0");
      assertThat(scope.isAsleep()).isFalse();
      assertThat(DISK.stats().liveBytes()).isZero();
      assertHolds(first, bytes);
      assertHolds(second, bytes);
    }
  }

  @Test
  void whatStaysIsNamed() {
    try (Scope other = Scope.open("other")) {
      other.take(scope.allocate(HOST, MIB).retain());
      SleepResult result = scope.sleep();
      assertThat(result.stayedBytes()).isEqualTo(MIB);
      assertThat(result.reasons()).containsExactly("another scope owns a block too");
    }
  }

  @Test
  void enteringWakesTheParentsButNoChildThatSleepsByItself() {
    Scope first = scope.child("first").allowSleeping();
    Scope second = scope.child("second").allowSleeping();
    Stream.of(scope, first, second).forEach(each -> each.allocate(HOST, MIB));
    assertThat(scope.sleep().sleptBytes()).isEqualTo(3 * MIB);
    first.enter().close();
    assertThat(Stream.of(scope, first, second).map(Scope::isAsleep))
        .containsExactly(false, false, true);
    assertThat(scope.sleepStats().sleepingBytes()).isEqualTo(MIB);
    scope.wake();
    assertThat(second.isAsleep()).isFalse();
    first.close();
    assertThatIllegalStateException().isThrownBy(first::sleep);
    assertThatIllegalStateException().isThrownBy(first::wake);
    assertThatIllegalStateException().isThrownBy(first::allowSleeping);
  }

  @Test
  void aLeaseOutlivesItsSleepingScope() {
    byte[] bytes = random(3, MIB);
    try (Lease lease = holding(scope, bytes).lease()) {
      sleepLeased();
      scope.close();
      assertThat(lease.segment().toArray(JAVA_BYTE)).isEqualTo(bytes);
    }
  }

  @Test
  void theOtherAllocationsBelongToTheScope() {
    try (Lease aligned = scope.allocate(HOST, 100, MIB).lease()) {
      assertThat(aligned.address() % MIB).isZero();
    }
    assertHolds(scope.allocateZeroed(HOST, 1000), new byte[1000]);
    Buffer cache = scope.reserve(HOST, 64 * MIB);
    cache.commit(0, 10_000);
    assertThat(scope.liveBytes()).isEqualTo(11_100);
    scope.setLimit(12_000);
    assertThatThrownBy(() -> cache.commit(10_000, 1000)).hasMessageContaining("scope 'model'");
    assertThatThrownBy(() -> scope.allocateZeroed(HOST, 1000))
        .hasMessageContaining("scope 'model'");
    assertThatThrownBy(() -> scope.allocate(HOST, 1, 3)).hasMessageContaining("power of two");
  }

  @Test
  void interleavedScopesKeepTheirBytesAndLeaveNoMappings() throws IOException {
    SplittableRandom random = new SplittableRandom(4);
    List<Scope> scopes = List.of(scope.child("a"), scope.child("b"), scope.child("c"));
    List<Buffer> open = new ArrayList<>();
    Map<Buffer, byte[]> contents = new HashMap<>();
    Buffer keepsTheRange = HOST.allocate(MIB);
    long mappings = Files.readAllLines(Path.of("/proc/self/maps")).size();
    for (int step = 0; step < 4000; step++) {
      Scope some = scopes.get(random.nextInt(random.nextInt(scopes.size()) + 1));
      switch (open.size() < 20 ? 0 : random.nextInt(12)) {
        case 0, 1, 2, 3 -> {
          byte[] bytes = random(step, 1 + random.nextLong(64L << random.nextInt(13)));
          open.add(holding(some, bytes));
          contents.put(open.getLast(), bytes);
        }
        case 4, 5, 6, 7 -> {
          try (Buffer buffer = open.remove(random.nextInt(open.size()))) {
            assertHolds(buffer, contents.remove(buffer));
          }
        }
        case 8 -> some.sleep();
        case 9 -> some.wake();
        case 10 -> some.take(open.get(random.nextInt(open.size())));
        default -> HOST.compact();
      }
      assertThat(HOST.stats().liveBytes() + HOST.stats().sleepStats().sleepingBytes())
          .isEqualTo(MIB + scope.liveBytes());
    }
    assertThat(scope.sleepStats().writtenBytes()).isGreaterThan(10 * MIB);
    contents.forEach(Contents::assertHolds);
    scope.close();
    HOST.trim();
    assertThat(HOST.stats().reservedBytes()).isLessThan(MIB + 16 * KIB);
    assertThat(Files.readAllLines(Path.of("/proc/self/maps")).size() - mappings).isLessThan(40);
    keepsTheRange.close();
  }

  @Test
  void holesBetweenSleepingBlocksLeaveNoMappingsWhenOthersAllocate() throws IOException {
    try (Scope other = Scope.open("other")) {
      long mappings = Files.readAllLines(Path.of("/proc/self/maps")).size();
      List<Buffer> buffers =
          Stream.generate(() -> scope.allocateZeroed(HOST, 20 * KIB)).limit(1000).toList();
      scope.sleep();
      scope.wake();
      for (int i = 0; i < buffers.size(); i += 2) {
        buffers.get(i).close();
      }
      HOST.trim();
      assertThat(HOST.stats().reservedBytes()).isLessThan(11 * MIB);
      for (int i = 0; i < buffers.size(); i++) {
        if (i == buffers.size() / 2) {
          scope.close();
        }
        other.allocateZeroed(HOST, 20 * KIB);
      }
      assertThat(Files.readAllLines(Path.of("/proc/self/maps")).size() - mappings).isLessThan(40);
    }
  }

  @Test
  void aDecommitBringsNothingBack() {
    byte[] bytes = random(1, MIB);
    for (Runnable leave : List.<Runnable>of(scope::evict, scope::sleep)) {
      try (Buffer cache = scope.reserve(HOST, 64 * MIB)) {
        cache.commit(0, 8 * MIB);
        cache.writeArray(0, bytes);
        leave.run();
        cache.decommit(MIB, 6 * MIB);
        var stats = HOST.stats();
        assertThat(stats.reservedBytes()).isZero();
        assertThat(stats.spilledBytes() + stats.sleepStats().sleepingBytes()).isEqualTo(2 * MIB);
        cache.commit(MIB, MIB);
        assertThat(HOST.stats().liveBytes()).isEqualTo(3 * MIB);
        try (Buffer head = cache.slice(0, MIB)) {
          assertHolds(head, bytes);
        }
      }
    }
  }

  @Test
  void aBlockThatIsTakenFromASleeperCountsAgain() {
    try (Scope other = Scope.open("other")) {
      Buffer buffer = other.allocate(HOST, 4 * MIB);
      other.sleep();
      scope.take(buffer);
    }
    assertThat(HOST.stats().liveBytes()).isEqualTo(4 * MIB);
  }
}
