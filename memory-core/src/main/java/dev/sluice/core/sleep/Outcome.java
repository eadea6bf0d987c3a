package dev.sluice.core.sleep;

import java.util.LinkedHashSet;
import java.util.Set;

/** What one or more sleeps have done. Confined to the thread that runs them. */
public final class Outcome {
  /** Why blocks have stayed. */
  public final Set<String> reasons = new LinkedHashSet<>();

  public long sleptBytes;
  public long spilledBytes;
  public long writtenBytes;

  /** Whether the last sleep found that another had come first. */
  public boolean wasAsleep;
}
