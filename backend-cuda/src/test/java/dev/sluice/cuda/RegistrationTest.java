package dev.sluice.cuda;

import static dev.sluice.cuda.Framework.ok;
import static dev.sluice.cuda.Simulator.count;
import static dev.sluice.cuda.Simulator.growth;
import static dev.sluice.internal.Sizes.MIB;
import static jcuda.driver.JCudaDriver.cuCtxSynchronize;
import static jcuda.driver.JCudaDriver.cuMemHostRegister;
import static jcuda.driver.JCudaDriver.cuMemHostUnregister;
import static jcuda.driver.JCudaDriver.cuMemcpy;
import static jcuda.driver.JCudaDriver.cuMemcpyAsync;
import static jcuda.driver.JCudaDriver.cuMemsetD8Async;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.Staging;
import dev.sluice.WorkQueue;
import dev.sluice.internal.Libc;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import jcuda.Pointer;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUresult;
import jcuda.driver.CUstream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

/** Host pages are locked once for all devices, and unlocked before the host gives them back. */
@ExtendWith({Simulator.class, Discipline.class})
class RegistrationTest {
  private static final int SIZE = 4 << 20;

  @Test
  void pagesAreRegisteredOnceAndDroppedBeforeTheyAreDecommitted() {
    Device ram = Pool.HOST.device(0);
    ram.trim();
    long registered = count("registeredBytes");
    long pageableCopies = count("pageableCopies");
    // A live block of the same size keeps the range, so that the pages are decommitted and not
    // unmapped.
    try (Buffer _ = ram.allocate(SIZE)) {
      try (Buffer first = Pool.CUDA.device(0).allocate(SIZE);
          Buffer second = Pool.CUDA.device(1).allocate(SIZE);
          Buffer host = ram.allocate(SIZE, 2 * MIB)) {
        assertThat(growth("registeredBytes", () -> host.copyTo(first))).isZero();
        assertThat(growth("registeredBytes", () -> host.copyTo(first))).isEqualTo(SIZE);
        assertThat(growth("cuMemHostRegister", () -> second.copyTo(host))).isZero();
        assertThat(count("pageableCopies")).isEqualTo(pageableCopies);
      }
      assertThat(growth("staleRegistrations", ram::trim)).isZero();
      assertThat(count("registeredBytes")).isEqualTo(registered);
    }
  }

  @Test
  void aCopyIsCutAtTheEdgesOfARegistration() {
    byte[] bytes = new byte[SIZE];
    new Random(1).nextBytes(bytes);
    Pool.HOST.device(0).trim();
    try (Buffer host = Pool.HOST.allocate(SIZE);
        Buffer middle = host.slice(MIB + 1, MIB);
        Buffer gpu = Pool.CUDA.allocate(SIZE)) {
      host.copyTo(gpu);
      host.writeArray(0, bytes);
      middle.copyToNew(gpu.device()).close();
      assertThat(growth("cuMemcpyAsync", () -> host.copyTo(gpu))).isEqualTo(3);
      byte[] seen = new byte[SIZE];
      gpu.readArray(0, seen);
      assertThat(Arrays.mismatch(seen, bytes)).isEqualTo(-1);
    }
  }

