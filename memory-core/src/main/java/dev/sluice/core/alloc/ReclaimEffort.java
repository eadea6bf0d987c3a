package dev.sluice.core.alloc;

/** How much an allocation may do to make room. */
public enum ReclaimEffort {
  FULL,

  /** For a device on which no block can move, spill or be found dropped. */
  RECLAIMERS,

  /** No step beyond the flushing and giving back that precede any refusal. */
  CHEAP,

  /**
   * For Sluice's own needs, when it has somewhere else to turn: no callback, no collection, no wait
   * for pins.
   */
  QUIET
}
