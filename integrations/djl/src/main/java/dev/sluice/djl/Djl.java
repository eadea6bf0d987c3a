package dev.sluice.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.engine.PtNDManager;
import ai.djl.pytorch.jni.JniUtils;
import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.dlpack.Layout;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;

/**
 * Buffers as arrays of DJL's PyTorch engine, and arrays as buffers. Thread-safe, but as anywhere in
 * DJL, an array must not be closed while another thread uses it.
 *
 * <p>An array belongs to its manager, and a buffer to the caller. Memory that they share lives
 * until the last buffer, array or view on it is closed, in any order and under any manager.
 *
 * <p>With a build of PyTorch that lacks the functions for sharing, as on Windows, the result is a
 * copy, and a warning is logged once. An array then lies in PyTorch's memory, and not in the pool.
 *
 * <p>Another engine's manager or array, a type that the engine lacks, and a shape that is negative,
 * overflows or does not match the data are each an {@link IllegalArgumentException}. A closed
 * manager, array or buffer is an {@link IllegalStateException}.
 */
public final class Djl {
  private static final int STRIDED_LAYOUT = 0;

  /** The most that a Java array holds. */
  private static final long MAX_COPY_BYTES = Integer.MAX_VALUE - 8;

  private Djl() {}

  /**
   * Returns an array of a buffer's bytes, which are row-major and in native byte order. The caller
   * still owns the buffer, and may close it at once.
   *
   * <p>The array shares a writable buffer of the host or the disk pool, if its address is a
   * multiple of the element's size. Any other buffer is copied into the host pool, in one transfer.
   * A manager on a GPU gets an upload of those bytes.
   */
  public static NDArray toArray(NDManager manager, Buffer buffer, Shape shape, DataType type) {
    return toArray(
        manager, buffer, ByteOrder.nativeOrder(), shape.getShape(), ElementType.of(type));
  }

  static NDArray toArray(
      NDManager manager, Buffer buffer, ByteOrder order, long[] shape, ElementType type) {
    PtNDManager owner = checked(manager);
    type.requireSize(shape, buffer.size());
    if (buffer.size() == 0) {
      buffer.readArray(0, new byte[0]); // Throws if it is closed.
      return owner.create(new Shape(shape), type.djl);
    }
    boolean isSwapped = order != ByteOrder.nativeOrder() && type.bytes() > 1;
    if (!isSwapped && canShare(buffer, type)) {
      return share(owner, buffer, shape, type);
    }
    try (Buffer copy = buffer.copyToNew(Pool.HOST.device(0))) {
      if (isSwapped) {
        try (Lease lease = copy.lease()) {
          type.copy(lease.segment(), order, lease.segment());
        }
      }
      return share(owner, copy, shape, type);
    }
  }

  /**
   * Returns an array in the host pool with unspecified contents, as {@link NDManager#create(Shape,
   * DataType)} does in PyTorch's memory.
   *
   * @throws OutOfPoolMemoryException if the pool refuses
   */
  public static NDArray allocate(NDManager manager, Shape shape, DataType type) {
    checked(manager);
    try (Buffer buffer = Pool.HOST.allocate(ElementType.of(type).bytesOf(shape.getShape()))) {
      return toArray(manager, buffer, shape, type);
    }
  }

  /**
   * Copies what remains of a Java buffer into an array in the host pool, as {@link
   * NDManager#create(java.nio.Buffer, Shape, DataType)} does into a new direct buffer. The position
   * does not move. Elements are read in the buffer's {@code order()}, which for a new {@code
   * ByteBuffer} is big-endian.
   *
   * @param data a {@code ByteBuffer}, or a buffer of the type; a {@code ShortBuffer} for FLOAT16
   * @throws OutOfPoolMemoryException if the pool refuses
   */
  public static NDArray create(
      NDManager manager, java.nio.Buffer data, Shape shape, DataType type) {
    checked(manager);
    ElementType element = ElementType.of(type);
    ByteOrder order = orderOf(data, element);
    MemorySegment from = MemorySegment.ofBuffer(data);
    element.requireSize(shape.getShape(), from.byteSize());
    try (Buffer buffer = Pool.HOST.allocate(from.byteSize())) {
      try (Lease lease = buffer.lease()) {
        element.copy(from, order, lease.segment());
      }
      return toArray(manager, buffer, shape, type);
    }
  }

