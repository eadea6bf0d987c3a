package dev.sluice.cuda;

import static jcuda.driver.CUmemorytype.CU_MEMORYTYPE_UNIFIED;
import static jcuda.driver.CUresult.CUDA_ERROR_INVALID_VALUE;
import static jcuda.driver.JCudaDriver.cuMemcpy2DAsync;
import static jcuda.driver.JCudaDriver.cuMemcpyAsync;
import static jcuda.driver.JCudaDriver.cuMemcpyPeerAsync;

import dev.sluice.Region;
import dev.sluice.cuda.CudaChunk.Local;
import java.util.ArrayList;
import java.util.List;
import jcuda.driver.CUDA_MEMCPY2D;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUstream;

/** Copies regions between two chunks with the fewest calls. It runs inside the context. */
record Copies(Context context, CUstream stream, CudaChunk source, CudaChunk target) {
  /** Bounds the lists for regions of millions of rows. */
  private static final int MAX_BATCH = 4096;

  void submit(List<Region> regions) {
    List<Region> runs = new ArrayList<>();
    for (Region region : regions) {
      long bytes = region.rowBytes();
      boolean isSolid = region.sourceStride() == bytes && region.targetStride() == bytes;
      if (region.rows() == 1 || isSolid) {
        add(runs, Region.of(region.sourceOffset(), region.targetOffset(), region.rows() * bytes));
      } else if (!tryRectangle(region)) {
        for (long row = 0; row < region.rows(); row++) {
          long from = region.sourceOffset() + row * region.sourceStride();
          add(runs, Region.of(from, region.targetOffset() + row * region.targetStride(), bytes));
        }
      }
    }
    submitRuns(runs);
  }

  private void add(List<Region> runs, Region run) {
    runs.add(run);
    if (runs.size() == MAX_BATCH) {
      submitRuns(runs);
      runs.clear();
    }
  }

  private void submitRuns(List<Region> runs) {
    if (source instanceof Local a
        && target instanceof Local b
        && a.context().value() != b.context().value()) {
      runs.forEach(run -> submitToPeer(run, a.context().handle(), b.context().handle()));
    } else if (runs.size() < 2
        || !context
            .callsInside()
            .tryCopyBatch(source.address(), target.address(), runs, Handles.valueOf(stream))) {
      for (Region run : runs) {
        CUdeviceptr from = source.pointer(run.sourceOffset());
        CUdeviceptr to = target.pointer(run.targetOffset());
        Results.check("cuMemcpyAsync", () -> cuMemcpyAsync(to, from, run.rowBytes(), stream));
      }
    }
  }

  private void submitToPeer(Region run, CUcontext fromContext, CUcontext toContext) {
    CUdeviceptr from = source.pointer(run.sourceOffset());
    CUdeviceptr to = target.pointer(run.targetOffset());
    Results.check(
        "cuMemcpyPeerAsync",
        () -> cuMemcpyPeerAsync(to, toContext, from, fromContext, run.rowBytes(), stream));
  }

  /** The driver has a longest pitch, and within a device may refuse one that it did not choose. */
  private boolean tryRectangle(Region region) {
    if (Math.max(region.sourceStride(), region.targetStride()) > context.maxPitch()) {
      return false;
    }
    CUDA_MEMCPY2D rows = new CUDA_MEMCPY2D();
    rows.srcMemoryType = CU_MEMORYTYPE_UNIFIED;
    rows.srcDevice = source.pointer(region.sourceOffset());
    rows.srcPitch = region.sourceStride();
    rows.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
    rows.dstDevice = target.pointer(region.targetOffset());
    rows.dstPitch = region.targetStride();
    rows.WidthInBytes = region.rowBytes();
    rows.Height = region.rows();
    int result = Results.of(() -> cuMemcpy2DAsync(rows, stream));
    if (result == CUDA_ERROR_INVALID_VALUE) {
      return false;
    }
    Results.check("cuMemcpy2DAsync", result);
    return true;
  }
}
