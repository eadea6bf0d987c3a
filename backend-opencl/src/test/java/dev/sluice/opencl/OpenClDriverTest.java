package dev.sluice.opencl;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.opencl.Contents.random;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.QueueDriver;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jocl.CL;
import org.jocl.Pointer;
import org.jocl.cl_context;
import org.jocl.cl_device_id;
import org.jocl.cl_event;
import org.jocl.cl_mem;
import org.jocl.cl_platform_id;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The backend against its interface, with no core in between. */
class OpenClDriverTest {
  private final Arena arena = Arena.ofConfined();
  private final List<Chunk> chunks = new ArrayList<>();
  private QueueDriver driver;
  private QueueDriver peer;
  private CommandQueue queue;

  @BeforeEach
  void open() {
    List<QueueDriver> drivers = Pocl.drivers();
    driver = drivers.get(0);
    peer = drivers.get(1);
    queue = driver.createQueue();
  }

  @AfterEach
  void release() {
    if (queue != null) {
      CL.setExceptionsEnabled(false);
      queue.drain();
    }
    chunks.forEach(Chunk::release);
    arena.close();
  }

  @Test
  void describesACpuDevice() {
    DeviceInfo info = driver.info();
    assertThat(info.name()).isNotBlank().doesNotContain("\0");
    assertThat(info.type()).isEqualTo(Device.Type.CPU);
    assertThat(info.alignment()).isEqualTo(256);
    assertThat(info.maxAllocationBytes()).isBetween(MIB, info.totalBytes());
    assertThat(info.cpuAddressable()).isEqualTo(!Pocl.DISCRETE);
    assertThat(info.hostAccess()).isEqualTo(DeviceInfo.HostAccess.PAGEABLE);
    assertThat(driver.handles())
        .hasExactlyElementsOfTypes(cl_context.class, cl_device_id.class, cl_platform_id.class);
  }

  @Test
  void keepsEachDeviceInOneContextOfItsOwn() {
    assertThat(Pocl.handle(driver, cl_context.class))
        .isEqualTo(Pocl.handle(driver, cl_context.class))
        .isNotEqualTo(Pocl.handle(peer, cl_context.class));
    assertThat(driver.reaches(peer)).isFalse();
  }

  @Test
  void copiesOddRangesThroughEveryKindOfChunk() {
    byte[] data = random(10_001);
    Chunk pinned = keep(driver.allocatePinned(MIB));
    Chunk first = keep(driver.allocate(MIB));
    Chunk second = keep(driver.allocate(MIB));
    Chunk out = attach(new byte[data.length + 2]);

    queue.copy(attach(data), 0, first, 3, data.length);
    queue.copy(first, 3, first, 3 + data.length, data.length);
    queue.copy(first, 3 + data.length, pinned, 5, data.length);
    queue.copy(pinned, 5, first, 70_001, data.length);
    queue.copy(first, 70_001, second, 7, data.length);
    queue.copy(second, 7, out, 1, data.length);
    finish(queue);

    assertThat(bytes(pinned.segment().asSlice(5, data.length))).isEqualTo(data);
    byte[] expected = new byte[data.length + 2];
    System.arraycopy(data, 0, expected, 1, data.length);
    assertThat(bytes(out.segment())).isEqualTo(expected);
  }

  @Test
  void fillsOnlyItsRange() {
    Chunk chunk = keep(driver.allocate(1024));
    queue.fill(chunk, 0, 1024, (byte) 1);
    queue.fill(chunk, 12, 500, (byte) 0xF2);

    byte[] expected = new byte[1024];
    Arrays.fill(expected, (byte) 1);
    Arrays.fill(expected, 12, 512, (byte) 0xF2);
    assertThat(download(chunk, 1024)).isEqualTo(expected);
  }

  @Test
  void theCpuAndTheQueueSeeTheSameAlignedBytesWithNothingMapped() {
    // Several sizes, since the driver's own pointer is sometimes aligned by luck.
    for (int size = 1000; size < 3000; size += 128) {
      Chunk chunk = keep(driver.allocate(size));
      if (Pocl.DISCRETE) {
        assertThat(chunk.segment()).isNull();
        assertThat(chunk.address()).isZero();
        assertThat(chunk.handle(512).offset()).isEqualTo(512);
        continue;
      }
      assertThat(chunk.address()).isEqualTo(chunk.segment().address());
      assertThat(chunk.address() % 256).isZero();
      byte[] data = random(size);
      chunk.segment().copyFrom(MemorySegment.ofArray(data));
      assertThat(download(chunk, size)).isEqualTo(data);

      queue.copy(attach(data), 1, chunk, 0, size - 1);
      finish(queue);
      assertThat(bytes(chunk.segment())).startsWith(Arrays.copyOfRange(data, 1, size));

      int[] maps = {-1};
      cl_mem mem = (cl_mem) chunk.handle(0).value();
      CL.clGetMemObjectInfo(mem, CL.CL_MEM_MAP_COUNT, Integer.BYTES, Pointer.to(maps), null);
      assertThat(maps[0]).isZero();
    }
  }