  /**
   * Returns an array's elements in row-major order, as a buffer of the host pool that the caller
   * must close and that may outlive the array.
   *
   * <p>The buffer shares a dense, contiguous array on the CPU. Of any other, PyTorch first makes
   * such a copy. It is {@linkplain Buffer#wrap wrapped} memory, and counts as that.
   */
  public static Buffer toBuffer(NDArray array) {
    if (!(array instanceof PtNDArray tensor)) {
      throw otherEngine("array", array.getManager());
    }
    ElementType type = ElementType.of(tensor.getDataType());
    long bytes = type.bytesOf(tensor.getShape().getShape());
    Libtorch torch = Libtorch.find();
    if (torch == null) {
      return copyOut(tensor, bytes);
    }
    // The array's own manager may be capped, and would keep the steps below.
    try (NDManager scratch = NDManager.newBaseManager(ai.djl.Device.cpu(), "PyTorch")) {
      PtNDArray same = new PtNDArray(checked(scratch), torch.retain(tensor.getHandle()));
      if (bytes == 0) {
        return Pool.HOST.allocate(0);
      }
      long handle = torch.retain(contiguous(same).getHandle());
      try {
        MemorySegment memory = MemorySegment.ofAddress(torch.address(handle)).reinterpret(bytes);
        return Buffer.wrap(memory, () -> JniUtils.deleteNDArray(handle));
      } catch (RuntimeException | Error e) {
        JniUtils.deleteNDArray(handle);
        throw e;
      }
    }
  }

  /**
   * Copies an array's elements, in row-major order, into a new buffer of any pool, which the caller
   * must close.
   *
   * @throws OutOfPoolMemoryException if the device refuses
   */
  public static Buffer copyToNew(NDArray array, Device device) {
    try (Buffer shared = toBuffer(array)) {
      return shared.copyToNew(device);
    }
  }

  /**
   * Makes a manager of any engine the owner of a scope, and returns the scope. Closing the manager,
   * or a parent of it, closes the scope. If this throws, the caller still owns it.
   */
  public static Scope attach(NDManager manager, Scope scope) {
    manager.attachInternal(NDManager.nextUid(), scope);
    requireOpen(manager); // DJL misses what is attached while it closes.
    return scope;
  }

  private static boolean canShare(Buffer buffer, ElementType type) {
    Pool pool = buffer.device().pool();
    if ((pool != Pool.HOST && pool != Pool.DISK) || buffer.isReadOnly()) {
      return false;
    }
    // Throws where PyTorch would fault: a file has shrunk, or a reservation is not yet committed.
    buffer.readArray(buffer.size() - 1, new byte[1]);
    try (Lease lease = buffer.lease()) {
      return lease.segment().address() % type.bytes() == 0;
    }
  }

  private static NDArray share(PtNDManager manager, Buffer buffer, long[] shape, ElementType type) {
    Libtorch torch = Libtorch.find();
    PtNDArray array =
        torch != null && torch.canShare()
            ? adopt(manager, torch.share(buffer, Layout.of(type.dlpack, shape)))
            : copyIn(manager, buffer, shape, type);
    if (!manager.isOpen()) {
      array.close(); // DJL misses what is attached while it closes.
      throw closed();
    }
    if (manager.getDevice().equals(ai.djl.Device.cpu())) {
      return array;
    }
    try (array) {
      return array.toDevice(manager.getDevice(), true);
    }
  }

  private static PtNDArray adopt(PtNDManager manager, long handle) {
    try {
      return new PtNDArray(manager, handle);
    } catch (IllegalStateException closedOrCapped) {
      JniUtils.deleteNDArray(handle);
      throw closedOrCapped;
    }
  }

