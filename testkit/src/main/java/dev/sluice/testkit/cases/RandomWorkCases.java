package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.KIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.Staging;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.Stream;

/**
 * Random allocations, copies, kernels and closes that nobody awaits, beside a model that does each
 * at once. Threads share the queues, the pools and one source, and own their other buffers.
 */
record RandomWorkCases(Device device, CopyKernel kernel) {
  private static final long UNIT = 256;
  private static final long LARGEST = 512 * KIB;
  private static final int MOST_BUFFERS = 6;
  private static final int STEPS = 150;

  /** A buffer, and what it holds once all work on it has ended. */
  private record Twin(Buffer buffer, MemorySegment model) {
    long size() {
      return buffer.size();
    }
  }

  void addTo(Suite suite) {
    suite.add("random work on one thread agrees with a model", f -> run(f, 1, 1));
    suite.add("random work on several threads agrees with a model", f -> run(f, 100, 4));
  }

  private void run(Fixture f, long firstSeed, int threads) throws InterruptedException {
    List<Lane> lanes = Stream.generate(() -> Lane.open(f, device, kernel)).limit(3).toList();
    MemorySegment data = f.data(2 * LARGEST);
    Twin noise = new Twin(f.holding(device, data), data);
    List<Runnable> walks = new ArrayList<>();
    for (int i = 0; i < threads; i++) {
      walks.add(new Walk(f, lanes, noise, firstSeed + i));
    }
    Fixture.runTogether(walks);
  }

  private final class Walk implements Runnable {
    private final Fixture f;
    private final List<Lane> lanes;
    private final Twin noise;
    private final long seed;
    private final SplittableRandom random;
    private final List<Twin> twins = new ArrayList<>();
    private final List<Device> elsewhere = new ArrayList<>(Fixture.otherKindsOf(device));

    Walk(Fixture f, List<Lane> lanes, Twin noise, long seed) {
      this.f = f;
      this.lanes = lanes;
      this.noise = noise;
      this.seed = seed;
      this.random = new SplittableRandom(seed);
      elsewhere.add(Pool.HOST.device(0));
    }

    @Override
    public void run() {
      for (int step = 0; step < STEPS; step++) {
        if (twins.size() < 3) {
          allocate();
          continue;
        }
        Twin target = pick(twins);
        Twin source = pick(twins.stream().filter(twin -> !twin.equals(target)).toList());
        switch (random.nextInt(12)) {
          case 0, 1 -> allocate();
          case 2 -> retire(target);
          case 3 -> check(target, "at step " + step);
          case 4 -> copyRegions(source, target);
          case 5 -> fill(target);
          case 6, 7 -> copyPart(noise, target);
          default -> copyPart(source, target);
        }
      }
      twins.forEach(twin -> check(twin, "at the end"));
    }

    private void allocate() {
      if (twins.size() == MOST_BUFFERS) {
        retire(pick(twins));
      }
      // Few sizes, so that blocks are often reused.
      long bytes = LARGEST >> (3 * random.nextInt(3));
      Buffer buffer =
          switch (random.nextInt(4)) {
            case 0 -> pick(elsewhere).allocate(bytes);
            case 1 -> device.allocate(bytes);
            default -> pick(lanes).queue().allocate(bytes);
          };
      Twin twin = new Twin(f.own(buffer), f.zeros(bytes));
      twins.add(twin);
      copy(noise, twin, bytes);
    }

    /** Leaves work that reads the buffer unfinished, which a premature reuse would spoil. */
    private void retire(Twin twin) {
      twins.remove(twin);
      copyPart(twin, pick(twins));
      if (random.nextInt(4) == 0) {
        pick(lanes).queue().free(twin.buffer());
      } else {
        twin.buffer().close();
      }
    }

    private void copyPart(Twin source, Twin target) {
      long units = Math.min(source.size(), target.size()) / UNIT;
      copy(source, target, UNIT * random.nextLong(units / 2, units + 1));
    }

    private void copy(Twin source, Twin target, long bytes) {
      long from = offsetFor(source, bytes);
      long to = offsetFor(target, bytes);
      try (Buffer read = source.buffer().slice(from, bytes);
          Buffer written = target.buffer().slice(to, bytes)) {
        if (isLocal(read) && isLocal(written) && random.nextInt(3) > 0) {
          pick(lanes).launch(read, written);
        } else {
          read.copyToAsync(written, random.nextInt(8) == 0 ? Staging.FORCE : Staging.AUTO);
        }
      }
      MemorySegment.copy(source.model(), from, target.model(), to, bytes);
    }

    private void copyRegions(Twin source, Twin target) {
      long rows = random.nextLong(1, 9);
      long half = Math.min(source.size(), target.size()) / 2;
      long rowBytes = random.nextLong(1, half / rows);
      List<Region> regions =
          List.of(
              new Region(half, 0, rowBytes, rows, rowBytes, half / rows),
              Region.of(random.nextLong(half), half + 1, random.nextLong(half)));
      source.buffer().copyRegionsToAsync(target.buffer(), regions);
      Fixture.copyRegions(source.model(), target.model(), regions);
    }

    private void fill(Twin twin) {
      long bytes = random.nextLong(twin.size());
      long offset = offsetFor(twin, bytes);
      byte value = (byte) random.nextInt();
      try (Buffer part = twin.buffer().slice(offset, bytes)) {
        part.fill(value);
      }
      twin.model().asSlice(offset, bytes).fill(value);
    }

    private void check(Twin twin, String when) {
      Check.holds(
          "with seed %d, the %s %s".formatted(seed, twin.buffer(), when),
          twin.buffer(),
          twin.model());
    }

    private boolean isLocal(Buffer buffer) {
      return buffer.device().pool() == device.pool() && buffer.device().kind() == MemoryKind.DEVICE;
    }

    private long offsetFor(Twin twin, long bytes) {
      return UNIT * random.nextLong((twin.size() - bytes) / UNIT + 1);
    }

    private <T> T pick(List<T> choices) {
      return choices.get(random.nextInt(choices.size()));
    }
  }
}
