package dev.sluice.benchmarks.loading;

import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.initializer.Initializer;
import ai.djl.translate.NoBatchifyTranslator;
import ai.djl.translate.TranslateException;
import ai.djl.translate.TranslatorContext;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.machine.Machine;
import dev.sluice.djl.Djl;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.TimeUnit;

/** Serves requests of about 16 MiB, which become arrays in one way, and checks every answer. */
final class DjlServing implements Probe {
  static final String SERVED = "served";
  static final String WARM = "warm";
  static final String RESIDENT = "resident";
  static final int WARM_UP = 200;

  private static final int WIDTH = 1024;
  private static final int LEAST_ROWS = 3584;
  private static final int MOST_ROWS = 4608;
  private static final int REQUESTS_PER_SAMPLE = 10;

  enum Way {
    PLAIN("`NDManager.create`", 25),
    REUSED("one direct buffer, reused by hand", 5),
    POOLED("Sluice, `Djl.create`", Integer.MAX_VALUE);

    final String label;
    final int seconds;

    Way(String label, int seconds) {
      this.label = label;
      this.seconds = seconds;
    }
  }

  private final float[] data = new float[MOST_ROWS * WIDTH];
  private final SplittableRandom random = new SplittableRandom(1);

  @Override
  public void measure(List<String> arguments, Figures results)
      throws IOException, TranslateException {
    Way way = Way.valueOf(arguments.get(0));
    int requests = Integer.parseInt(arguments.get(1));
    try (ai.djl.Model model = ai.djl.Model.newInstance("serving")) {
      model.setBlock(network(model.getNDManager()));
      try (Predictor<FloatBuffer, float[]> predictor = model.newPredictor(new Requests(way))) {
        for (int i = 0; i < WARM_UP; i++) {
          serve(predictor);
        }
        results.add(WARM, Machine.resident());
        long limit = TimeUnit.SECONDS.toNanos(way.seconds);
        long start = System.nanoTime();
        int served = 0;
        for (; served < requests && System.nanoTime() - start < limit; served++) {
          serve(predictor);
          if (served % REQUESTS_PER_SAMPLE == 0) {
            results.add(RESIDENT, Machine.resident());
          }
        }
        results.add(Figures.NANOS, (double) (System.nanoTime() - start));
        results.add(SERVED, served);
      }
    }
  }

  /** Every output is the sum of the input over its number of rows. */
  private static Block network(NDManager manager) {
    Block block =
        new SequentialBlock()
            .addSingleton(rows -> rows.mean(new int[] {0}, true))
            .add(Linear.builder().setUnits(10).build());
    block.setInitializer(Initializer.ONES, Parameter.Type.WEIGHT);
    block.initialize(manager, DataType.FLOAT32, new Shape(1, WIDTH));
    return block;
  }

  private void serve(Predictor<FloatBuffer, float[]> predictor) throws TranslateException {
    int rows = random.nextInt(LEAST_ROWS, MOST_ROWS + 1);
    int mark = random.nextInt(1, 100);
    int last = rows * WIDTH - 1;
    data[last] = (float) (mark * rows);
    float[] answer = predictor.predict(FloatBuffer.wrap(data, 0, last + 1));
    data[last] = 0;
    if (Math.round(answer[0]) != mark) {
      throw new IllegalStateException("the answer is %s, not %d".formatted(answer[0], mark));
    }
  }

  private static final class Requests implements NoBatchifyTranslator<FloatBuffer, float[]> {
    private final Way way;
    private final ByteBuffer reused;

    Requests(Way way) {
      this.way = way;
      int bytes = way == Way.REUSED ? MOST_ROWS * WIDTH * Float.BYTES : 0;
      reused = ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
    }

    @Override
    public NDList processInput(TranslatorContext context, FloatBuffer input) {
      NDManager manager = context.getNDManager();
      Shape shape = new Shape(input.remaining() / WIDTH, WIDTH);
      NDArray array =
          switch (way) {
            case PLAIN -> manager.create(input, shape, DataType.FLOAT32);
            case POOLED -> Djl.create(manager, input, shape, DataType.FLOAT32);
            case REUSED -> {
              reused.clear().limit(input.remaining() * Float.BYTES).asFloatBuffer().put(input);
              yield manager.create(reused, shape, DataType.FLOAT32);
            }
          };
      return new NDList(array);
    }

    @Override
    public float[] processOutput(TranslatorContext context, NDList output) {
      return output.singletonOrThrow().toFloatArray();
    }
  }
}
