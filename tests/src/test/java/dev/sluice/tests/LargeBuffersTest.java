package dev.sluice.tests;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Route;
import dev.sluice.Staging;
import dev.sluice.Transfer;
import dev.sluice.internal.Sizes;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.TestDrivers;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.function.ToLongFunction;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Sizes and offsets past what an {@code int} holds, and copies far larger than the staging ring.
 */
@ExtendWith(DriverComplaints.class)
class LargeBuffersTest {
  private final Device host = Pool.HOST.device(0);

  @BeforeEach
  @AfterEach
  void giveMemoryBack() {
    Mode.current().devices().forEach(Device::trim);
  }

  @Test
  void fiveGibibytesGoToDiskAndBackByteForByte() {
    long bytes = 5 * GIB;
    assumeRoom(host, bytes + GIB);
    assumeRoom(Pool.DISK.device(0), bytes + GIB);
    try (Buffer memory = host.allocate(bytes);
        Buffer disk = Pool.DISK.allocate(bytes)) {
      writeWords(memory);
      memory.copyTo(disk);
      assertWords(disk);
      memory.fill((byte) 0);
      disk.copyTo(memory);
      assertWords(memory);
    }
  }

  @Tag("discrete")
  @Tag("portable")
  @ParameterizedTest
  @MethodSource("otherPools")
  void threeGibibytesGoThereAndBackOrAreRefused(Pool pool) {
    TestDrivers.require(pool);
    Device device = pool.device(0);
    long bytes = 3 * GIB;
    if (device.maxAllocationBytes() < bytes) {
      assertThatThrownBy(() -> device.allocate(bytes))
          .isInstanceOf(OutOfPoolMemoryException.class)
          .hasMessageContainingAll(device.id(), "3 GiB", Sizes.format(device.maxAllocationBytes()));
      return;
    }
    assumeTrue(ChildJvm.FULL_SIZE || Mode.current() != Mode.PORTABLE, "needs -DfullSize");
    assumeRoom(host, 2 * bytes + GIB); // A test driver's memory is the host's too.
    assumeRoom(device, bytes);
    long[] marks = {0, 2 * GIB - 12, 2 * GIB - 4, 2 * GIB + 4, bytes - 8};
    try (Buffer memory = host.allocate(bytes);
        Buffer there = device.allocate(bytes)) {
      for (long mark : marks) {
        memory.writeArray(mark, new long[] {word(mark)});
      }
      memory.copyTo(there);
      assertMarks(there, marks);
      for (long mark : marks) {
        memory.writeArray(mark, new long[] {0});
      }
      there.copyToAsync(memory).await();
      assertMarks(memory, marks);

      there.fill((byte) -1);
      for (long mark : marks) {
        assertThat(wordAt(there, mark)).as("a filled word at %d", mark).isEqualTo(-1);
      }
    }
  }

  @Tag("discrete")
  @ParameterizedTest
  @CsvSource({"HOST,DISK", "CUDA,OPENCL", "OPENCL,VULKAN", "VULKAN,CUDA"})
  void aStagedCopyHoldsAtMost64MebibytesOfStaging(Pool from, Pool to) {
    TestDrivers.require(from);
    TestDrivers.require(to);
    long bytes = 256 * MIB;
    try (Buffer memory = host.allocate(bytes);
        Buffer source = from.allocate(bytes);
        Buffer target = to.allocate(bytes)) {
      writeWords(memory);
      memory.copyTo(source);
      List<Device> involved = Stream.of(host, source.device(), target.device()).distinct().toList();
      long allocations = sum(involved, device -> device.stats().driverAllocations());

      Transfer transfer = source.copyToAsync(target, Staging.FORCE);
      long peak = 0;
      for (boolean done = false; !done; LockSupport.parkNanos(1_000_000)) {
        done = transfer.isDone();
        peak = Math.max(peak, sum(involved, device -> device.stats().stagingBytes()));
      }
      transfer.await();

      assertThat(transfer.route().kind()).isEqualTo(Route.Kind.STAGED);
      assertThat(peak).isBetween(1L, 64 * MIB);
      assertThat(sum(involved, device -> device.stats().driverAllocations()))
          .as("driver allocations, which a bounce buffer outside the ring would raise")
          .isEqualTo(allocations);
      memory.fill((byte) 0);
      target.copyTo(memory);
      assertWords(memory);
    }
  }

  static Stream<Pool> otherPools() {
    return switch (Mode.current()) {
      // The test of 5 GiB covers the disk, and OpenCL's own tests pass 2 GiB in this mode.
      case PLAIN -> Stream.of(Pool.CUDA, Pool.VULKAN);
      case DISCRETE -> Stream.of(Pool.OPENCL, Pool.VULKAN);
      case PORTABLE -> Stream.of(Pool.DISK);
    };
  }

  private static long sum(List<Device> devices, ToLongFunction<Device> count) {
    return devices.stream().mapToLong(count).sum();
  }

  private static void assumeRoom(Device device, long bytes) {
    assumeTrue(
        device.freeBytes() >= bytes, "needs " + Sizes.format(bytes) + " free on " + device.id());
  }

  /** Returns a word that is never zero and differs at every offset. */
  private static long word(long offset) {
    return (offset + 1) * 0x9E3779B97F4A7C15L;
  }

  private static long wordAt(Buffer buffer, long offset) {
    long[] word = {0};
    buffer.readArray(offset, word);
    return word[0];
  }

  private static void assertMarks(Buffer buffer, long[] marks) {
    for (long mark : marks) {
      assertThat(wordAt(buffer, mark))
          .as("the mark at %d on %s", mark, buffer.device().id())
          .isEqualTo(word(mark));
    }
  }

  private static void writeWords(Buffer buffer) {
    try (Lease lease = buffer.lease()) {
      MemorySegment words = lease.segment();
      for (long at = 0; at < words.byteSize(); at += Long.BYTES) {
        words.set(JAVA_LONG, at, word(at));
      }
    }
  }

  private static void assertWords(Buffer buffer) {
    try (Lease lease = buffer.leaseForReading()) {
      MemorySegment words = lease.segment();
      long at = 0;
      while (at < words.byteSize() && words.get(JAVA_LONG, at) == word(at)) {
        at += Long.BYTES;
      }
      assertThat(at).as("bytes that are right on " + buffer.device().id()).isEqualTo(buffer.size());
    }
  }
}
