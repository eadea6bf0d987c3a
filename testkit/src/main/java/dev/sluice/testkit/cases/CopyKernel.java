package dev.sluice.testkit.cases;

import dev.sluice.Lease;
import dev.sluice.WorkQueue;

/** The caller's {@code QueueConformance.Kernel}, which has the contract. */
public interface CopyKernel {
  void copy(WorkQueue queue, Lease from, Lease to);
}
