package dev.sluice.opencl;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.testsupport.TestDrivers;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.jocl.CL;
import org.jocl.Pointer;
import org.jocl.Sizeof;
import org.jocl.cl_buffer_region;
import org.jocl.cl_command_queue;
import org.jocl.cl_context;
import org.jocl.cl_device_id;
import org.jocl.cl_kernel;
import org.jocl.cl_mem;
import org.jocl.cl_program;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A user's kernel on leased buffers, written as a user of JOCL would. */
class KernelTest {
  private static final int COUNT = 1000;
  private static final long BYTES = (long) COUNT * Integer.BYTES;

  private static final String SOURCE =
      """
      kernel void square(global const char *in, ulong inOffset, global char *out, ulong outOffset) {
        int x = ((global const int *) (in + inOffset))[get_global_id(0)];
        ((global int *) (out + outOffset))[get_global_id(0)] = x * x + 1;
      }
      """;

  /**
   * How a lease becomes a kernel's argument. One launch keeps to one way: two leases may share a
   * {@code cl_mem}, and OpenCL forbids using a buffer while a sub-buffer of it is written.
   */
  enum Passing {
    HANDLE_AND_OFFSET,
    SUB_BUFFER
  }

  @ParameterizedTest
  @EnumSource
  void aKernelReadsAndWritesLeasedBuffers(Passing passing) {
    TestDrivers.require(Pool.OPENCL);
    Pool.OPENCL.devices().forEach(device -> squareOn(device, passing));
  }

  static void squareOn(Device device, Passing passing) {
    // A multiple of every device's alignment, so each slice may start a sub-buffer.
    int margin = 4096;
    try (Buffer host = Pool.HOST.allocate(BYTES);
        Buffer inputs = device.allocate(margin + BYTES);
        Buffer input = inputs.slice(margin, BYTES);
        Buffer outputs = device.allocateZeroed(margin + BYTES + margin);
        Buffer output = outputs.slice(margin, BYTES)) {
      host.writeArray(0, IntStream.range(0, COUNT).toArray());
      host.copyToAsync(input); // The lease waits for it.
      try (Lease in = input.leaseForReading();
          Lease out = output.lease()) {
        assertThat(in.offset()).isPositive();
        assertThat(out.offset()).isPositive();
        launch(device, passing, in, out);
      }

      int[] expected = new int[(int) outputs.size() / Integer.BYTES];
      int first = margin / Integer.BYTES;
      Arrays.setAll(
          expected, i -> i < first || i >= first + COUNT ? 0 : (i - first) * (i - first) + 1);
      int[] actual = new int[expected.length];
      outputs.readArray(0, actual);
      assertThat(actual).isEqualTo(expected);
    }
  }

  @SuppressWarnings("deprecation") // clCreateCommandQueue is what OpenCL 1.2 has.
  private static void launch(Device device, Passing passing, Lease... leases) {
    CL.setExceptionsEnabled(true);
    try {
      cl_context context = device.handle(cl_context.class);
      cl_command_queue queue =
          CL.clCreateCommandQueue(context, device.handle(cl_device_id.class), 0, null);
      cl_program program =
          CL.clCreateProgramWithSource(context, 1, new String[] {SOURCE}, null, null);
      CL.clBuildProgram(program, 0, null, null, null, null);
      cl_kernel kernel = CL.clCreateKernel(program, "square", null);
      List<cl_mem> subBuffers = new ArrayList<>();
      int argument = 0;
      for (Lease lease : leases) {
        cl_mem mem = lease.handle(cl_mem.class);
        long[] offset = {lease.offset()};
        if (passing == Passing.SUB_BUFFER) {
          cl_buffer_region region = new cl_buffer_region(lease.offset(), lease.size());
          mem =
              CL.clCreateSubBuffer(
                  mem, CL.CL_MEM_READ_WRITE, CL.CL_BUFFER_CREATE_TYPE_REGION, region, null);
          subBuffers.add(mem);
          offset[0] = 0;
        }
        CL.clSetKernelArg(kernel, argument++, Sizeof.cl_mem, Pointer.to(mem));
        CL.clSetKernelArg(kernel, argument++, Sizeof.cl_ulong, Pointer.to(offset));
      }
      CL.clEnqueueNDRangeKernel(queue, kernel, 1, null, new long[] {COUNT}, null, 0, null, null);
      CL.clFinish(queue);

      CL.clReleaseKernel(kernel);
      subBuffers.forEach(CL::clReleaseMemObject);
      CL.clReleaseProgram(program);
      CL.clReleaseCommandQueue(queue);
    } finally {
      CL.setExceptionsEnabled(false);
    }
  }
}
