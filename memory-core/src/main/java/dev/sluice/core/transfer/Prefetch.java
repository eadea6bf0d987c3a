package dev.sluice.core.transfer;

import dev.sluice.core.device.DeviceQueue;
import dev.sluice.core.device.Place;
import dev.sluice.core.device.Submission;
import dev.sluice.core.sync.Work;
import java.util.List;

/** Makes a range of shared memory resident on its device. */
public record Prefetch(Place place, long bytes) implements Work {
  @Override
  public DeviceQueue queue() {
    return place.backing().device.engines().uploads;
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
