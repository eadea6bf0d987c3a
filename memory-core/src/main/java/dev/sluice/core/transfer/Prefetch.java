package dev.sluice.core.transfer;

import dev.sluice.core.device.CopyQueues;
import dev.sluice.core.device.Location;
import dev.sluice.core.device.Submission;
import dev.sluice.core.sync.DeviceTask;
import java.util.List;

/** Makes a range of shared memory resident on its device. */
public record Prefetch(Location place, long bytes) implements DeviceTask {
  @Override
  public CopyQueues gpu() {
    return place.backing().device.copyQueues();
  }

  @Override
  public boolean isQuickToSubmit() {
    return false;
  }

  @Override
  public Submission submit(List<Submission> after) {
    return gpu()
        .submit(
            CopyQueues.Direction.UPLOAD,
            after,
            List.of(),
            false,
            queue -> queue.prefetch(place.backing().chunk, place.offset(), bytes));
  }

  @Override
  public void runHere() {
    submit(List.of()).close();
  }
}