  @Test
  void othersCanCopyWrappedAndLeasedMemoryWhateverWasUploadedBefore() {
    Device ram = Pool.HOST.device(0);
    MemorySegment pages = Arena.ofAuto().allocate(2 * SIZE + 1).asSlice(1);
    try (Framework framework = new Framework(0, "range");
        Buffer gpu = framework.device.allocate(2 * SIZE);
        Lease target = gpu.lease();
        Buffer wrapped = Buffer.wrap(pages, () -> {})) {
      Consumer<MemorySegment> ownCopy =
          host ->
              framework.run(
                  () -> {
                    ok(
                        cuMemcpy(
                            target.handle(CUdeviceptr.class),
                            Handles.pointer(host.address()),
                            2 * SIZE));
                    ok(cuCtxSynchronize());
                  });
      wrapped.copyTo(gpu);
      ownCopy.accept(pages);

      ram.trim();
      try (Buffer smaller = ram.allocate(SIZE)) {
        smaller.copyToNew(gpu.device()).close();
        smaller.copyToNew(gpu.device()).close();
      }
      try (Buffer larger = ram.allocate(2 * SIZE);
          Lease lease = larger.lease();
          Buffer part = larger.slice(MIB, MIB)) {
        ownCopy.accept(lease.segment());
        part.copyToNew(gpu.device()).close();
        ownCopy.accept(lease.segment());
      }
    }
  }

  @Test
  void whatTheApplicationHasPinnedStaysItsOwn() throws Exception {
    MemorySegment pages = Libc.mapMemory(SIZE);
    Pointer start = Handles.pointer(pages.address());
    try (Framework framework = new Framework(0, "range")) {
      framework.run(() -> ok(cuMemHostRegister(start, SIZE, 0)));
      try (Buffer host = Buffer.wrap(pages, () -> {});
          Buffer gpu = framework.device.allocate(SIZE)) {
        assertThat(growth("cuMemHostRegister", () -> host.copyTo(gpu, Staging.FORBID))).isZero();
      }
      framework.run(() -> ok(cuMemHostUnregister(start)));
    }
    Libc.munmap(pages);
  }

  @Test
  void aRefusedRegistrationLeavesThatCopyPageableAndIsForgotten() {
    Pool.HOST.device(0).trim();
    byte[] last = {0};
    try (Buffer host = Pool.HOST.allocate(SIZE);
        Buffer gpu = Pool.CUDA.allocate(SIZE)) {
      host.fill((byte) 4);
      Simulator.fail("cuMemHostRegister", 1, CUresult.CUDA_ERROR_INVALID_VALUE);
      assertThat(growth("pageableCopies", () -> host.copyTo(gpu, Staging.FORBID))).isOne();
      gpu.readArray(SIZE - 1, last);
      assertThat(growth("pageableCopies", () -> host.copyTo(gpu, Staging.FORBID))).isZero();
    }
    assertThat(last).containsExactly(4);
  }

  @Test
  void anUploadOfPageableMemorySeesWhatALaunchHasJustWritten() {
    try (Framework framework = new Framework(0, "range");
        WorkQueue queue = framework.device.createQueue();
        Buffer source = framework.device.allocate(4096);
        Buffer target = framework.device.allocate(4096);
        Buffer ballast = framework.device.allocate(16 * MIB);
        Buffer host = Pool.HOST.device(0).allocateZeroed(4096);
        Lease address = host.lease();
        Capture capture = queue.beginCapture(MIB)) {
      CUdeviceptr to = Handles.pointer(address.segment().address());
      CUstream stream = queue.handle(CUstream.class);
      Runnable kernel =
          () -> {
            try (Launch launch = queue.launch(List.of(source), List.of(host, ballast))) {
              // Long enough that the upload is submitted while this runs.
              CUdeviceptr work = launch.lease(ballast).handle(CUdeviceptr.class);
              framework.run(() -> ok(cuMemsetD8Async(work, (byte) 1, ballast.size(), stream)));
              CUdeviceptr from = launch.lease(source).handle(CUdeviceptr.class);
              framework.run(() -> ok(cuMemcpyAsync(to, from, 4096, stream)));
            }
          };
      try (Graph graph = Graph.capture(framework, queue, kernel)) {
        capture.end();
        byte[] seen = {0};
        for (byte round = 1; round <= 20; round++) {
          source.fill(round);
          try (Launch _ = capture.replay()) {
            graph.launch();
          }
          host.copyToAsync(target);
          target.readArray(0, seen);
          assertThat(seen).containsExactly(round);
        }
      }
    }
  }
}
