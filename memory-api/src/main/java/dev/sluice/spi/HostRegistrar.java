package dev.sluice.spi;

import java.lang.foreign.MemorySegment;

/**
 * Locks host pages in place, so that copies between them and a device are real DMA. Registrations
 * hold for the whole process, so all devices of a backend share one registrar. Core caches them,
 * never lets two overlap, and never lets a copy cross the edge of one. Thread-safe.
 */
public interface HostRegistrar {
  /**
   * Registers whole pages, and returns the action that unregisters them. If that throws, they stay
   * registered, and core runs it again later.
   *
   * @throws dev.sluice.OutOfPoolMemoryException if they cannot be locked now, but may be copied as
   *     pageable memory. After any other failure, core stages the copy.
   */
  Runnable register(MemorySegment pages);
}
