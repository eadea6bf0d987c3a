package dev.sluice.benchmarks.allocation;

import dev.sluice.benchmarks.allocators.Contender;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.harness.Probe;
import dev.sluice.benchmarks.harness.Subject;
import java.util.Arrays;
import java.util.List;

/**
 * The 99.9th percentile of a {@link Crowd} operation, from the time of every one.
 *
 * <p>JMH's sampling cannot give it: each time it thins its samples it halves their counts, but
 * never to zero, so it keeps every rare pause while it drops most ordinary operations.
 */
final class CrowdTails implements Probe {
  static final String TAIL = "tail";

  private static final int OPERATIONS = 2_000_000;
  private static final int ROUNDS = 3;

  @Override
  public void measure(List<String> arguments, Figures results) {
    Subject subject = new Subject();
    subject.contender = Contender.SLUICE;
    subject.open();
    Crowd crowd = new Crowd();
    crowd.live = Integer.parseInt(arguments.get(1));
    crowd.among = Integer.parseInt(arguments.get(2));
    crowd.fill(subject);
    Runnable operation =
        arguments.get(0).equals("replace")
            ? () -> crowd.replace(subject)
            : () -> crowd.cached(subject);
    long[] nanos = new long[OPERATIONS];
    for (int round = 0; round <= ROUNDS; round++) {
      for (int i = 0; i < OPERATIONS; i++) {
        long start = System.nanoTime();
        operation.run();
        nanos[i] = System.nanoTime() - start;
      }
      if (round > 0) { // The first warms up.
        Arrays.sort(nanos);
        results.add(TAIL, (double) nanos[OPERATIONS - OPERATIONS / 1000]);
      }
    }
  }
}