  @Test
  void aQueueWaitsForTheFenceOfAnother() {
    byte[] data = random(4096);
    Chunk chunk = keep(driver.allocate(2L * data.length));
    Chunk out = attach(new byte[data.length]);
    CommandQueue reader = driver.createQueue();
    cl_event gate = holdBack(queue);
    queue.copy(attach(data), 0, chunk, 0, data.length);
    DeviceFence written = queue.fence();
    reader.waitFor(written);
    reader.copy(chunk, 0, out, 0, data.length);
    DeviceFence read = reader.fence();

    // A third queue is not held back, and its work gives the reader time to run too early.
    CommandQueue bystander = driver.createQueue();
    for (int i = 0; i < 100; i++) {
      bystander.fill(chunk, data.length, data.length, (byte) i);
      finish(bystander);
    }
    letThrough(gate);
    finish(read);
    finish(written);

    assertThat(bytes(out.segment())).isEqualTo(data);
  }

  @Test
  void aFenceWithNoNewCommandStillFollowsTheEarlierOnes() {
    byte[] data = random(4 << 20);
    Chunk chunk = keep(driver.allocate(data.length));
    Chunk out = attach(new byte[data.length]);
    queue.copy(attach(data), 0, chunk, 0, data.length);
    queue.copy(chunk, 0, out, 0, data.length);
    DeviceFence earlier = queue.fence();

    finish(queue);

    assertThat(out.segment().mismatch(MemorySegment.ofArray(data))).isEqualTo(-1);
    finish(earlier);
  }

  @Test
  void startsNoThreadForAPendingTransfer() {
    byte[] data = random(200);
    Chunk in = attach(data);
    Chunk out = attach(new byte[data.length]);
    Chunk chunk = keep(driver.allocate(data.length));
    List<DeviceFence> pending = new ArrayList<>();
    cl_event gate = holdBack(queue);

    long before = ManagementFactory.getThreadMXBean().getTotalStartedThreadCount();
    for (int i = 0; i < data.length; i++) {
      queue.copy(in, i, chunk, i, 1);
      queue.copy(chunk, i, out, i, 1);
      pending.add(queue.fence());
    }
    long started = ManagementFactory.getThreadMXBean().getTotalStartedThreadCount() - before;
    byte[] whilePending = bytes(out.segment());
    letThrough(gate);
    pending.forEach(OpenClDriverTest::finish);

    assertThat(whilePending).containsOnly(0);
    assertThat(started).isLessThan(5);
    assertThat(bytes(out.segment())).isEqualTo(data);
  }

