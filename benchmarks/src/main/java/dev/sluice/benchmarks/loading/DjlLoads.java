package dev.sluice.benchmarks.loading;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import dev.sluice.MapOption;
import dev.sluice.Pool;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.machine.Machine;
import dev.sluice.djl.DjlWeights;
import dev.sluice.weights.LoadOptions;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;

/** Loads a generated model into DJL's arrays in one way, and checks them against the file. */
final class DjlLoads implements Probe {
  static final String PEAK = "peak";
  static final String REFUSED = "refused";

  enum Way {
    DECODE("`NDList.decode`"),
    LOAD("Sluice, loaded"),
    MAP("Sluice, mapped");

    final String label;

    Way(String label) {
      this.label = label;
    }
  }

  @Override
  public void measure(List<String> arguments, Figures results) throws IOException {
    Way way = Way.valueOf(arguments.get(0));
    Path file = Path.of(arguments.get(1));
    long bytes = Long.parseLong(arguments.get(2));
    try (Model tiny = Model.generate(Folders.WORK, MIB)) {
      time(way, tiny.file(), tiny.bytes()); // Starts the engine and loads the classes.
    }
    for (int round = 0; round < Integer.parseInt(arguments.get(3)); round++) {
      System.gc(); // Frees DJL's direct buffers, as trimming frees Sluice's memory.
      Pool.HOST.device(0).trim();
      try {
        results.add(Figures.NANOS, (double) time(way, file, bytes));
      } catch (RuntimeException e) {
        if (way != Way.DECODE || bytes < 2 * GIB) {
          throw e;
        }
        System.err.println("DJL refused the file: " + e);
        results.add(REFUSED, 1);
      }
    }
    results.add(PEAK, Machine.peakResident());
  }

  private static long time(Way way, Path file, long bytes) throws IOException {
    try (NDManager manager = NDManager.newBaseManager()) {
      long start = System.nanoTime();
      NDList arrays =
          switch (way) {
            case DECODE -> decode(manager, file);
            case LOAD -> DjlWeights.load(manager, file);
            case MAP -> DjlWeights.load(manager, file, LoadOptions.mapped(MapOption.PRIVATE));
          };
      long nanos = System.nanoTime() - start;
      check(arrays, file, bytes);
      return nanos;
    }
  }

  private static NDList decode(NDManager manager, Path file) throws IOException {
    try (InputStream in = new BufferedInputStream(Files.newInputStream(file))) {
      return NDList.decode(manager, in);
    }
  }

  /** Compares each array's last element. A generated file has its tensors sorted by name. */
  private static void check(NDList arrays, Path file, long bytes) throws IOException {
    try (RandomAccessFile in = new RandomAccessFile(file.toFile(), "r")) {
      long end = in.length() - bytes;
      byte[] last = new byte[Short.BYTES];
      for (NDArray array : arrays) {
        end += array.size() * last.length;
        in.seek(end - last.length);
        in.readFully(last);
        if (!Arrays.equals(last, array.flatten().get(array.size() - 1).toByteArray())) {
          throw new IOException("the end of " + array.getName() + " did not arrive");
        }
      }
      if (end != in.length()) {
        throw new IOException("some tensors did not arrive");
      }
    }
  }
}
