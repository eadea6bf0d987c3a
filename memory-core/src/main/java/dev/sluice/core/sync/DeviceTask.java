package dev.sluice.core.sync;

import dev.sluice.core.device.CopyQueues;
import dev.sluice.core.device.Submission;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** What an {@link Operation} does once its conflicts allow. */
public interface DeviceTask {
  /** Returns the device that runs it all, if one does. */
  @Nullable CopyQueues gpu();

  /** Returns whether {@link #submit} is sure to return at once. */
  boolean isQuickToSubmit();

  /** Returns whether the driver may read the source in {@link #submit}, outside queue order. */
  default boolean mayReadWhenSubmitted() {
    return false;
  }

  /** Returns whether the driver may stay in {@link #submit} until the work has ended. */
  default boolean isPageable() {
    return false;
  }

  /** Hands the work to a device, or returns null if it needs {@link #runHere}. */
  @Nullable Submission submit(List<Submission> after);

  void runHere();
}
