package dev.sluice.host;

import static dev.sluice.internal.Sizes.format;

/**
 * Who held the memory of the container or the machine at one moment.
 *
 * @param untouchedBytes what the pool and the Java heap have committed and not touched yet
 * @param otherBytes what is in memory, and neither the pool's, the heap's nor file cache
 */
record Usage(
    LinuxCapacity.Limit limit,
    long poolBytes,
    long heapBytes,
    long untouchedBytes,
    long otherBytes) {
  /**
   * What the Java heap has committed, and how much of that holds no object. The rest of {@code
   * -Xmx} does not count: most JVMs never take it, and many are allowed most of their container.
   */
  record JavaHeap(long committedBytes, long freeBytes) {
    static JavaHeap current() {
      return new JavaHeap(Runtime.getRuntime().totalMemory(), Runtime.getRuntime().freeMemory());
    }
  }

  /**
   * The JVM does not say which of its heap's pages it has touched, and a warm heap's free space is
   * in the kernel's figures already. So only what the process's resident memory is too small to
   * hold counts as untouched, which errs towards granting.
   */
  static Usage of(
      LinuxCapacity.Limit limit,
      long processBytes,
      long poolBytes,
      long poolUntouched,
      JavaHeap heap) {
    long poolResident = Math.min(poolBytes - poolUntouched, processBytes);
    long heapUntouched =
        Math.clamp(heap.committedBytes - (processBytes - poolResident), 0, heap.freeBytes);
    long heapResident = heap.committedBytes - heapUntouched;
    return new Usage(
        limit,
        poolBytes,
        heap.committedBytes,
        poolBytes - poolResident + heapUntouched,
        Math.max(0, limit.totalBytes() - limit.freeBytes() - poolResident - heapResident));
  }

  /** Returns the most that the pool may hold, which touching or giving back does not change. */
  long maxPoolBytes() {
    return poolBytes + limit.freeBytes() - untouchedBytes - limit.marginBytes();
  }

  String describe(long poolBytesNow) {
    return "of its %s, this pool holds %s, the Java heap %s, other native memory and other processes at least %s, and %s is kept as a margin"
        .formatted(
            format(limit.totalBytes()),
            format(poolBytesNow),
            format(heapBytes),
            format(otherBytes),
            format(limit.marginBytes()));
  }
}
