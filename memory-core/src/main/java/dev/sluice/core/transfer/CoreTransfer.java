package dev.sluice.core.transfer;

import dev.sluice.Route;
import dev.sluice.Transfer;
import dev.sluice.core.sync.HazardTracker;
import dev.sluice.core.sync.Operation;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** An asynchronous copy. */
public final class CoreTransfer extends Operation implements Transfer {
  private final CopyTask copy;

  public CoreTransfer(CopyTask copy) {
    super(copy.gpu());
    this.copy = copy;
  }

  /**
   * Starts the copy between pinned blocks.
   *
   * @param fences what to wait for, or null for whatever conflicts
   */
  public Transfer start(List<HazardTracker.Use> uses, @Nullable Set<Operation> fences) {
    start(copy, uses, fences);
    return this;
  }

  @Override
  protected void afterEnd(boolean hasFailed) {
    if (!hasFailed) {
      copy.count();
    }
  }

  @Override
  public Route route() {
    return copy.route();
  }
}
