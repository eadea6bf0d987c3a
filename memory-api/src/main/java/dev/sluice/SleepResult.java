package dev.sluice;

import java.util.List;

/**
 * What one {@link Scope#sleep} did. Immutable.
 *
 * @param sleptBytes the bytes that have left their device and keep their addresses
 * @param spilledBytes those that were spilled, because their device cannot keep addresses
 * @param stayedBytes those that still occupy their device
 * @param reasons why they stayed, as sentences for people
 */
public record SleepResult(
    long sleptBytes, long spilledBytes, long stayedBytes, List<String> reasons) {
  /** Copies the list. */
  public SleepResult {
    reasons = List.copyOf(reasons);
  }
}
