package dev.sluice.testkit;

import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.WorkQueue;
import dev.sluice.testkit.cases.QueueCases;
import java.util.List;

/**
 * The contract of {@link WorkQueue}, as cases for one GPU. It takes work that only a backend can
 * submit, and so stands apart from {@link Conformance}, whose rules for running cases apply. Run
 * its cases on one thread at a time.
 */
public final class QueueConformance {
  private QueueConformance() {}

  /** Stands for a framework's kernel: work that reaches a queue without Sluice's knowledge. */
  @FunctionalInterface
  public interface Kernel {
    /**
     * Submits to the queue's handle, without waiting for it, work that copies all of one lease to
     * another after the work submitted before. The leases are on the device's own memory and do not
     * overlap; their sizes are equal, and like their offsets are multiples of 256. Calls come from
     * any thread, one at a time for each queue.
     */
    void copy(WorkQueue queue, Lease from, Lease to);
  }

  /** Returns the cases for a device that has queues. */
  public static List<Conformance.Case> cases(Device device, Kernel kernel) {
    return QueueCases.of(device, kernel::copy).stream().map(Conformance.Case::new).toList();
  }
}