  /** Clones an alias that does not outlive the lease. */
  private static PtNDArray copyIn(
      PtNDManager manager, Buffer buffer, long[] shape, ElementType type) {
    ai.djl.Device cpu = ai.djl.Device.cpu();
    try (Lease lease = buffer.lease();
        NDManager scratch = NDManager.newBaseManager(cpu, "PyTorch")) {
      // The JNI takes only the address, so the array may be larger than any ByteBuffer.
      ByteBuffer start = lease.segment().asSlice(0, 1).asByteBuffer();
      PtNDArray copy =
          JniUtils.clone(
              JniUtils.createNdFromByteBuffer(
                  checked(scratch), start, new Shape(shape), type.djl, SparseFormat.DENSE, cpu));
      try {
        copy.attach(manager);
        return copy;
      } catch (IllegalStateException closedOrCapped) {
        copy.close();
        throw closedOrCapped;
      }
    }
  }

  private static Buffer copyOut(PtNDArray array, long bytes) {
    array.getHandle(); // Throws if it is closed.
    if (bytes > MAX_COPY_BYTES) {
      throw new UnsupportedOperationException(
          "this build of PyTorch cannot share an array, and DJL copies at most 2 GiB, not %d bytes; split the array"
              .formatted(bytes));
    }
    if (bytes == 0) {
      return Pool.HOST.allocate(0);
    }
    MemorySegment elements = MemorySegment.ofBuffer(array.toByteBuffer());
    Buffer buffer = Pool.HOST.allocate(bytes);
    try (Lease lease = buffer.lease()) {
      lease.segment().copyFrom(elements);
      return buffer;
    } catch (RuntimeException | Error e) {
      buffer.close();
      throw e;
    }
  }

  /**
   * Returns a tensor of its own on contiguous elements. {@link NDArray#set(java.nio.Buffer)} takes
   * the storage away from the original.
   */
  private static PtNDArray contiguous(PtNDArray array) {
    PtNDArray dense = (PtNDArray) array.stopGradient();
    if (JniUtils.getLayout(dense) != STRIDED_LAYOUT) {
      dense = JniUtils.toDense(dense);
    }
    PtNDArray flat = dense.toDevice(ai.djl.Device.cpu(), false).flatten();
    boolean hasGaps = flat.size() > 1 && Libtorch.get().firstStride(flat.getHandle()) != 1;
    return hasGaps ? JniUtils.clone(flat) : flat;
  }

  private static ByteOrder orderOf(java.nio.Buffer data, ElementType type) {
    return switch (data) {
      case ByteBuffer bytes -> bytes.order();
      case ShortBuffer halves when type == ElementType.F16 -> halves.order();
      case FloatBuffer floats when type == ElementType.F32 -> floats.order();
      case DoubleBuffer doubles when type == ElementType.F64 -> doubles.order();
      case IntBuffer ints when type == ElementType.I32 -> ints.order();
      case LongBuffer longs when type == ElementType.I64 -> longs.order();
      default ->
          throw new IllegalArgumentException(
              "a %s cannot hold %s".formatted(data.getClass().getSimpleName(), type.djl));
    };
  }

  static PtNDManager checked(NDManager manager) {
    if (!(manager instanceof PtNDManager pytorch)) {
      throw otherEngine("manager", manager);
    }
    requireOpen(manager);
    return pytorch;
  }

  private static void requireOpen(NDManager manager) {
    if (!manager.isOpen()) {
      throw closed();
    }
  }

  private static IllegalStateException closed() {
    return new IllegalStateException("the NDManager is closed");
  }

  private static IllegalArgumentException otherEngine(String what, NDManager manager) {
    return new IllegalArgumentException(
        "the %s is not of DJL's PyTorch engine, but of %s"
            .formatted(what, manager.getClass().getSimpleName()));
  }
}
