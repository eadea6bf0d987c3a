package dev.sluice.core.reclaim;

import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.internal.Sizes.format;

import dev.sluice.DeviceException;
import dev.sluice.Diagnosis;
import dev.sluice.Diagnosis.Cause;
import dev.sluice.Diagnosis.Limit;
import dev.sluice.Holder;
import dev.sluice.MemoryKind;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.ScopeStats;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.ChunkManager;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.event.Recorder;
import dev.sluice.internal.Names;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Works out why an allocation failed, and puts it into an exception. */
public final class OomDiagnoser {
  private static final int MAX_HOLDERS = 5;

  private final Allocator allocator;
  private final DeviceContext device;
  private final long bytes;
  private final PoolStats stats;
  private final HeapUsage usage;

  private long limitBytes;
  private long liveBytes;
  private String scope = "";
  private List<String> tried = List.of();
  private @Nullable Throwable refusal;

  private OomDiagnoser(Allocator allocator, long bytes, HeapUsage usage) {
    this.allocator = allocator;
    this.device = allocator.device;
    this.bytes = bytes;
    this.stats = Stats.of(allocator);
    this.usage = usage;
    this.limitBytes = stats.limitBytes();
    this.liveBytes = stats.liveBytes();
  }

  public static OutOfPoolMemoryException ofSize(Allocator allocator, long bytes, String why) {
    return new OomDiagnoser(allocator, bytes, HeapUsage.recentOf(allocator))
        .explain(
            why, Limit.DRIVER, Cause.TOO_LARGE, "Split the data over several buffers or devices");
  }

  public static OutOfPoolMemoryException ofReservation(
      Allocator allocator, long bytes, OutOfPoolMemoryException refusal) {
    OomDiagnoser failure = new OomDiagnoser(allocator, bytes, HeapUsage.recentOf(allocator));
    failure.refusal = refusal;
    return failure.explain(
        String.valueOf(refusal.getMessage()),
        Limit.DRIVER,
        Cause.FULL,
        "Reserve fewer buffers, and slice them");
  }

  public static OutOfPoolMemoryException ofCapture(
      Allocator allocator, long bytes, long regionBytes) {
    OomDiagnoser failure = new OomDiagnoser(allocator, bytes, new HeapUsage());
    failure.limitBytes = regionBytes;
    return failure.explain(
        "the capture's region has no such room",
        Limit.POOL,
        Cause.FULL,
        "Give beginCapture a larger region");
  }

  public static OutOfPoolMemoryException ofScope(
      Allocator allocator, long bytes, String scope, ScopeStats held, HeapUsage usage) {
    OomDiagnoser failure = new OomDiagnoser(allocator, bytes, usage);
    failure.scope = scope;
    failure.limitBytes = held.limitBytes();
    failure.liveBytes = held.liveBytes();
    return failure.explain(
        "it would pass the limit of the scope " + Names.quoted(scope),
        Limit.SCOPE,
        Cause.FULL,
        "Close the scope's buffers, or raise its limit with Scope.setLimit");
  }

  /** Diagnoses the last refusal of a {@link ReclaimChain}. */
  static OutOfPoolMemoryException ofReclaim(
      Allocator allocator,
      long bytes,
      OutOfPoolMemoryException refusal,
      List<String> tried,
      boolean couldCollect) {
    OomDiagnoser failure = new OomDiagnoser(allocator, bytes, HeapUsage.recentOf(allocator));
    failure.tried = tried;
    failure.refusal = refusal;
    return failure.diagnose(refusal, couldCollect);
  }

  private OutOfPoolMemoryException diagnose(OutOfPoolMemoryException last, boolean couldCollect) {
    String why = String.valueOf(last.getMessage());
    boolean byDriver = !(last instanceof ChunkManager.OverLimit);
    Limit limit =
        !byDriver && limitBytes < stats.capacityBytes()
            ? Limit.POOL
            : device.driver.isLimitedByContainer() ? Limit.CONTAINER : Limit.DRIVER;
    if (!byDriver) {
      why =
          switch (limit) {
            case POOL -> why;
            case CONTAINER -> "it would pass the container's memory limit";
            default -> "it would pass the device's capacity";
          };
    }
    long shortfall = stats.reservedBytes() - stats.freeBytes() + bytes - limitBytes;
    long driverFree = byDriver ? driverFreeBytes() : 0;
    long missing = byDriver ? bytes - Math.max(0, driverFree) : shortfall;
    String leak = leakAdvice(Math.max(1, missing), couldCollect);
    if (leak != null && bytes <= limitBytes) {
      return explain(why, limit, Cause.LEAK, leak);
    }
    if (shortfall > 0) {
      return explain(why, limit, Cause.FULL, fullAdvice(limit));
    }
    Allocator sibling = allocator.sibling;
    if (!byDriver && sibling != null) {
      Allocator card = device.kind() == MemoryKind.DEVICE ? allocator : sibling;
      long theirs = sibling.chunkManager.reserved.get();
      if ((theirs > 0 || card == sibling)
          && theirs + stats.reservedBytes() + bytes > card.chunkManager.limitBytes()) {
        limitBytes = card.chunkManager.limitBytes();
        return explain(
            "it would pass the limit of " + card.device + ", which covers its shared memory too",
            Limit.POOL,
            Cause.FULL,
            "%s holds %s; close some buffers of either kind, or raise that limit"
                .formatted(sibling.device, format(theirs)));
      }
    }
    if (device.gate.isClosed() && stats.freeBytes() >= Math.max(1, missing)) {
      return explain(
          why,
          limit,
          Cause.FRAGMENTED,
          "A capture keeps idle memory from going back; allocate before or after it, or trim first");
    }
    // With no holes to join, what keeps the request out is its rounding to a granule.
    if (!byDriver && -shortfall < 2 * MIB && stats.freeBytes() == stats.largestFreeBytes()) {
      return explain(why, limit, Cause.FULL, fullAdvice(limit));
    }
    if (!byDriver || (stats.freeBytes() >= bytes && usage.pinnedBlocks > 0)) {
      return explain(why, limit, Cause.FRAGMENTED, fragmentedAdvice());
    }
    if (driverFree >= bytes + 2 * MIB) {
      return explain(
          why,
          limit,
          Cause.TOO_LARGE,
          "The driver refuses a block of this size although it has %s free; split the data over several buffers"
              .formatted(format(driverFree)));
    }
    long others =
        stats.capacityBytes()
            - stats.reservedBytes()
            - stats.stagingBytes()
            - Math.max(0, driverFree);
    if (device.pool() == Pool.HOST && others > stats.capacityBytes() / 10) {
      return explain(
          why,
          limit,
          Cause.OTHER_PROCESS,
          "The Java heap, other memory and a margin take %s; lower -Xmx, or give the %s more memory"
              .formatted(format(others), limit == Limit.CONTAINER ? "container" : "machine"));
    }
    // A driver keeps a little for itself, and the host a margin.
    return device.pool() == Pool.HOST || others <= stats.capacityBytes() / 50
        ? explain(why, limit, Cause.FULL, fullAdvice(limit))
        : explain(
            why,
            limit,
            Cause.OTHER_PROCESS,
            "Another process or library holds %s%s of this device; stop it, or use another device"
                .formatted(driverFree < 0 ? "up to " : "", format(others)));
  }

