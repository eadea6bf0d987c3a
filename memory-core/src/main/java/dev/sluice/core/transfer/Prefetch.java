package dev.sluice.core.transfer;

import dev.sluice.core.device.DeviceQueue;
import dev.sluice.core.device.Location;
import dev.sluice.core.device.Submission;
import dev.sluice.core.sync.DeviceTask;
import java.util.List;

/** Makes a range of shared memory resident on its device. */
public record Prefetch(Location place, long bytes) implements DeviceTask {
  @Override
  public DeviceQueue queue() {
    return place.backing().device.copyQueues().uploads;
  }

  @Override
  public boolean isQuickToSubmit() {
    return false;
  }

  @Override
  public Submission submit(List<Submission> after) {
    return queue()
        .submit(
            after,
            List.of(),
            queue -> queue.prefetch(place.backing().chunk, place.offset(), bytes));
  }

  @Override
  public void runHere() {
    submit(List.of()).close();
  }
}
