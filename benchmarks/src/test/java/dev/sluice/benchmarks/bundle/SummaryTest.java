package dev.sluice.benchmarks.bundle;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.benchmarks.checks.Card;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;

class SummaryTest {
  private static final Listing GPU = listing(Pool.CUDA, Device.Type.DISCRETE_GPU, "H100");
  private static final Listing CPU = listing(Pool.OPENCL, Device.Type.CPU, "PoCL");
  private static final Listing NONE = new Listing(Pool.VULKAN, List.of(), "no loader", false);

  private static Listing listing(Pool pool, Device.Type type, String name) {
    Card card = new Card(pool.id() + ":0", type, 1L << 30, name, "version 7", true);
    return new Listing(pool, List.of(card), "", false);
  }

  private static Summary finished(boolean isQuick, Listing... listings) {
    Summary summary = new Summary("a machine", isQuick);
    List.of(listings).forEach(summary::add);
    assertThat(summary.verdict()).startsWith("UNFINISHED");
    summary.finish();
    return summary;
  }

  @Test
  void onlyAWholeRunOnAGpuHasPassed() {
    assertThat(finished(false, GPU, CPU, NONE).toString())
        .startsWith("PASSED on cuda:0 (H100).\n")
        .contains("vulkan is unavailable: no loader", "version 7")
        .containsPattern("opencl:0 +\\| NOT A GPU");
    assertThat(finished(true, GPU).verdict()).startsWith("A quick sample");
    assertThat(finished(false, CPU, NONE).verdict()).startsWith("NO GPU WAS CHECKED");
  }

  @Test
  void aFailedStepOrListingFailsTheRun() {
    Summary summary = finished(false, GPU);
    summary.add("cuda.txt", new Outcome("1 failed", List.of("a case: wrong")), Duration.ZERO);
    assertThat(summary.toString()).startsWith("FAILED").contains("- cuda.txt: a case: wrong");
    assertThat(finished(false, GPU, new Listing(Pool.VULKAN, List.of(), "hung", true)).hasFailed())
        .isTrue();
  }

  @Test
  void aRequirementNeedsAGpuUnlessTestDriversWillDo() {
    assertThat(GPU.shortfall(false)).isEmpty();
    assertThat(CPU.shortfall(false)).get().asString().contains("has no GPU", "PoCL");
    assertThat(CPU.shortfall(true)).isEmpty();
    assertThat(NONE.shortfall(true)).contains("vulkan is required, but unavailable: no loader");
  }
}