  private long driverFreeBytes() {
    try {
      return device.driver.freeBytes();
    } catch (DeviceException e) {
      return -1;
    }
  }

  /** Returns the advice for a leak, if leaked memory would have made the difference. */
  private @Nullable String leakAdvice(long missingBytes, boolean couldCollect) {
    long lost = usage.lostBytes;
    long enough = Math.max(Math.min(missingBytes, liveBytes / 2), liveBytes / 10) + 1;
    if (lost >= enough) {
      return "Leases that were dropped without close hold %s for good; close them. Sluice.findLeaks() lists them"
          .formatted(format(lost));
    }
    if (Math.min(allocator.device.leaks.unwatchedBytes.get(), usage.unwatchedBytes) >= enough) {
      return ("Small buffers are being dropped without close, and %s is in ones that the safety net does not watch; close them,"
              + " or set sluice.leaks.watch=all. Sluice.findLeaks() lists a sample")
          .formatted(format(usage.unwatchedBytes));
    }
    return couldCollect || stats.leaks() == 0
        ? null
        : "Buffers are being dropped without close; close them, or allow System.gc(). Sluice.findLeaks() lists them";
  }

  private String fullAdvice(Limit limit) {
    String cure =
        switch (limit) {
          case POOL ->
              "raise the limit with Device.setLimit"
                  + device.limitSetting().map(key -> " or the setting " + key).orElse("");
          case CONTAINER -> "give the container more memory";
          default -> "allow spilling, or use another device";
        };
    return (bytes > limitBytes
            ? "Ask for less, or "
            : "Open buffers fill the device; close some, or ")
        + cure
        + (usage.unwatchedBytes > liveBytes / 2 && bytes <= limitBytes
            ? ". Most are too small for the safety net: if some were forgotten, sluice.leaks.watch=all finds them"
            : "");
  }

  private String fragmentedAdvice() {
    return usage.pinnedBlocks > 0
        ? "The free memory is fragmented between %d leased blocks of %s, which cannot move; close their leases"
            .formatted(usage.pinnedBlocks, format(usage.pinnedBytes))
        : "The free memory is fragmented, and compaction fell short; raise sluice.compaction.max, or the limit with Device.setLimit";
  }

  private OutOfPoolMemoryException explain(String why, Limit limit, Cause cause, String advice) {
    List<Holder> holders = usage.holders(MAX_HOLDERS);
    // With no format strings: parsing them was most of what a refusal cost.
    StringBuilder message = new StringBuilder(device.id());
    message.append(" cannot allocate ").append(format(bytes));
    message.append(" (").append(bytes).append(" bytes): ").append(why);
    message.append(".\n  Live ").append(format(liveBytes));
    message.append(", reserved ").append(format(stats.reservedBytes()));
    message.append(", largest free ").append(format(stats.largestFreeBytes()));
    message.append(", limit ").append(format(limitBytes));
    message.append(", capacity ").append(format(stats.capacityBytes())).append('.');
    if (stats.sleepStats().sleepingBytes() > 0) {
      message.append(" Asleep ").append(format(stats.sleepStats().sleepingBytes())).append('.');
    }
    for (int i = 0; i < holders.size(); i++) {
      Holder holder = holders.get(i);
      message.append(i == 0 ? "\n  Holders: " : "; ").append(format(holder.bytes()));
      message.append(" in ").append(holder.blocks()).append(" (").append(HeapUsage.nameOf(holder));
      message.append(i == holders.size() - 1 ? ")." : ")");
    }
    if (!tried.isEmpty()) {
      message.append("\n  Tried: ").append(String.join("; ", tried)).append('.');
    }
    Diagnosis diagnosis =
        new Diagnosis(
            device.id(),
            bytes,
            limit,
            cause,
            limitBytes,
            liveBytes,
            stats.reservedBytes(),
            stats.largestFreeBytes(),
            holders,
            tried,
            advice);
    Recorder.refused(device, diagnosis, scope);
    return new OutOfPoolMemoryException(
        message.append("\n  ").append(advice).append('.').toString(), refusal, diagnosis);
  }
}
