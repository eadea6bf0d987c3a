package dev.sluice.host;

import dev.sluice.ProcessMemory;
import dev.sluice.internal.Sizes;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The tightest of the machine's RAM and the limits of the process's control groups. File cache that
 * the kernel can drop counts as free.
 */
record LinuxCapacity(Path proc, long totalBytes, List<ControlGroup> limitingGroups)
    implements Capacity {
  private static final long MIN_MARGIN_BYTES = 32 * Sizes.MIB;
  private static final long MAX_MARGIN_BYTES = 512 * Sizes.MIB;

  /**
   * The memory of the container or of the machine, whose swap counts.
   *
   * @param freeBytes negative in a group that is over its limit
   * @param marginBytes room for page tables, for code in the file cache, and for others to grow
   */
  record Limit(String owner, long totalBytes, long freeBytes, long marginBytes) {}

  /** Returns null if there is no {@code proc/meminfo} under the root. */
  static @Nullable LinuxCapacity read(Path root) {
    Path proc = root.resolve("proc");
    long machineBytes = KernelFile.read(proc.resolve("meminfo")).field("MemTotal:", 0) * Sizes.KIB;
    if (machineBytes == 0) {
      return null;
    }
    long totalBytes = machineBytes;
    List<ControlGroup> limiting = new ArrayList<>();
    for (ControlGroup group : ControlGroup.ofProcess(root)) {
      long limit = group.limitBytes();
      if (limit < machineBytes) {
        limiting.add(group);
        totalBytes = Math.min(totalBytes, limit);
      }
    }
    return new LinuxCapacity(proc, totalBytes, List.copyOf(limiting));
  }

  @Override
  public long freeBytes() {
    Limit limit = tightestLimit();
    return limit == null ? -1 : Math.clamp(limit.freeBytes, 0, totalBytes);
  }

  /** Returns the limit that has the least left, or null if the kernel does not tell. */
  @Nullable Limit tightestLimit() {
    Limit tightest = machine();
    for (ControlGroup group : limitingGroups) {
      long limit = group.limitBytes();
      long free = limit - group.usedBytes();
      if (tightest != null && free < tightest.freeBytes) {
        tightest = new Limit("container", limit, free, marginBytes());
      }
    }
    return tightest;
  }

  /** Returns the process's memory other than file cache, or a huge number if that is unknown. */
  long processBytes() {
    KernelFile status = KernelFile.read(proc.resolve("self/status"));
    long anonymous = status.field("RssAnon:", status.field("VmRSS:", -1));
    // A Java heap is shared memory under ZGC, and may be in explicit huge pages.
    return anonymous < 0
        ? Long.MAX_VALUE
        : (anonymous + status.sum("RssShmem:", "HugetlbPages:", "VmSwap:")) * Sizes.KIB;
  }

  /** Splits the process's resident memory, or returns null if the kernel does not tell. */
  @Nullable ProcessMemory processMemory(long poolBytes, long heapBytes) {
    KernelFile status = KernelFile.read(proc.resolve("self/status"));
    long resident = status.field("VmRSS:", -1) * Sizes.KIB;
    if (resident < 0) {
      return null;
    }
    long files = status.field("RssFile:", 0) * Sizes.KIB;
    // Some of the pool may be in swap.
    long pool = Math.clamp(poolBytes, 0, Math.max(0, resident - files));
    return new ProcessMemory(
        resident, totalBytes, !limitingGroups.isEmpty(), pool, resident - pool, heapBytes, files);
  }

  private @Nullable Limit machine() {
    KernelFile info = KernelFile.read(proc.resolve("meminfo"));
    if (info.field("MemFree:", -1) < 0) {
      return null;
    }
    long availableKib =
        info.field("MemAvailable:", info.sum("MemFree:", "Active(file):", "Inactive(file):"));
    long swapKib = info.field("SwapTotal:", 0);
    return new Limit(
        swapKib > 0 ? "machine, with its swap," : "machine",
        (info.field("MemTotal:", 0) + swapKib) * Sizes.KIB,
        (availableKib + info.field("SwapFree:", 0)) * Sizes.KIB + zfsCacheBytes(),
        marginBytes());
  }

  private long marginBytes() {
    return Math.clamp(totalBytes / 20, MIN_MARGIN_BYTES, MAX_MARGIN_BYTES);
  }

  /** ZFS keeps its own file cache, which shrinks on demand but is not in {@code MemAvailable}. */
  private long zfsCacheBytes() {
    KernelFile arc = KernelFile.read(proc.resolve("spl/kstat/zfs/arcstats"));
    return Math.max(0, arc.field("size", 0) - arc.field("c_min", 0));
  }
}
