package dev.sluice.core.heap;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.WorkQueue;
import dev.sluice.core.LateDriver;
import dev.sluice.core.PaperDriver;
import dev.sluice.core.buffer.CoreBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Blocks are padded whenever they are few, whatever the pool has been through. */
class BlockPoolTest {
  private static final int MANY = 8 * BlockPool.FEW;

  @Test
  void afterACrowd() {
    Device device = new PaperDriver(false).open();
    List<Buffer> crowd = many(() -> device.allocate(256), MANY);
    assertThat(padded(crowd)).isLessThanOrEqualTo(BlockPool.FEW);
    Collections.shuffle(crowd, new Random(1));
    crowd.forEach(Buffer::close);

    assertPadsAFew(device);
  }

  @Test
  void afterManyChunksHaveComeAndGone() {
    Device device = new PaperDriver(false).open();
    for (int i = 0; i < 2 * BlockPool.FEW; i++) {
      device.allocate(256).close();
      device.trim();
    }

    assertPadsAFew(device);
  }

  @Test
  void afterBlocksHaveMergedOnAQueuesShelf() {
    LateDriver driver = new LateDriver();
    Device device = driver.open();
    try (WorkQueue queue = device.createQueue()) {
      try (var _ = driver.pause()) {
        List<Buffer> crowd = many(() -> queue.allocate(256), MANY);
        queue.launch(List.of(), crowd).close();
        crowd.forEach(Buffer::close);
      }
      queue.fence().await();
    }

    assertPadsAFew(device);
  }

  private static void assertPadsAFew(Device device) {
    device.trim();
    List<Buffer> few = many(() -> device.allocate(256), 64);
    assertThat(padded(few)).isEqualTo(few.size());
    few.forEach(Buffer::close);
  }

  private static List<Buffer> many(Supplier<Buffer> allocation, int count) {
    return new ArrayList<>(Stream.generate(allocation).limit(count).toList());
  }

  private static long padded(List<Buffer> buffers) {
    return buffers.stream().filter(it -> CoreBuffer.of(it).block instanceof Block.Padded).count();
  }
}