  @Test
  void copiesMoreThanTwoGibibytesInOneCommand() {
    long size = 2 * GIB + 16;
    assumeTrue(driver.info().maxAllocationBytes() >= size, "too little memory for 2 GiB");
    // Pages that are never written cost nothing, so only the target takes memory.
    Chunk chunk = keep(driver.allocate(size));
    Chunk pinned = keep(driver.allocatePinned(size));
    pinned.segment().set(JAVA_LONG_UNALIGNED, size - 8, 0x1122334455667788L);

    queue.copy(pinned, 0, chunk, 0, size);
    queue.copy(chunk, size - 8, pinned, 0, 8);
    finish(queue);

    assertThat(pinned.segment().get(JAVA_LONG_UNALIGNED, 0)).isEqualTo(0x1122334455667788L);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void refusesASizePastTheLargestAllocation(boolean joclThrows) {
    CL.setExceptionsEnabled(joclThrows);
    long largest = driver.info().maxAllocationBytes();

    assertThatThrownBy(() -> driver.allocate(largest + 256))
        .isInstanceOf(OutOfPoolMemoryException.class)
        .hasMessageContaining(Pocl.DISCRETE ? "CL_INVALID_BUFFER_SIZE" : "clSVMAlloc");
    assertThatThrownBy(() -> driver.allocatePinned(2 * largest))
        .isInstanceOf(OutOfPoolMemoryException.class)
        .hasMessageContainingAll("clCreateBuffer", "CL_INVALID_BUFFER_SIZE");

    Chunk chunk = keep(driver.allocate(largest));
    queue.fill(chunk, largest - 4, 4, (byte) 9);
    queue.copy(chunk, largest - 4, chunk, 0, 4);
    assertThat(download(chunk, 4)).containsOnly(9);
  }

  @Test
  void namesARefusedCommandAndWorksOnAfterADrain() {
    Chunk chunk = keep(driver.allocate(1024));
    queue.fill(chunk, 0, 1024, (byte) 5);

    assertThatThrownBy(() -> queue.copy(chunk, 0, chunk, 1, 100))
        .isInstanceOf(DeviceException.class)
        .hasMessageContainingAll("clEnqueueCopyBuffer", "CL_MEM_COPY_OVERLAP");
    queue.drain();

    assertThat(download(chunk, 1024)).containsOnly(5);
  }

  @Test
  void aFenceNamesTheErrorOfAFailedCommandThoughALaterOneSucceeded() {
    cl_event failed = userEvent();
    cl_event succeeded = userEvent();
    CL.clSetUserEventStatus(failed, CL.CL_OUT_OF_RESOURCES);
    CL.clSetUserEventStatus(succeeded, CL.CL_COMPLETE);
    DeviceFence fence = new EventFence(failed.getNativePointer(), succeeded.getNativePointer());

    assertThatThrownBy(fence::await)
        .isInstanceOf(DeviceException.class)
        .hasMessageContaining("CL_OUT_OF_RESOURCES");
    fence.release();
  }

  @Test
  @Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
  void aQueueDoesNotHangOnAFenceThatHasAlreadyFailed() {
    cl_event failed = userEvent();
    CL.clSetUserEventStatus(failed, CL.CL_OUT_OF_RESOURCES);
    DeviceFence fence = new EventFence(failed.getNativePointer());
    CommandQueue waiter = driver.createQueue();
    Chunk chunk = keep(driver.allocate(8));
    Chunk out = keep(driver.allocatePinned(8));

    waiter.waitFor(fence);
    waiter.fill(chunk, 0, 8, (byte) 3);
    waiter.copy(chunk, 0, out, 0, 8);
    finish(waiter);

    assertThat(bytes(out.segment())).containsOnly(3);
    fence.release();
  }

  @Test
  void aReleaseOrADrainThatIsRepeatedReleasesNoEventTwice() {
    Chunk chunk = keep(driver.allocate(8));
    queue.fill(chunk, 0, 8, (byte) 1);
    DeviceFence fence = queue.fence();
    fence.await();
    queue.fill(chunk, 0, 8, (byte) 2);
    try (Interposer interposer = Pocl.interpose()) {
      List<Long> released = new ArrayList<>();
      interposer.replace(
          Interposer.Call.RELEASE_EVENT,
          (arguments, _) -> {
            released.add(arguments[0]);
            return CL.CL_SUCCESS;
          });
      for (int i = 0; i < 2; i++) {
        fence.release();
        queue.drain();
      }
      assertThat(released).hasSize(2).doesNotHaveDuplicates();
    }
  }

  private cl_event userEvent() {
    return CL.clCreateUserEvent(Pocl.handle(driver, cl_context.class), null);
  }

  private cl_event holdBack(CommandQueue held) {
    cl_event gate = userEvent();
    held.waitFor(new EventFence(gate.getNativePointer()));
    return gate;
  }

  private static void letThrough(cl_event gate) {
    CL.clSetUserEventStatus(gate, CL.CL_COMPLETE);
    CL.clReleaseEvent(gate);
  }

  private byte[] download(Chunk chunk, int size) {
    Chunk out = attach(new byte[size]);
    queue.copy(chunk, 0, out, 0, size);
    finish(queue);
    return bytes(out.segment());
  }

  /** Attaches a copy of the bytes, at an odd address. */
  private Chunk attach(byte[] contents) {
    MemorySegment memory = arena.allocate(contents.length + 1L, 8).asSlice(1);
    return keep(driver.attach(memory.copyFrom(MemorySegment.ofArray(contents))));
  }

  private Chunk keep(Chunk chunk) {
    chunks.add(chunk);
    return chunk;
  }

  private static void finish(CommandQueue queue) {
    finish(queue.fence());
  }

  private static void finish(DeviceFence fence) {
    fence.await();
    fence.release();
  }

  private static byte[] bytes(MemorySegment segment) {
    return segment.toArray(JAVA_BYTE);
  }
}
