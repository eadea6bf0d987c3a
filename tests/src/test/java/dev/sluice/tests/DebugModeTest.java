package dev.sluice.tests;

import static dev.sluice.tests.DeviceProgram.runOnEachPool;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.Overrun;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.Sluice;
import dev.sluice.WorkQueue;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.TestDrivers;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Path;
import java.util.List;
import java.util.logging.LogManager;
import java.util.stream.IntStream;
import org.jocl.CL;
import org.jocl.Pointer;
import org.jocl.Sizeof;
import org.jocl.cl_command_queue;
import org.jocl.cl_context;
import org.jocl.cl_kernel;
import org.jocl.cl_mem;
import org.jocl.cl_program;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DebugModeTest {
  @TempDir Path folder;

  @Test
  void overrunsAreReportedWithTheirSiteAndFreedMemoryIsPoisoned() throws Exception {
    new ChildJvm(folder).option("-Dsluice.debug=true").run(StrayWrites.class);
  }

  @Test
  @Tag("discrete")
  void aCorrectProgramGetsNoReportOnAnyPool() throws Exception {
    runOnEachPool(new ChildJvm(folder).option("-Dsluice.debug=true"), Correct.class);
  }

  @Test
  void aKernelThatOverrunsAfterItsBufferWasClosedIsReported() throws Exception {
    TestDrivers.require(Pool.OPENCL);
    new ChildJvm(folder).discrete().option("-Dsluice.debug=true").run(StrayKernel.class);
  }

  static final class StrayWrites {
    private StrayWrites() {}

    static void main() {
      LogManager.getLogManager().reset();
      MemorySegment around;
      try (Buffer buffer = allocateHere();
          Lease lease = buffer.lease()) {
        around = MemorySegment.ofAddress(lease.segment().address() - 8).reinterpret(8 + 1001 + 8);
        assertThat(lease.segment().address() % 4096).isZero();
        assertThat(lease.segment().get(ValueLayout.JAVA_FLOAT, 0)).isNaN();
        buffer.fill((byte) 0);
        assertThat(Sluice.findOverruns()).isEmpty();
        around.set(JAVA_BYTE, 8 + 1001, (byte) 0);
      }
      assertThat(around.get(ValueLayout.JAVA_FLOAT, 8)).as("freed memory").isNaN();
      assertThat(Sluice.findOverruns())
          .singleElement()
          .asString()
          .startsWith("byte 1001 of a buffer of 1001 bytes on host:0")
          .contains("allocateHere");

      try (Buffer open = allocateHere();
          Lease lease = open.lease()) {
        MemorySegment.ofAddress(lease.segment().address() - 3).reinterpret(1).fill((byte) 0);
        assertThat(Sluice.findOverruns()).extracting(Overrun::offset).containsExactly(-3L);
      }
      assertThat(Sluice.findOverruns()).as("each is reported once").isEmpty();
    }

    private static Buffer allocateHere() {
      return Pool.HOST.device(0).allocate(1001, 4096);
    }
  }

  static final class StrayKernel {
    private StrayKernel() {}

    static void main() {
      LogManager.getLogManager().reset();
      Device device = Pool.OPENCL.device(0);
      CL.setExceptionsEnabled(true);
      String source =
          "kernel void clear(global char* all, ulong at) { all[at + get_global_id(0)] = 0; }";
      cl_program program =
          CL.clCreateProgramWithSource(
              device.handle(cl_context.class), 1, new String[] {source}, null, null);
      CL.clBuildProgram(program, 0, null, null, null, null);
      cl_kernel kernel = CL.clCreateKernel(program, "clear", null);
      try (WorkQueue queue = device.createQueue();
          Buffer buffer = queue.allocate(1000);
          Launch launch = queue.launch(List.of(), List.of(buffer))) {
        Lease lease = launch.lease(buffer);
        CL.clSetKernelArg(kernel, 0, Sizeof.cl_mem, Pointer.to(lease.handle(cl_mem.class)));
        CL.clSetKernelArg(kernel, 1, Sizeof.cl_ulong, Pointer.to(new long[] {lease.offset()}));
        CL.clEnqueueNDRangeKernel(
            queue.handle(cl_command_queue.class),
            kernel,
            1,
            null,
            new long[] {1024},
            null,
            0,
            null,
            null);
        buffer.close();
      }
      assertThat(Sluice.findOverruns())
          .singleElement()
          .asString()
          .startsWith("byte 1000 of a buffer of 1000 bytes on opencl:0")
          .contains("StrayKernel.main");
    }
  }

  static final class Correct implements DeviceProgram {
    @Override
    public void run(Device device) {
      try (Scope scope = Scope.open("correct")) {
        List<Buffer> all =
            IntStream.range(0, 12)
                .mapToObj(i -> scope.take(Stamps.write(device.allocate(256L << i), i)))
                .toList();
        for (int i = 0; i < all.size(); i += 2) {
          try (Buffer odd = device.allocate(all.get(i).size())) {
            all.get(i).copyToAsync(odd);
            all.get(i).close();
          }
        }
        device.compact();
        scope.evict();
        all.get(1).prefetch().await();
        assertThat(Sluice.findOverruns()).isEmpty();
        IntStream.range(0, 6).forEach(i -> Stamps.assertHolds(all.get(2 * i + 1), 2 * i + 1));
      }
      device.trim();
      assertThat(Sluice.findOverruns()).isEmpty();
      assertThat(device.stats().reservedBytes()).isZero();
    }
  }
}
