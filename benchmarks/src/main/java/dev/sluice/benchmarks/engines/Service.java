package dev.sluice.benchmarks.engines;

/**
 * A loaded model, or some other work on an engine. Thread-safe, and it lasts as long as its JVM.
 */
interface Service {
  /** The size of a request: a length is in tokens, pixels a side or elements. */
  record Request(int batch, int length) {}

  /** Serves a request, and returns a checksum of its output if that is wanted, or else zero. */
  long serve(Request request, boolean wantsChecksum) throws Exception;
}
