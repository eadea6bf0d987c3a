package dev.sluice.benchmarks.kernels;

import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.WorkQueue;
import dev.sluice.testkit.QueueConformance;
import org.jocl.CL;
import org.jocl.Pointer;
import org.jocl.Sizeof;
import org.jocl.cl_command_queue;
import org.jocl.cl_context;
import org.jocl.cl_kernel;
import org.jocl.cl_mem;
import org.jocl.cl_program;

/** A kernel that copies. It lasts until the JVM ends. Thread-safe. */
public final class OpenClKernel implements QueueConformance.Kernel {
  private static final String SOURCE =
      """
      kernel void copy(global const uint4 *in, ulong from, global uint4 *out, ulong to, ulong n) {
        for (ulong i = get_global_id(0); i < n; i += get_global_size(0)) out[to + i] = in[from + i];
      }
      """;

  private static final int UNIT_BYTES = 16;

  /** So few that a copy is apt to be unfinished when the next call comes. */
  private static final int ITEMS = 64;

  private final cl_kernel kernel;

  public OpenClKernel(Device device) {
    int[] status = {0};
    cl_program program =
        CL.clCreateProgramWithSource(
            device.handle(cl_context.class), 1, new String[] {SOURCE}, null, status);
    check(status[0]);
    check(CL.clBuildProgram(program, 0, null, null, null, null));
    kernel = CL.clCreateKernel(program, "copy", status);
    check(status[0]);
    check(CL.clReleaseProgram(program));
  }

  @Override
  public synchronized void copy(WorkQueue queue, Lease from, Lease to) {
    setLease(0, from);
    setLease(2, to);
    setUnits(4, from.size());
    cl_command_queue commands = queue.handle(cl_command_queue.class);
    long[] items = {ITEMS};
    check(CL.clEnqueueNDRangeKernel(commands, kernel, 1, null, items, null, 0, null, null));
  }

  private void setLease(int argument, Lease lease) {
    Pointer memory = Pointer.to(lease.handle(cl_mem.class));
    check(CL.clSetKernelArg(kernel, argument, Sizeof.cl_mem, memory));
    setUnits(argument + 1, lease.offset());
  }

  private void setUnits(int argument, long bytes) {
    Pointer units = Pointer.to(new long[] {bytes / UNIT_BYTES});
    check(CL.clSetKernelArg(kernel, argument, Sizeof.cl_ulong, units));
  }

  private static void check(int status) {
    if (status != CL.CL_SUCCESS) {
      throw new IllegalStateException(CL.stringFor_errorCode(status));
    }
  }
}
