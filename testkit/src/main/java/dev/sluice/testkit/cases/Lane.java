package dev.sluice.testkit.cases;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.WorkQueue;
import dev.sluice.testkit.fixture.Fixture;
import java.util.List;

/** A queue, and the kernel that a case runs on it. Thread-safe. */
record Lane(WorkQueue queue, CopyKernel kernel) {
  /** Large enough that the work is apt to be unfinished when the next call comes. */
  static final long SIZE = 4 * Fixture.MIB;

  static Lane open(Fixture f, Device device, CopyKernel kernel) {
    return new Lane(f.own(device.createQueue()), kernel);
  }

  /** Runs the kernel inside a launch. */
  void launch(Buffer from, Buffer to) {
    try (Launch launch = queue.launch(List.of(from), List.of(to))) {
      submit(launch.lease(from), launch.lease(to));
    }
  }

  /** Runs the kernel and declares nothing. */
  synchronized void submit(Lease from, Lease to) {
    kernel.copy(queue, from, to);
  }
}
