package dev.sluice.opencl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import dev.sluice.AdoptedDevice;
import dev.sluice.Buffer;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.WorkQueue;
import dev.sluice.testkit.ConformanceTests;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.jocl.CL;
import org.jocl.Pointer;
import org.jocl.cl_command_queue;
import org.jocl.cl_context;
import org.jocl.cl_device_id;
import org.jocl.cl_image_format;
import org.jocl.cl_mem;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Sluice inside a framework's context, which spans both of PoCL's devices. */
class AdoptionTest {
  private final byte[] data = Contents.random(4096);
  private cl_device_id[] devices;
  private cl_context context;
  private AdoptedDevice adopted;

  @BeforeEach
  void adopt() {
    devices =
        Pocl.drivers().stream()
            .map(d -> Pocl.handle(d, cl_device_id.class))
            .toArray(cl_device_id[]::new);
    context = CL.clCreateContext(null, 2, devices, null, null, null);
    adopted = Pool.OPENCL.adopt(devices[1], context);
  }

  /** Each of PoCL's queues and buffers holds a reference to its context. */
  @AfterEach
  void closingLeavesNothingInTheContext() throws InterruptedException {
    if (adopted != null) {
      adopted.close();
      // The driver's own threads let go of a command just after they have reported its end.
      for (int i = 0; i < 1000 && contextReferences() > 1; i++) {
        Thread.sleep(10);
      }
      assertThat(contextReferences()).isOne();
      CL.clReleaseContext(context);
    }
  }

  @TestFactory
  Stream<DynamicTest> conforms() {
    return ConformanceTests.of(List.of(Pool.HOST.device(0), adopted))
        .filter(test -> test.getDisplayName().contains(adopted.id()))
        .filter(test -> !test.getDisplayName().contains("/"));
  }

  @Test
  void runsAKernelOnTheCallersQueueAndMemoryAndLeavesThemAlive() {
    assertThat(adopted.handle(cl_context.class)).isEqualTo(context);
    assertThat(adopted.handle(cl_device_id.class)).isEqualTo(devices[1]);
    cl_command_queue own = queue(context, devices[1], 0);
    cl_mem mem = CL.clCreateBuffer(context, CL.CL_MEM_READ_ONLY, 3L * data.length, null, null);
    List<String> released = new ArrayList<>();
    try (CopyKernel kernel = new CopyKernel(adopted);
        WorkQueue queue = adopted.adoptQueue(own);
        Buffer input = adopted.wrap(mem, data.length, data.length, () -> released.add("input"));
        Buffer output = adopted.memory(MemoryKind.SHARED).allocate(data.length)) {
      assertThat(queue.handle(cl_command_queue.class)).isEqualTo(own);
      input.writeArray(0, data);
      kernel.launch(queue, input, output);
      assertThat(Contents.of(output)).isEqualTo(data);
    }
    adopted.close();

    assertThat(released).containsExactly("input");
    ByteBuffer found = ByteBuffer.allocateDirect(data.length);
    assertThat(
            CL.clEnqueueReadBuffer(
                own, mem, true, data.length, data.length, Pointer.to(found), 0, null, null))
        .isZero();
    assertThat(found).isEqualTo(ByteBuffer.wrap(data));
    CL.clReleaseMemObject(mem);
    CL.clReleaseCommandQueue(own);
  }

  @Test
  void keepsAQueueAndABufferThatTheCallerHasReleased() {
    cl_command_queue own = queue(context, devices[1], 0);
    cl_mem mem = CL.clCreateBuffer(context, CL.CL_MEM_READ_WRITE, data.length, null, null);
    try (WorkQueue queue = adopted.adoptQueue(own);
        Buffer buffer = adopted.wrap(mem, 0, data.length, () -> {})) {
      assertThat(Jocl.info(own, CL.CL_QUEUE_REFERENCE_COUNT).getInt(0)).isEqualTo(2);
      assertThat(Jocl.info(mem, CL.CL_MEM_REFERENCE_COUNT).getInt(0)).isEqualTo(2);
      CL.clReleaseCommandQueue(own);
      CL.clReleaseMemObject(mem);
      queue.fence().await();
      buffer.writeArray(0, data);
      assertThat(Contents.of(buffer)).isEqualTo(data);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 4})
  void fillsWrappedMemoryThatStartsAnywhere(int offset) {
    cl_mem mem = CL.clCreateBuffer(context, CL.CL_MEM_READ_WRITE, data.length, null, null);
    try (Buffer whole = adopted.wrap(mem, 0, data.length, () -> {});
        Buffer part = adopted.wrap(mem, offset, 1001, () -> {})) {
      whole.writeArray(0, data);
      part.fill((byte) 7);
      Arrays.fill(data, offset, offset + 1001, (byte) 7);
      assertThat(Contents.of(whole)).isEqualTo(data);
    } finally {
      CL.clReleaseMemObject(mem);
    }
  }

