package dev.sluice.benchmarks.loading;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.weights.LoadOptions;
import dev.sluice.weights.Metadata;
import dev.sluice.weights.Weights;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** The header of a GGUF file with a large vocabulary, as the first thing that a JVM does. */
public final class GgufOpen implements Probe {
  private static final String OPEN = "`Model.open`";
  private static final String DECODED = "and every token and merge as a `String`";
  private static final String MAPPED = "and the tensors mapped, which starts the pools";
  private static final String BY_HAND = "a parser that reads each field from a `FileChannel`";

  /** Takes the file, and whether Sluice reads it. */
  @Override
  public void measure(List<String> arguments, Figures results) throws IOException {
    Path file = Path.of(arguments.get(0));
    if (Boolean.parseBoolean(arguments.get(1))) {
      withSluice(file, results);
    } else {
      byHand(file, results);
    }
  }

  private static void withSluice(Path file, Figures results) throws IOException {
    long start = System.nanoTime();
    try (var model = dev.sluice.weights.Model.open(file)) {
      long opened = System.nanoTime();
      Metadata metadata = model.typedMetadata();
      int strings =
          metadata.getStrings(GgufFile.TOKENS).length + metadata.getStrings(GgufFile.MERGES).length;
      long decoded = System.nanoTime();
      try (Weights weights = model.load(LoadOptions.mapped())) {
        long mapped = System.nanoTime();
        check(strings, weights.tensors().size());
        results.add(OPEN, (double) (opened - start));
        results.add(DECODED, (double) (decoded - start));
        results.add(MAPPED, (double) (mapped - start));
      }
    }
  }

  /** Knows only the kinds of value that the generated file has. */
  private static void byHand(Path file, Figures results) throws IOException {
    long start = System.nanoTime();
    List<String> strings = new ArrayList<>();
    List<String> names = new ArrayList<>();
    try (FileChannel channel = FileChannel.open(file)) {
      Fields in = new Fields(channel);
      in.i64(); // The magic and the version.
      long tensors = in.i64();
      for (long keys = in.i64(); keys > 0; keys--) {
        in.string();
        in.i32();
        boolean isText = in.i32() == GgufFile.STRING;
        for (long items = in.i64(); items > 0; items--) {
          if (isText) {
            strings.add(in.string());
          } else {
            in.i32();
          }
        }
      }
      for (; tensors > 0; tensors--) {
        names.add(in.string());
        for (int rank = in.i32(); rank > 0; rank--) {
          in.i64();
        }
        in.i32();
        in.i64();
      }
    }
    long nanos = System.nanoTime() - start;
    check(strings.size(), names.size());
    results.add(BY_HAND, (double) nanos);
  }

  private static void check(int strings, int tensors) {
    if (strings != GgufFile.TOKEN_COUNT + GgufFile.MERGE_COUNT
        || tensors != GgufFile.TENSOR_COUNT) {
      throw new IllegalStateException("read %s strings and %s tensors".formatted(strings, tensors));
    }
  }

  public static void report(Harness harness, Report report) throws IOException {
    Path file = Files.createTempFile(Folders.WORK, "model", ".gguf");
    Figures figures = new Figures();
    try {
      GgufFile.write(file);
      for (int round = harness.rounds(3, 9); round > 0; round--) {
        for (boolean isSluice : List.of(true, false)) {
          Figures one = harness.probe(GgufOpen.class, List.of(), file, isSluice);
          one.names().forEach(name -> figures.add(name, one.median(name)));
        }
      }
    } finally {
      Files.delete(file);
    }
    double byHand = figures.median(BY_HAND);
    Table table = new Table("step", "time from the start", "speed-up");
    for (String step : List.of(OPEN, DECODED)) {
      double nanos = figures.median(step);
      table.add(step, Units.time(nanos), Target.above(1).judge(byHand / nanos));
    }
    table.add(MAPPED, Units.time(figures.median(MAPPED)), "");
    table.add(BY_HAND, Units.time(byHand), "");
    report.print(
        "A cached GGUF file with %s tokens, %s merges and %s tensors, in a fresh JVM each time; the median. The parser by hand reads as llama3.java's does."
            .formatted(GgufFile.TOKEN_COUNT, GgufFile.MERGE_COUNT, GgufFile.TENSOR_COUNT),
        table);
  }

  private static final class Fields {
    private final FileChannel channel;
    private final ByteBuffer number = ByteBuffer.allocate(8).order(ByteOrder.LITTLE_ENDIAN);

    Fields(FileChannel channel) {
      this.channel = channel;
    }

    int i32() throws IOException {
      return filled(number.clear().limit(Integer.BYTES)).getInt(0);
    }

    long i64() throws IOException {
      return filled(number.clear()).getLong(0);
    }

    String string() throws IOException {
      byte[] bytes = new byte[(int) i64()];
      filled(ByteBuffer.wrap(bytes));
      return new String(bytes, UTF_8);
    }

    private ByteBuffer filled(ByteBuffer field) throws IOException {
      while (field.hasRemaining()) {
        if (channel.read(field) < 0) {
          throw new EOFException();
        }
      }
      return field;
    }
  }
}
