package dev.sluice.cuda;

import static dev.sluice.internal.Sizes.KIB;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.Transfer;
import dev.sluice.WorkQueue;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import jcuda.driver.CUevent;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;

/** A copy that does not depend on a kernel ends while that kernel runs. */
@ExtendWith({Simulator.class, Discipline.class})
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class PassingCopiesTest {
  private static final Duration PATIENCE = Duration.ofSeconds(10);

  private final Framework framework = new Framework(0, "range");
  private final Device gpu = framework.device;
  private final Device pinned = gpu.memory(MemoryKind.PINNED);
  private final WorkQueue kernels = gpu.createQueue();
  private final Scope scope = Scope.open("test");
  private final Buffer input = scope.allocateZeroed(gpu, KIB);
  private final Buffer other = scope.allocateZeroed(gpu, KIB);
  private final Buffer output = scope.allocate(gpu, KIB);

  @AfterEach
  void close() {
    scope.close();
    kernels.close();
    framework.close();
  }

  @Test
  void soDoesAChainOfThem() {
    Buffer host = scope.allocateZeroed(pinned, KIB);
    besideAKernel(
        () -> {
          Transfer waiting = submitted(output.copyToAsync(scope.allocate(pinned, KIB)));
          Transfer last =
              Simulator.stalled(
                  Simulator.Engine.UPLOADS,
                  () -> {
                    Transfer link = submitted(host.copyToAsync(other));
                    for (int i = 0; i < 10; i++) {
                      submitted(other.copyToAsync(host));
                      link = submitted(host.copyToAsync(other));
                    }
                    return link;
                  });
          assertThat(last.await(PATIENCE)).isTrue();
          return List.of(waiting);
        });
  }

  @Test
  void soDoesOneThatSharesAnotherInputWithACopyThatWaits() {
    Buffer host = scope.allocateZeroed(pinned, KIB);
    // Which of its two conflicts a copy sees first differs from round to round.
    for (int round = 0; round < 8; round++) {
      besideAKernel(
          () -> {
            List<Transfer> copies =
                Simulator.stalled(
                    Simulator.Engine.UPLOADS,
                    () -> {
                      submitted(host.copyToAsync(other));
                      return List.of(
                          submitted(output.copyToAsync(host)),
                          submitted(other.copyToAsync(scope.allocate(pinned, KIB))));
                    });
            assertThat(copies.getLast().await(PATIENCE)).isTrue();
            return copies;
          });
    }
  }

  @Test
  void soDoesOneBesideMoreBlockedPageableDownloadsThanThereAreWorkers() {
    Device host = Pool.HOST.device(0);
    Simulator.withPageableBlocking(
        () -> {
          besideAKernel(
              () -> {
                List<Transfer> waiting = new ArrayList<>();
                for (int i = 0; i < 20; i++) {
                  waiting.add(output.copyToAsync(scope.allocate(host, KIB)));
                  waiting.add(output.copyToAsync(scope.allocate(pinned, KIB)));
                }
                assertThat(other.copyToAsync(scope.allocate(host, KIB)).await(PATIENCE)).isTrue();
                return waiting;
              });
          return host;
        });
  }

  private void besideAKernel(Supplier<List<Transfer>> copies) {
    Simulator.stalled(
            Simulator.Engine.ON_DEVICE,
            () -> {
              framework.launchCopy(kernels, input, output);
              return copies.get();
            })
        .forEach(Transfer::await);
  }

  private static Transfer submitted(Transfer transfer) {
    assertThat(transfer.withHandle(CUevent.class, _ -> {})).isTrue();
    return transfer;
  }
}
