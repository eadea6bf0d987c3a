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
class LedgerTest {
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
      Ordering.Mode mode =
          List.of(Ordering.Mode.READ, Ordering.Mode.OVERWRITE, Ordering.Mode.UPDATE)
              .get(Math.max(0, random.nextInt(5) - 2));
      List<Ordering.Use> uses = List.of(new Ordering.Use(block, from, to, mode));
      Ordering.Conflicts expected = conflictsInModel(from, to, mode, failed);
      assertThat(Ordering.conflictsOf(uses)).as("step %d", step).isEqualTo(expected);
      if (mode == Ordering.Mode.OVERWRITE && expected.all().isEmpty()) {
        Ordering.await(uses);
        Arrays.fill(writers, from, to, null);
      } else {
        unfinished.add(new Operation(null));
        Ordering.begin(unfinished.getLast(), uses, null);
        unfinished.getLast().conflicts = Ordering.Conflicts.NONE; // They end in any order here.
        enterInModel(unfinished.getLast(), from, to, mode);
      }
      while (unfinished.size() > 1 + step % 500 / 20) {
        Operation ending = unfinished.remove(random.nextInt(unfinished.size()));
        boolean fails = random.nextInt(10) == 0 && failed.add(ending);
        ending.end(fails ? new DeviceException("failed") : null);
      }
    }
    unfinished.forEach(operation -> operation.end(null));
    assertThat(block.hasLedger()).as("failures are remembered").isTrue();
    Ordering.await(block, 0, BYTES, Ordering.Mode.OVERWRITE);
    assertThat(block.hasLedger()).isFalse();
  }

  private Ordering.Conflicts conflictsInModel(
      int from, int to, Ordering.Mode mode, Set<Operation> failed) {
    Set<Operation> inputs = new HashSet<>();
    Set<Operation> all = new HashSet<>();
    for (int at = from; at < to; at++) {
      Operation writer = writers[at];
      if (writer != null && !writer.hasEnded()) {
        all.add(writer);
      }
      if (mode != Ordering.Mode.OVERWRITE
          && writer != null
          && (!writer.hasEnded() || failed.contains(writer))) {
        inputs.add(writer);
      }
      if (mode != Ordering.Mode.READ) {
        readers.get(at).stream().filter(reader -> !reader.hasEnded()).forEach(all::add);
      }
    }
    all.addAll(inputs);
    return new Ordering.Conflicts(inputs, all);
  }

  private void enterInModel(Operation operation, int from, int to, Ordering.Mode mode) {
    for (int at = from; at < to; at++) {
      if (mode == Ordering.Mode.READ) {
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
    assertThat(block.hasLedger()).isFalse();
  }

  private Operation read() {
    Operation reader = new Operation(null);
    Ordering.begin(reader, List.of(new Ordering.Use(block, 0, BYTES, Ordering.Mode.READ)), null);
    return reader;
  }
}
