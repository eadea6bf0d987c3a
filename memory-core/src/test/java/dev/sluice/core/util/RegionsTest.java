package dev.sluice.core.util;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.core.Contents;
import dev.sluice.core.LateDriver;
import dev.sluice.spi.DeviceInfo;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Many regions in one call, on every way that bytes can go. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class RegionsTest {
  private static final Device HOST = Pool.HOST.device(0);
  private static final int SIZE = 3 << 20;

  private static List<Region> randomRegions(SplittableRandom random) {
    List<Region> regions = new ArrayList<>();
    long target = random.nextLong(100);
    while (true) {
      long row = random.nextLong(1L << random.nextInt(1, 17));
      long rows = random.nextLong(12);
      long sourceStride = row + random.nextLong(3) * random.nextLong(999);
      long source = random.nextLong(SIZE - rows * sourceStride);
      Region region =
          new Region(source, target, row, rows, sourceStride, row + random.nextLong(2) * 77);
      if (region.targetEnd() > SIZE) {
        Collections.shuffle(regions, random);
        return regions;
      }
      regions.add(region);
      target = region.targetEnd() + random.nextLong(50);
    }
  }

  @Test
  void randomRegionsMatchAPlainModel() {
    SplittableRandom random = new SplittableRandom(1);
    List<Device> devices =
        List.of(HOST, new LateDriver().open(), new LateDriver(DeviceInfo.HostAccess.NONE).open());
    for (Device from : devices) {
      for (Device to : devices) {
        byte[] source = Contents.random(random.nextLong(), SIZE);
        byte[] model = Contents.random(random.nextLong(), SIZE);
        try (Buffer a = Contents.holding(from, source);
            Buffer b = Contents.holding(to, model)) {
          for (int round = 0; round < 4; round++) {
            List<Region> regions = randomRegions(random);
            if (round % 2 == 0) {
              a.copyRegionsTo(b, regions);
            } else {
              a.copyRegionsToAsync(b, regions);
            }
            Regions.forEachRow(
                regions, (s, t, n) -> System.arraycopy(source, (int) s, model, (int) t, (int) n));
            Contents.assertHolds(b, model);
          }
        }
      }
    }
  }

  @Test
  void columnsOfOneMatrixMayInterleaveButNotTouch() {
    try (Buffer matrix = Contents.holding(HOST, new byte[] {1, 2, 3, 4, 5, 6})) {
      matrix.copyRegionsTo(matrix, List.of(new Region(0, 1, 1, 3, 2, 2)));
      assertThatIllegalArgumentException()
          .isThrownBy(() -> matrix.copyRegionsTo(matrix, List.of(new Region(0, 2, 1, 2, 2, 2))));
      assertThatIllegalArgumentException()
          .isThrownBy(
              () -> matrix.copyRegionsTo(matrix, List.of(Region.of(0, 3, 2), Region.of(0, 4, 2))))
          .withMessageContaining("byte 4");
      assertThatThrownBy(
              () -> matrix.copyRegionsTo(matrix, List.of(Region.of(1, 2, 1), Region.of(0, 5, 2))))
          .isInstanceOf(IndexOutOfBoundsException.class);
      Contents.assertHolds(matrix, new byte[] {1, 1, 3, 3, 5, 5});
    }
    assertThatIllegalArgumentException().isThrownBy(() -> new Region(0, 0, 8, 2, 4, 8));
    assertThatIllegalArgumentException().isThrownBy(() -> new Region(0, 0, 8, 1L << 62, 8, 8));
  }

  @Test
  void interleavedRegionsAreOneEntryInALedger() {
    List<Region> columns =
        LongStream.range(0, 4000)
            .mapToObj(i -> new Region(i * 64, i * 128, 64, 2, 4000 * 64, 64))
            .toList();
    assertThat(Regions.sourceSpans(columns)).containsExactly(Region.of(0, 0, 2 * 4000 * 64));
  }
}
