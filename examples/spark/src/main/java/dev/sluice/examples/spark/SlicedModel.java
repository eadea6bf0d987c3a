package dev.sluice.examples.spark;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import dev.sluice.Buffer;
import dev.sluice.Lease;
import dev.sluice.Pool;
import dev.sluice.weights.Weights;
import java.io.IOException;
import java.io.Serializable;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.Function0;
import scala.jdk.javaapi.CollectionConverters;
import scala.reflect.ClassTag;

/**
 * Multiplies vectors by the first layer of the sample model, whose rows are split between two
 * executors. It throws unless the products are those of the whole layer, each executor loaded its
 * half once, and nothing is live at the end.
 */
final class SlicedModel {
  private static final String LAYER = "fc1.weight";
  private static final int COLUMNS = 64;
  private static final int EXECUTORS = 2;
  private static final int TASKS = 4;
  private static final int BATCHES = 3;
  private static final int BATCH_SIZE = 8;

  /** One rank's rows of one input's product. */
  private record Part(int input, int rank, List<Float> rows) implements Serializable {}

  private record Report(long process, int loads, long liveBytes) implements Serializable {
    static Report here() {
      long live = Pool.HOST.device(0).stats().liveBytes() + Pool.DISK.device(0).stats().liveBytes();
      return new Report(ProcessHandle.current().pid(), ExecutorSlice.loads(), live);
    }
  }

  private SlicedModel() {}

  static void main(String[] arguments) throws IOException {
    String model = Path.of(arguments[0]).toAbsolutePath().toString();
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf());
        Weights whole = Weights.load(Path.of(model), Pool.HOST.device(0))) {
      for (int batch = 0; batch < BATCHES; batch++) {
        int first = batch * BATCH_SIZE;
        List<Part> parts = onEverySlot(spark, () -> multiplyShare(model, first));
        for (int input = first; input < first + BATCH_SIZE; input++) {
          expect(
              join(parts, input).equals(multiply(whole.get(LAYER).buffer(), input)),
              "product " + input + " is that of the whole layer");
        }
      }
      System.out.printf(
          "%d products from %d tasks equal those of the whole layer%n",
          BATCHES * BATCH_SIZE, BATCHES * TASKS);
      expectOfEach(
          "working", onEverySlot(spark, () -> List.of(Report.here())), whole.bytes() / EXECUTORS);
      expectOfEach("released", onEverySlot(spark, SlicedModel::release), 0);
    }
  }

  /** Runs a barrier stage: its tasks start together, so they fill every slot of every executor. */
  private static <T> List<T> onEverySlot(JavaSparkContext spark, Function0<List<T>> task) {
    ClassTag<T> anyType = ClassTag.apply(Object.class);
    return spark
        .parallelize(Collections.nCopies(TASKS, 0), TASKS)
        .rdd()
        .barrier()
        .mapPartitions(new BarrierTask<>(task), false, anyType)
        .toJavaRDD()
        .collect();
  }

  private record BarrierTask<T>(Function0<List<T>> task)
      implements scala.Function1<scala.collection.Iterator<Integer>, scala.collection.Iterator<T>>,
          Serializable {
    @Override
    public scala.collection.Iterator<T> apply(scala.collection.Iterator<Integer> unused) {
      try {
        return CollectionConverters.asScala(task.call().iterator());
      } catch (Exception e) {
        throw new IllegalStateException(e);
      }
    }
  }

  /** The executors divide the rows, and the tasks of one executor divide the inputs. */
  private static List<Part> multiplyShare(String model, int first) throws IOException {
    BarrierTaskContext context = BarrierTaskContext.get();
    String executor = SparkEnv.get().executorId();
    List<String> executorOfTask = Arrays.asList(context.allGather(executor));
    List<String> executors = executorOfTask.stream().distinct().sorted().toList();
    int rank = executors.indexOf(executor);
    int lane = Collections.frequency(executorOfTask.subList(0, context.partitionId()), executor);
    int lanes = Collections.frequency(executorOfTask, executor);

    List<Part> parts = new ArrayList<>();
    var key = new ExecutorSlice.Key(model, rank, executors.size());
    try (Buffer rows = ExecutorSlice.retain(key, LAYER)) {
      for (int input = first + lane; input < first + BATCH_SIZE; input += lanes) {
        parts.add(new Part(input, rank, multiply(rows, input)));
      }
    }
    return parts;
  }

  private static List<Report> release() {
    ExecutorSlice.release();
    return List.of(Report.here());
  }

  private static List<Float> multiply(Buffer matrix, int input) {
    double[] vector = new Random(input).doubles(COLUMNS).toArray();
    try (Lease lease = matrix.lease()) {
      MemorySegment weights = lease.segment();
      return IntStream.range(0, (int) (matrix.size() / Float.BYTES / COLUMNS))
          .mapToObj(row -> dot(weights, row, vector))
          .toList();
    }
  }

  private static float dot(MemorySegment weights, long row, double[] vector) {
    double sum = 0;
    for (int column = 0; column < COLUMNS; column++) {
      sum += weights.getAtIndex(JAVA_FLOAT, row * COLUMNS + column) * vector[column];
    }
    return (float) sum;
  }

  private static List<Float> join(List<Part> parts, int input) {
    return parts.stream()
        .filter(part -> part.input() == input)
        .sorted(Comparator.comparingInt(Part::rank))
        .flatMap(part -> part.rows().stream())
        .toList();
  }

  private static void expectOfEach(String when, List<Report> ofTasks, long liveBytes) {
    List<Report> reports = ofTasks.stream().distinct().toList();
    reports.forEach(report -> System.out.println(when + ": " + report));
    expect(reports.size() == EXECUTORS, "each executor is a process, whose tasks see one slice");
    for (Report report : reports) {
      expect(report.loads() == 1, "each executor loads once");
      expect(report.liveBytes() == liveBytes, "each executor has " + liveBytes + " bytes live");
    }
  }

  private static void expect(boolean holds, String claim) {
    if (!holds) {
      throw new IllegalStateException("it is not true that " + claim);
    }
  }
}
