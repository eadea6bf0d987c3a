package dev.sluice;

/** A device whose context the caller owns, as from {@link Pool#adopt}. Thread-safe. */
public interface AdoptedDevice extends Device, AutoCloseable {
  /**
   * Waits for Sluice's work and destroys all that Sluice made in the context, which the caller may
   * then destroy. No other thread may be using the device. A second call does nothing.
   *
   * @throws IllegalStateException if a buffer or a queue is still open, or the release action of
   *     wrapped memory has not run after ten seconds
   */
  @Override
  void close();
}
