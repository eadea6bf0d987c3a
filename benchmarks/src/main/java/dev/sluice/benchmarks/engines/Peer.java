package dev.sluice.benchmarks.engines;

import dev.sluice.benchmarks.machine.Preloaded;

/** Where an engine's memory comes from. */
enum Peer {
  SLUICE("Sluice", ""),
  DEFAULT("default", ""),
  NO_ARENA("no arena", ""),
  SHRINKAGE("shrinkage", ""),
  TCMALLOC("tcmalloc", Preloaded.TCMALLOC.library),
  JEMALLOC("jemalloc", Preloaded.JEMALLOC.library),
  MIMALLOC("mimalloc", Preloaded.MIMALLOC.library),
  /**
   * No peer: it shows how much of tcmalloc's lead is in what an engine allocates besides tensors.
   */
  BOTH("Sluice and tcmalloc", Preloaded.TCMALLOC.library);

  final String label;

  /** What is preloaded, if anything. */
  final String library;

  Peer(String label, String library) {
    this.label = label;
    this.library = library;
  }

  boolean hasAgent() {
    return this == SLUICE || this == BOTH;
  }

  boolean suits(Workload workload) {
    return workload.isOnnx() || (this != NO_ARENA && this != SHRINKAGE);
  }

  /** With its arena, ONNX Runtime would hardly call a preloaded allocator. */
  boolean turnsArenaOff() {
    return this == NO_ARENA || !library.isEmpty();
  }
}