  @Test
  void refusesWhatIsNotAContextAndOneOfItsDevices() {
    String needed = "one cl_context and one cl_device_id";
    assertRefused(Pool.OPENCL::adopt, needed);
    assertRefused(() -> Pool.OPENCL.adopt(context), needed);
    assertRefused(() -> Pool.OPENCL.adopt(context, context), needed);
    assertRefused(() -> Pool.OPENCL.adopt(context, devices[0], devices[1]), needed);
    assertRefused(() -> Pool.OPENCL.adopt(new cl_context(), devices[0]), "cl_context is null");
    assertRefused(() -> Pool.OPENCL.adopt(context, new cl_device_id()), "not a device of");
    cl_context first = Pocl.newDevice().handle(cl_context.class);
    assertRefused(() -> Pool.OPENCL.adopt(first, devices[1]), "not a device of");
  }

  @Test
  void refusesQueuesThatItCannotOrder() {
    assertRefused(() -> adopted.adoptQueue(context), "needs a org.jocl.cl_command_queue");
    assertRefused(() -> adopted.adoptQueue(new cl_command_queue()), "is null");
    assertRefused(queue(context, devices[0], 0), "another device");
    assertRefused(
        queue(context, devices[1], CL.CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE), "out of order");
    assertRefused(
        queue(Pocl.newDevice().handle(cl_context.class), devices[0], 0), "another context");
  }

  @Test
  void refusesMemoryThatItCannotCopy() {
    assertRefused(() -> adopted.wrap(7L, 0, 8, () -> {}), "needs a org.jocl.cl_mem");
    assertRefused(() -> adopted.wrap(new cl_mem(), 0, 8, () -> {}), "is null");
    assertRefused(
        CL.clCreateBuffer(context, 0, 15, null, null), "15 bytes, too few for 8 at offset 8");
    for (long flag :
        List.of(CL.CL_MEM_HOST_NO_ACCESS, CL.CL_MEM_HOST_READ_ONLY, CL.CL_MEM_HOST_WRITE_ONLY)) {
      assertRefused(CL.clCreateBuffer(context, flag, 16, null, null), "read and write it");
    }
    assertRefused(
        CL.clCreateBuffer(Pocl.newDevice().handle(cl_context.class), 0, 16, null, null),
        "another context");
    assertRefused(image(), "not a buffer");
    assertThat(adopted.stats().liveBytes()).isZero();
  }

  private void assertRefused(cl_command_queue queue, String cause) {
    assertRefused(() -> adopted.adoptQueue(queue), cause);
    CL.clReleaseCommandQueue(queue);
  }

  private void assertRefused(cl_mem mem, String cause) {
    assertRefused(() -> adopted.wrap(mem, 8, 8, () -> {}), cause);
    CL.clReleaseMemObject(mem);
  }

  private static void assertRefused(Runnable call, String cause) {
    assertThatIllegalArgumentException().isThrownBy(call::run).withMessageContaining(cause);
  }

  private int contextReferences() {
    return Jocl.info(context, CL.CL_CONTEXT_REFERENCE_COUNT).getInt(0);
  }

  @SuppressWarnings("deprecation")
  private cl_mem image() {
    cl_image_format[] format = {new cl_image_format()};
    format[0].image_channel_order = CL.CL_RGBA;
    format[0].image_channel_data_type = CL.CL_FLOAT;
    return CL.clCreateImage2D(context, CL.CL_MEM_READ_WRITE, format, 8, 8, 0, null, null);
  }

  @SuppressWarnings("deprecation") // clCreateCommandQueue is what OpenCL 1.2 has.
  private static cl_command_queue queue(cl_context context, cl_device_id device, long properties) {
    return CL.clCreateCommandQueue(context, device, properties, null);
  }
}
