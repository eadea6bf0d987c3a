package dev.sluice;

import java.lang.foreign.MemorySegment;

/**
 * A promise that a buffer's bytes stay alive and in place while their address is in use, even if
 * the buffer is closed. Taking a lease waits for earlier transfers; an open lease holds no later
 * transfer back. Work launched on the address must end before the lease is closed, unless a {@link
 * WorkQueue#launch} declared it.
 *
 * <p>Any thread may use and close a lease until the first {@link #segment} binds it to a thread.
 */
public interface Lease extends AutoCloseable {
  /**
   * Returns the bytes as a segment that dies with this lease. From now on only the calling thread
   * may use the segment or close the lease; {@link SharedLease} is for segments that cross threads.
   *
   * @throws UnsupportedOperationException if the CPU cannot address this memory
   */
  MemorySegment segment();

  /**
   * Returns the address of the first byte, for native code: the CPU's, or on CUDA the device's. It
   * is valid until the lease is closed, and binds the lease to no thread. Nothing checks its use.
   *
   * @throws UnsupportedOperationException if the memory is neither CUDA's nor the CPU's to address
   */
  long address();

  /**
   * Makes the CPU's writes to the segment visible to the device, and the device's finished writes
   * visible to the CPU. Only Vulkan memory that is not coherent needs it, and only while the lease
   * stays open: taking the segment, a launch and closing all do it.
   */
  void synchronize();

  /**
   * Returns the binding's own handle: a {@code CUdeviceptr}, a {@code cl_mem}, or a {@code
   * VkBuffer} as a {@code Long}. The bytes start {@link #offset} into it. Sluice owns the handle.
   *
   * @throws IllegalArgumentException if the handle has another type
   * @throws UnsupportedOperationException if there is none: on the host or the disk, for 0 bytes,
   *     or for pinned OpenCL memory that is not SVM
   */
  <T> T handle(Class<T> type);

  /** Returns where the bytes start in the {@link #handle}; 0 for a pointer, which is exact. */
  long offset();

  /** Returns the number of bytes leased. */
  long size();

  /** Ends the lease. A second call does nothing. */
  @Override
  void close();
}
