package dev.sluice.benchmarks.loading;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.machine.Machine;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;

/** The probes behind {@link Models}: Sluice loads a model, taking turns with a rival. */
abstract class ModelLoads implements Probe {
  static final String SLUICE = "Sluice";
  static final String HEAT = "heat\t";
  static final String UPLOAD = "upload";
  static final String PEAK = "peak";
  static final String STAGING = "staging\t";

  /** The reads by hand compete on this part of the file, as there is no time for all of it. */
  static final int HEAT_DIVISOR = 8;

  interface Timed {
    long nanos() throws IOException;
  }

  record Way(String name, Timed load) {}

  /** What every one of these probes is given. */
  record Run(Model model, Device device, int rounds, Figures results) {
    Way sluice() {
      return new Way(SLUICE, () -> Model.timeLoad(model.file(), device));
    }

    Way byHand(FileRead read) {
      return new Way(read.toString(), () -> read.time(model.file(), Files.size(model.file())));
    }

    <T extends FileRead> T fastest(PageCache state, List<T> candidates) throws IOException {
      long bytes = Files.size(model.file()) / HEAT_DIVISOR;
      candidates.getFirst().time(model.file(), 1); // Binds the functions.
      for (T read : candidates) {
        state.prepare(model.file());
        results.add(HEAT + key(state, read.toString()), (double) read.time(model.file(), bytes));
      }
      return Collections.min(
          candidates,
          Comparator.comparingDouble(read -> results.median(HEAT + key(state, read.toString()))));
    }

    /** A cold file gets half the rounds, as it takes far longer. */
    void inTurns(PageCache state, Way... ways) throws IOException {
      List<Way> order = new ArrayList<>(List.of(ways));
      int count = state == PageCache.COLD ? Math.max(1, rounds / 2) : rounds;
      for (int round = 0; round < count; round++) {
        for (Way way : order) {
          state.prepare(model.file());
          results.add(key(state, way.name()), (double) way.load().nanos());
        }
        Collections.rotate(order, -1);
      }
    }
  }

  static String key(PageCache state, String way) {
    return state.id() + "\t" + way;
  }

  static Figures probe(Harness harness, Class<? extends ModelLoads> type, Model model, Pool pool) {
    int rounds = harness.rounds(1, type == BesideReads.class ? 7 : type == BesideDjl.class ? 2 : 3);
    return harness.probe(
        type, List.of("-Xmx64m"), model.file(), model.tensors(), model.bytes(), pool.id(), rounds);
  }

  @Override
  public final void measure(List<String> arguments, Figures results) throws IOException {
    Model model =
        new Model(
            Path.of(arguments.get(0)),
            Integer.parseInt(arguments.get(1)),
            Long.parseLong(arguments.get(2)));
    Device device = Device.of(arguments.get(3));
    try (Model tiny = Model.generate(Folders.WORK, MIB)) {
      Model.timeLoad(tiny.file(), device); // Loads the classes, as the peers' start does.
    }
    compare(new Run(model, device, Integer.parseInt(arguments.get(4)), results));
  }

  abstract void compare(Run run) throws IOException;

  /** Beside the best plain read, and Python's safetensors if there is an interpreter. */
  static final class BesideReads extends ModelLoads {
    @Override
    void compare(Run run) throws IOException {
      for (PageCache state : PageCache.values()) {
        run.inTurns(
            state, run.sluice(), run.byHand(run.fastest(state, PlainRead.candidates(state))));
        if (Peer.hasPython()) {
          try (Peer python = Peer.python(run.model())) {
            new Run(run.model(), run.device(), 1, run.results())
                .inTurns(state, new Way(python.name, python::timeLoad));
          }
        }
      }
    }
  }

  /** Into a CUDA device, beside the best read through pinned memory. */
  static class BesidePinnedReads extends ModelLoads {
    List<PageCache> states() {
      return List.of(PageCache.values());
    }

    @Override
    void compare(Run run) throws IOException {
      for (PageCache state : states()) {
        PinnedRead best = run.fastest(state, PinnedRead.candidates(run.device(), state));
        Runnable note =
            () -> run.results().add(STAGING + key(state, SLUICE), staging(run.device()));
        Timed load = () -> Model.timeLoad(run.model().file(), run.device(), note);
        run.inTurns(state, new Way(SLUICE, load), run.byHand(best));
        run.results().add(STAGING + key(state, best.toString()), (double) best.stagingBytes());
      }
    }

    /** A ring keeps its slots until it is trimmed, and small tensors pass through the host pool. */
    private static double staging(Device device) {
      PoolStats host = Pool.HOST.device(0).stats();
      return (double)
          (device.stats().stagingBytes() + host.stagingBytes() + host.peakReservedBytes());
    }
  }

  /** The same without the cold file, which measures the disk and not every file system allows. */
  static final class BesideCachedPinnedReads extends BesidePinnedReads {
    @Override
    List<PageCache> states() {
      return List.of(PageCache.CACHED);
    }
  }

  static final class BesideDjl extends ModelLoads {
    @Override
    void compare(Run run) throws IOException {
      try (Peer djl = Peer.djl(run.model())) {
        for (PageCache state : PageCache.values()) {
          run.inTurns(state, run.sluice(), new Way(djl.name, djl::timeLoad));
        }
      }
    }
  }

  /** Into a device, beside an upload of as many bytes. */
  static final class BesideUpload extends ModelLoads {
    private static final long PIECE_BYTES = 256 * MIB;

    @Override
    void compare(Run run) throws IOException {
      double before = Machine.resident();
      for (PageCache state : PageCache.values()) {
        run.inTurns(state, run.sluice());
      }
      run.results().add(PEAK, Machine.peakResident() - before);
      long pieceBytes = Math.min(PIECE_BYTES, run.device().maxAllocationBytes());
      try (Buffer source = Pool.HOST.allocate(Math.min(pieceBytes, run.model().bytes()))) {
        source.fill((byte) 1);
        for (int round = 0; round < run.rounds(); round++) {
          run.results().add(UPLOAD, (double) timeUpload(source, run.model().bytes(), run.device()));
        }
      }
    }

    private static long timeUpload(Buffer source, long bytes, Device device) {
      Model.requireEmpty(device);
      List<Buffer> pieces = new ArrayList<>();
      long start = System.nanoTime();
      for (long left = bytes; left > 0; left -= source.size()) {
        try (Buffer part = source.slice(0, Math.min(left, source.size()))) {
          pieces.add(part.copyToNew(device));
        }
      }
      long nanos = System.nanoTime() - start;
      pieces.forEach(Buffer::close);
      device.trim();
      return nanos;
    }
  }
}
