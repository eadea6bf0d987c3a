package dev.sluice.core.sync;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.DeviceException;
import dev.sluice.core.PaperDriver;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.heap.Block;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Which operations an access conflicts with, beside a model that remembers every byte. */
class AccessLogTest {
  private static final int BYTES = 200;

  private final Block block =
      new Block(DeviceContext.of(new PaperDriver(true).open()).none, 0, BYTES);
  private final Operation[] writers = new Operation[BYTES];
  private final List<List<Operation>> readers =
      Stream.<List<Operation>>generate(ArrayList::new).limit(BYTES).toList();

  @ParameterizedTest
  @ValueSource(longs = {1, 2, 3})
  void conflictsMatchAPlainModel(long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    List<Operation> unfinished = new ArrayList<>();
    Set<Operation> failed = new HashSet<>();
    for (int step = 0; step < 3000; step++) {
      int from = random.nextInt(BYTES);
      int to = Math.min(BYTES, from + 1 + random.nextInt(20));
      HazardTracker.Mode mode =
          List.of(HazardTracker.Mode.READ, HazardTracker.Mode.OVERWRITE, HazardTracker.Mode.UPDATE)
              .get(Math.max(0, random.nextInt(5) - 2));
      List<HazardTracker.Use> uses = List.of(new HazardTracker.Use(block, from, to, mode));
      HazardTracker.Conflicts expected = conflictsInModel(from, to, mode, failed);
      assertThat(HazardTracker.conflictsOf(uses)).as("step %d", step).isEqualTo(expected);
      if (mode == HazardTracker.Mode.OVERWRITE && expected.all().isEmpty()) {
        HazardTracker.await(uses);
        Arrays.fill(writers, from, to, null);
      } else {
        unfinished.add(new Operation(null));
        HazardTracker.begin(unfinished.getLast(), uses, null);
        unfinished.getLast().conflicts =
            HazardTracker.Conflicts.NONE; // They end in any order here.
        enterInModel(unfinished.getLast(), from, to, mode);
      }
      while (unfinished.size() > 1 + step % 500 / 20) {
        Operation ending = unfinished.remove(random.nextInt(unfinished.size()));
        boolean fails = random.nextInt(10) == 0 && failed.add(ending);
        ending.end(fails ? new DeviceException("failed") : null);
      }
    }
    unfinished.forEach(operation -> operation.end(null));
    assertThat(block.hasAccessLog()).as("failures are remembered").isTrue();
    HazardTracker.await(block, 0, BYTES, HazardTracker.Mode.OVERWRITE);
    assertThat(block.hasAccessLog()).isFalse();
  }

  private HazardTracker.Conflicts conflictsInModel(
      int from, int to, HazardTracker.Mode mode, Set<Operation> failed) {
    Set<Operation> inputs = new HashSet<>();
    Set<Operation> all = new HashSet<>();
    for (int at = from; at < to; at++) {
      Operation writer = writers[at];
      if (writer != null && !writer.hasEnded()) {
        all.add(writer);
      }
      if (mode != HazardTracker.Mode.OVERWRITE
          && writer != null
          && (!writer.hasEnded() || failed.contains(writer))) {
        inputs.add(writer);
      }
      if (mode != HazardTracker.Mode.READ) {
        readers.get(at).stream().filter(reader -> !reader.hasEnded()).forEach(all::add);
      }
    }
    all.addAll(inputs);
    return new HazardTracker.Conflicts(inputs, all);
  }

  private void enterInModel(Operation operation, int from, int to, HazardTracker.Mode mode) {
    for (int at = from; at < to; at++) {
      if (mode == HazardTracker.Mode.READ) {
        readers.get(at).add(operation);
      } else {
        writers[at] = operation;
        readers.get(at).clear();
      }
    }
  }

  @Test
  void aBlockThatIsNeverIdleForgetsItsFinishedReaders() {
    Operation endless = read();
    WeakReference<Operation> first = new WeakReference<>(read());
    first.get().end(null);
    IntStream.range(0, 200).forEach(_ -> read().end(null));
    System.gc();
    assertThat(first.get()).isNull();
    endless.end(null);
    assertThat(block.hasAccessLog()).isFalse();
  }

  private Operation read() {
    Operation reader = new Operation(null);
    HazardTracker.begin(
        reader, List.of(new HazardTracker.Use(block, 0, BYTES, HazardTracker.Mode.READ)), null);
    return reader;
  }
}
