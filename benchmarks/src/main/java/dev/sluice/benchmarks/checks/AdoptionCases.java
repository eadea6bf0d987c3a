package dev.sluice.benchmarks.checks;

import static dev.sluice.benchmarks.allocators.BareCuda.check;
import static dev.sluice.internal.Sizes.MIB;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static jcuda.driver.CUevent_flags.CU_EVENT_DISABLE_TIMING;
import static jcuda.driver.CUstream_flags.CU_STREAM_NON_BLOCKING;
import static jcuda.driver.JCudaDriver.*;

import dev.sluice.AdoptedDevice;
import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Fence;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.WorkQueue;
import dev.sluice.benchmarks.kernels.CudaKernels;
import dev.sluice.dlpack.DLPack;
import dev.sluice.dlpack.DataType;
import dev.sluice.dlpack.ImportedTensor;
import dev.sluice.dlpack.Layout;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import jcuda.driver.CUcomputemode;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import jcuda.driver.CUdevice_attribute;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUevent;
import jcuda.driver.CUstream;

/** What a framework and Sluice hand each other on CUDA. */
record AdoptionCases(Device device, Supplier<CudaKernels> kernels) {
  private static final long SIZE = MIB;

  /** Holds a stream up, so that whatever fails to wait for it comes first. */
  private static final Duration DELAY = Duration.ofMillis(30);

  // Where a DLManagedTensorVersioned has them.
  private static final long DATA = 32;
  private static final long BYTE_OFFSET = 72;

  void addTo(Suite suite) {
    suite.add("adopts a context, and leaves it usable", this::context);
    suite.add("adopts a stream, and leaves it usable", this::stream);
    suite.add("wraps a pointer, and releases it after its work", this::pointer);
    suite.add("a copy waits for an adopted event", this::event);
    suite.add("another stream waits for a fence's event", this::lentEvent);
    suite.add("a kernel writes through DLPack, and the tensor comes back", this::dlpack);
  }

  private void context(Fixture f) {
    CUcontext context = newContext(f);
    CudaKernels cuda = new CudaKernels(context);
    try (AdoptedDevice adopted = Pool.CUDA.adopt(context);
        WorkQueue queue = adopted.createQueue();
        Buffer source = adopted.allocate(SIZE)) {
      passThrough(f, cuda, queue, source);
    }
    cuda.call(() -> cuCtxSynchronize());
  }

  /** A card in exclusive mode allows no second context, so there it is the primary one. */
  private CUcontext newContext(Fixture f) {
    CUdevice card = device.handle(CUdevice.class);
    int[] mode = {CUcomputemode.CU_COMPUTEMODE_DEFAULT};
    cuDeviceGetAttribute(mode, CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, card);
    if (mode[0] != CUcomputemode.CU_COMPUTEMODE_DEFAULT) {
      return device.handle(CUcontext.class);
    }
    CUcontext context = new CUcontext();
    check(cuCtxCreate(context, 0, card));
    check(cuCtxPopCurrent(new CUcontext()));
    f.onClose(() -> check(cuCtxDestroy(context)));
    return context;
  }

  private void stream(Fixture f) {
    CUstream stream = newStream(f);
    try (WorkQueue queue = device.adoptQueue(stream)) {
      passThrough(f, kernels.get(), queue, f.allocate(device, SIZE));
    }
    kernels.get().call(() -> cuStreamSynchronize(stream));
  }

  private void pointer(Fixture f) {
    CudaKernels cuda = kernels.get();
    CUdeviceptr memory = new CUdeviceptr();
    cuda.call(() -> cuMemAlloc(memory, 2 * SIZE));
    f.onClose(() -> cuda.call(() -> cuMemFree(memory)));
    AtomicBoolean isReleased = new AtomicBoolean();
    try (WorkQueue queue = device.createQueue();
        Buffer wrapped = device.wrap(memory, SIZE, SIZE, () -> isReleased.set(true))) {
      passThrough(f, cuda, queue, wrapped);
      Check.that(!isReleased.get(), "an open buffer is not released");
    }
    Check.eventually(isReleased::get, "the pointer is released");
  }

