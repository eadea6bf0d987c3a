package dev.sluice.stress;

/** How hard a round presses on the limits. In both, every device is full and the host too. */
enum Load {
  /**
   * Every buffer may spill, the disk has no limit, and what the threads lease or are just making is
   * a small part of any device. So a refusal is a fault.
   */
  FITTING(256 << 10),

  /** Buffers are large, some may not spill, and the disk fills up. Refusals must change nothing. */
  EXCESSIVE(Worker.LARGEST_BYTES);

  final long largestBytes;

  Load(long largestBytes) {
    this.largestBytes = largestBytes;
  }
}
