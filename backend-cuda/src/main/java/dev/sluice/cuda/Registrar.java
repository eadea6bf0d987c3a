package dev.sluice.cuda;

import static java.util.Objects.requireNonNull;
import static jcuda.driver.JCudaDriver.CU_MEMHOSTREGISTER_PORTABLE;
import static jcuda.driver.JCudaDriver.cuMemHostRegister;
import static jcuda.driver.JCudaDriver.cuMemHostUnregister;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.HostRegistrar;
import java.lang.foreign.MemorySegment;
import jcuda.Pointer;
import jcuda.driver.CUresult;
import org.jspecify.annotations.Nullable;

/**
 * Locks host pages for every context of the process. A registration dies with the context that made
 * it, so that is a primary one: of the first GPU in use, since an idle GPU's would cost it memory.
 */
final class Registrar implements HostRegistrar {
  static final Registrar INSTANCE = new Registrar();

  // Guarded by this object's monitor.
  private @Nullable Gpu home;
  private @Nullable Context context;

  private Registrar() {}

  synchronized void noteInUse(Gpu gpu) {
    if (home == null) {
      home = gpu;
    }
  }

  @Override
  public Runnable register(MemorySegment pages) {
    Context primary = context();
    long bytes = pages.byteSize();
    if (new Pointers(primary).isPinned(pages.address(), bytes)) {
      return () -> {};
    }
    Pointer start = Handles.pointer(pages.address());
    int result =
        primary.resultOf(() -> cuMemHostRegister(start, bytes, CU_MEMHOSTREGISTER_PORTABLE));
    if (result != CUresult.CUDA_SUCCESS) {
      String message = Results.describe("cuMemHostRegister of " + Sizes.format(bytes), result);
      throw switch (result) {
        case CUresult.CUDA_ERROR_NOT_SUPPORTED -> new UnsupportedOperationException(message);
        // The application has pinned a part, and a copy across that edge would fail too.
        case CUresult.CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED -> new DeviceException(message);
        // The other codes say little: a pin that falls short of memory is an invalid address.
        default -> new OutOfPoolMemoryException(message);
      };
    }
    return () -> primary.call("cuMemHostUnregister", () -> cuMemHostUnregister(start));
  }

  private synchronized Context context() {
    if (context == null) {
      context = Context.primary(requireNonNull(home, "a copy has an end on a device"));
    }
    return context;
  }
}