  private void event(Fixture f) {
    CudaKernels cuda = kernels.get();
    CUstream stream = newStream(f);
    MemorySegment data = f.data(SIZE);
    Buffer target = f.holding(device, f.data(SIZE));
    Buffer result = f.allocate(Pool.HOST.device(0), SIZE);
    CUdeviceptr from = pointerTo(f, f.holding(device, data));
    CUdeviceptr to = pointerTo(f, target);
    CUevent event = new CUevent();
    cuda.call(() -> cuEventCreate(event, CU_EVENT_DISABLE_TIMING));
    cuda.spin(stream, DELAY);
    cuda.copy(stream, from, to, SIZE);
    cuda.call(() -> cuEventRecord(event, stream));
    Fence fence = device.adoptFence(event);
    cuda.call(() -> cuEventDestroy(event));
    target.copyAfter(List.of(fence), result);
    Check.holds("what was copied after the event", result, data);
  }

  private void lentEvent(Fixture f) {
    CudaKernels cuda = kernels.get();
    CUstream stream = newStream(f);
    WorkQueue queue = f.own(device.createQueue());
    MemorySegment data = f.data(SIZE);
    Buffer target = f.allocate(device, SIZE);
    CUdeviceptr from = pointerTo(f, f.holding(device, data));
    CUdeviceptr middle = pointerTo(f, f.holding(device, f.data(SIZE)));
    CUdeviceptr to = pointerTo(f, target);
    cuda.spin(queue.handle(CUstream.class), DELAY);
    cuda.copy(queue.handle(CUstream.class), from, middle, SIZE);
    queue
        .fence()
        .withHandle(CUevent.class, event -> cuda.call(() -> cuStreamWaitEvent(stream, event, 0)));
    cuda.copy(stream, middle, to, SIZE);
    cuda.call(() -> cuStreamSynchronize(stream));
    Check.holds("what the other stream copied", target, data);
  }

  private void dlpack(Fixture f) {
    CudaKernels cuda = kernels.get();
    CUstream stream = newStream(f);
    MemorySegment data = f.data(SIZE);
    CUdeviceptr from = pointerTo(f, f.holding(device, data));
    MemorySegment tensor;
    try (Buffer whole = device.allocateZeroed(2 * SIZE);
        Buffer half = whole.slice(SIZE, SIZE)) {
      tensor = DLPack.export(half, Layout.of(DataType.UINT8, SIZE));
    }
    f.onClose(() -> DLPack.discard(tensor));
    device.trim(); // Only the export keeps the memory now.
    long address = tensor.get(JAVA_LONG, DATA) + tensor.get(JAVA_LONG, BYTE_OFFSET);
    cuda.copy(stream, from, new CUdeviceptr().withByteOffset(address), SIZE);
    cuda.call(() -> cuStreamSynchronize(stream));
    try (ImportedTensor imported = DLPack.importTensor(tensor)) {
      Check.equal("the tensor's device", imported.buffer().device(), device);
      Check.holds("the tensor", imported.buffer(), data);
    }
  }

  /** Uploads into a buffer, has a late kernel copy it, and checks the download. */
  private static void passThrough(Fixture f, CudaKernels cuda, WorkQueue queue, Buffer source) {
    MemorySegment data = f.data(SIZE);
    try (Buffer host = f.holding(Pool.HOST.device(0), data);
        Buffer target = queue.allocate(SIZE)) {
      host.copyToAsync(source);
      try (Launch launch = queue.launch(List.of(source), List.of(target))) {
        cuda.spin(queue.handle(CUstream.class), DELAY);
        cuda.copy(queue, launch.lease(source), launch.lease(target));
      }
      Check.holds("the kernel's target", target, data);
    }
  }

  private CUstream newStream(Fixture f) {
    CUstream stream = new CUstream();
    kernels.get().call(() -> cuStreamCreate(stream, CU_STREAM_NON_BLOCKING));
    f.onClose(() -> kernels.get().call(() -> cuStreamDestroy(stream)));
    return stream;
  }

  private static CUdeviceptr pointerTo(Fixture f, Buffer buffer) {
    Lease lease = f.own(buffer.lease());
    return lease.handle(CUdeviceptr.class);
  }
}
