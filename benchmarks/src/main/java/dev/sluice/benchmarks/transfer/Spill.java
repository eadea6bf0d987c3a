package dev.sluice.benchmarks.transfer;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Machine;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.IntConsumer;
import java.util.stream.Stream;

/** Sweeps over more layers than a device holds, beside plain uploads of as many bytes. */
public final class Spill implements Probe {
  private static final int LAYERS = 32;
  private static final int LAYERS_IN_LIMIT = LAYERS / 4;
  private static final String UPLOAD = "upload";
  private static final String READING = "reading";
  private static final String WRITING = "writing";
  private static final String FETCHED = "fetched";

  private final List<Buffer> layers = new ArrayList<>();

  /** What the last byte of each layer should be. */
  private final byte[] marks = new byte[LAYERS];

  /** Takes the device, the size of a layer, and the number of rounds. */
  @Override
  public void measure(List<String> arguments, Figures results) {
    Device device = Device.of(arguments.get(0));
    long layerBytes = Long.parseLong(arguments.get(1));
    int rounds = Integer.parseInt(arguments.get(2));
    // The uploads need the device's memory too, so they run before and after, not in turns.
    upload(device, layerBytes, Math.ceilDiv(rounds, 2), results);

    device.setLimit(LAYERS_IN_LIMIT * layerBytes);
    for (int i = 0; i < LAYERS; i++) {
      marks[i] = (byte) (i + 1);
      layers.add(device.allocate(layerBytes).allowSpilling());
      layers.getLast().fill(marks[i]);
    }
    Runnable reading = () -> results.add(FETCHED, sweep(Buffer::leaseForReading, _ -> {}));
    results.interleave(rounds, Map.of(READING, reading));
    results.interleave(rounds, Map.of(WRITING, () -> sweep(Buffer::lease, this::mark)));
    sweep(Buffer::leaseForReading, this::check);
    layers.forEach(Buffer::close);

    device.setLimit(Long.MAX_VALUE);
    upload(device, layerBytes, Math.ceilDiv(rounds, 2), results);
  }

  /** Returns how many layers it found spilled. */
  private int sweep(Function<Buffer, Lease> hold, IntConsumer work) {
    int fetched = layers.getFirst().isSpilled() ? 1 : 0;
    for (int i = 0; i < LAYERS; i++) {
      try (Lease _ = hold.apply(layers.get(i))) {
        if (i + 1 < LAYERS) {
          Buffer next = layers.get(i + 1);
          fetched += next.isSpilled() ? 1 : 0;
          next.prefetch();
        }
        work.accept(i);
      }
    }
    return fetched;
  }

  private void mark(int index) {
    Buffer layer = layers.get(index);
    layer.writeArray(layer.size() - 1, new byte[] {++marks[index]});
  }

  private void check(int index) {
    Buffer layer = layers.get(index);
    byte[] last = {0};
    layer.readArray(layer.size() - 1, last);
    if (layer.isSpilled() || last[0] != marks[index]) {
      throw new IllegalStateException("layer " + index + " did not come back as it was written");
    }
  }

  private static void upload(Device device, long layerBytes, int rounds, Figures results) {
    Device host = Pool.HOST.device(0);
    List<Buffer> sources = Stream.generate(() -> host.allocate(layerBytes)).limit(LAYERS).toList();
    List<Buffer> targets =
        Stream.generate(() -> device.allocate(layerBytes)).limit(LAYERS_IN_LIMIT).toList();
    sources.forEach(source -> source.fill((byte) 1));
    Runnable all =
        () -> {
          for (int i = 0; i < LAYERS; i++) {
            sources.get(i).copyTo(targets.get(i % LAYERS_IN_LIMIT));
          }
        };
    results.interleave(rounds, Map.of(UPLOAD, all));
    Stream.concat(sources.stream(), targets.stream()).forEach(Buffer::close);
    device.trim();
    host.trim();
  }

  public static void report(Harness harness, Report report) {
    Table table =
        new Table(
            "device", "limit", "upload", "sweep", "ratio", "layers fetched", "writing", "ratio");
    for (long limit : harness.sizes(harness.pick("64M", "256M"))) {
      long layerBytes = Math.ceilDiv(Math.max(limit, 1), LAYERS_IN_LIMIT);
      long bytes = LAYERS * layerBytes;
      for (Pool pool : harness.pools(Pool.CUDA, Pool.OPENCL, Pool.VULKAN)) {
        Figures figures =
            harness.probe(
                Spill.class, Harness.DISCRETE, pool.id(), layerBytes, harness.rounds(3, 5));
        double upload = figures.median(UPLOAD);
        table.add(
            Machine.label(pool.device(0)),
            Sizes.format(LAYERS_IN_LIMIT * layerBytes),
            Units.speed(bytes, upload),
            Units.speed(bytes, figures.median(READING)),
            Target.atLeast(0.8).judge(upload / figures.median(READING)),
            Units.count(figures.median(FETCHED)),
            Units.speed(bytes, figures.median(WRITING)),
            Units.number(upload / figures.median(WRITING)));
      }
    }
    report.print(
        "A sweep over %d spillable layers, together 4 times the device's limit, that prefetches the next layer while it holds one by `leaseForReading`. The upload is `copyTo` of as many bytes from resident host buffers to resident device buffers. The writing sweep changes a byte of each layer under `lease`, so every layer also travels back. OpenCL and Vulkan are in discrete mode."
            .formatted(LAYERS),
        table);
  }
}
