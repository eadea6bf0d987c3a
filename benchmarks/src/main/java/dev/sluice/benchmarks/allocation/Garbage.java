package dev.sluice.benchmarks.allocation;

import dev.sluice.Buffer;
import dev.sluice.Pool;
import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.harness.Scores;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.util.function.ToDoubleFunction;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.management.JMException;
import javax.management.ObjectName;

/** What the collector has to clear away after {@link Allocate}. */
public final class Garbage {
  private static final String BYTES_PER_OPERATION = "gc.alloc.rate.norm";

  private Garbage() {}

  public static void report(Harness harness, Report report) throws IOException {
    double handleBytes = handleBytes();
    Table table = new Table("size", Contender.labels(Contender.HOST_PEERS), "Sluice");
    for (long bytes : harness.sizes("256")) {
      Scores scores = harness.measure(Allocate.job(bytes), Contender.ON_HOST);
      // JMH's own garbage adds a small fraction of a byte.
      ToDoubleFunction<Contender> garbage =
          c -> Math.rint(scores.of(c).median(BYTES_PER_OPERATION));
      table.add(
          Sizes.format(bytes),
          Contender.HOST_PEERS.stream().mapToDouble(garbage).mapToObj(Units::count).toList(),
          Target.atMost(handleBytes).judge(garbage.applyAsDouble(Contender.SLUICE)));
    }
    report.print(
        "Bytes of Java heap for one allocate and close. The target is the size of one `Buffer` object. Netty recycles its handles, which Sluice never does.",
        table);
  }

  /** Finds the size of one handle in the JVM's histogram of live objects. */
  private static double handleBytes() throws IOException {
    try (Buffer buffer = Pool.HOST.allocate(1)) {
      Object histogram =
          ManagementFactory.getPlatformMBeanServer()
              .invoke(
                  new ObjectName("com.sun.management:type=DiagnosticCommand"),
                  "gcClassHistogram",
                  new Object[] {null},
                  new String[] {String[].class.getName()});
      Matcher row =
          Pattern.compile("(\\d+) +(\\d+) +" + Pattern.quote(buffer.getClass().getName()) + "\\s")
              .matcher(histogram.toString());
      if (!row.find()) {
        throw new IOException("the JVM's class histogram does not list a buffer");
      }
      return Double.parseDouble(row.group(2)) / Double.parseDouble(row.group(1));
    } catch (JMException e) {
      throw new IOException("this JVM gives no class histogram", e);
    }
  }
}
