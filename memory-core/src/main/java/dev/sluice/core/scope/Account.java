package dev.sluice.core.scope;

import static java.util.Objects.requireNonNull;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.ScopeStats;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.Growth;
import dev.sluice.core.heap.Block;
import dev.sluice.core.reclaim.Census;
import dev.sluice.core.reclaim.Diagnoses;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/** A scope's budget, which a block counts against once, however many handles there are on it. */
public final class Account implements Growth.Payer {
  /** What is charged on one device. */
  private static final class Share {
    long bytes;
    long blocks;
    @Nullable Owners sole;
  }

  public final String name;
  final @Nullable Account parent;

  /** Shared by a whole tree of scopes, and guards all their state. It comes before a block's. */
  public final Object lock;

  public final Holdings holdings = new Holdings(this);

  /** Changed by {@link Owners}, without the lock. */
  final AtomicLong spilledBytes = new AtomicLong();

  private final Map<Allocator, Share> shares = new HashMap<>();

  /** The charges for blocks that grow in place. That for any other is its live bytes. */
  private final Map<Block, Long> growing = new HashMap<>();

  private long limitBytes = Long.MAX_VALUE;
  private long liveBytes;
  private long peakBytes;
  private long allocations;
  private Census.@Nullable Recent recentCensus;

  public Account(String name, @Nullable Account parent) {
    this.name = parent == null ? name : parent.name + "/" + name;
    this.parent = parent;
    this.lock = parent == null ? new Object() : parent.lock;
  }

  public void setLimit(long bytes) {
    synchronized (lock) {
      limitBytes = bytes;
    }
  }

  public long liveBytes() {
    synchronized (lock) {
      return liveBytes;
    }
  }

  public void resetPeak() {
    synchronized (lock) {
      peakBytes = liveBytes;
    }
  }

  public ScopeStats stats() {
    synchronized (lock) {
      Map<String, Long> byDevice = new HashMap<>();
      shares.forEach(
          (allocator, share) -> {
            if (share.blocks > 0) {
              byDevice.merge(allocator.device.id(), share.bytes, Long::sum);
            }
          });
      long frees = allocations - shares.values().stream().mapToLong(share -> share.blocks).sum();
      return new ScopeStats(
          liveBytes, peakBytes, limitBytes, spilledBytes.get(), allocations, frees, byDevice);
    }
  }

  private long chargeFor(Block block) {
    return Growth.of(block) == null ? block.liveBytes() : requireNonNull(growing.get(block));
  }

  /** Returns the account, this or a parent, whose limit a block would pass; a new one if null. */
  public @Nullable Account refuserOf(long bytes, @Nullable Block block) {
    for (Account account = this; account != null; account = account.parent) {
      if (!account.hasRoom(bytes) && (block == null || !Owners.include(account, block))) {
        return account;
      }
    }
    return null;
  }

  private boolean hasRoom(long bytes) {
    return bytes <= 0 || bytes <= limitBytes - liveBytes;
  }

  public OutOfPoolMemoryException refusal(Allocator allocator, long bytes) {
    synchronized (lock) {
      if (recentCensus == null) {
        recentCensus = new Census.Recent();
      }
      Census census = recentCensus.orTake(liveBytes, 0, this::takeCensus);
      return Diagnoses.ofScope(allocator, bytes, name, stats(), census);
    }
  }

  private Census takeCensus() {
    Census census = new Census();
    holdings.blocksWithChildren().forEach(block -> census.add(block, chargeFor(block)));
    return census;
  }

  /** Counts one more handle on a held block, under the lock. Returns whether it is the first. */
  boolean join(Allocator allocator, Block block) {
    Growth growth = Growth.of(block);
    for (Account account = this; growth != null && account != null; account = account.parent) {
      growth.accounts.add(account); // First, so that no commit goes unseen.
    }
    long bytes = block.liveBytes();
    Account refuser = refuserOf(bytes, block);
    if (refuser != null) {
      throw refuser.refusal(allocator, bytes);
    }
    Share own = shareOf(allocator);
    if (own.sole == null) {
      own.sole = Owners.sole(this, allocator);
    }
    for (Account account = this;
        account != null && !Owners.include(account, block);
        account = account.parent) {
      account.allocations++;
      account.charge(allocator, 1, bytes);
      if (growth != null) {
        account.growing.put(block, bytes);
      }
    }
    return Owners.add(this, own.sole, block);
  }

  /** Counts fewer handles on a held block, under the lock. Returns whether they were the last. */
  boolean leave(Allocator allocator, Block block, int handles) {
    Growth growth = Growth.of(block);
    boolean wereLast = Owners.remove(this, block, handles);
    for (Account account = this;
        account != null && !Owners.include(account, block);
        account = account.parent) {

      account.charge(allocator, -1, -account.chargeFor(block));
      if (growth != null) {
        account.growing.remove(block);
        growth.accounts.remove(account);
      }
    }
    return wereLast;
  }

  /** Brings the charge for a block that grows in place up to date, in this account alone. */
  @Override
  public void recharge(Allocator allocator, Block block, boolean mayRefuse) {
    synchronized (lock) {
      Long charged = growing.get(block);
      if (charged != null) {
        long change = block.liveBytes() - charged;
        if (mayRefuse && !hasRoom(change)) {
          throw refusal(allocator, change);
        }
        long peak = peakBytes;
        growing.put(block, charged + change);
        charge(allocator, 0, change);
        peakBytes = mayRefuse ? peak : peakBytes; // A parent or the device may yet refuse.
      }
    }
  }

  private void charge(Allocator allocator, int blocks, long bytes) {
    Share share = shareOf(allocator);
    share.blocks += blocks;
    share.bytes += bytes;
    liveBytes += bytes;
    peakBytes = Math.max(peakBytes, liveBytes);
  }

  private Share shareOf(Allocator allocator) {
    if (!shares.containsKey(allocator)) {
      // Only now, so that a buffer that comes and goes finds its share, but closed devices go.
      shares.values().removeIf(share -> share.blocks == 0);
    }
    return shares.computeIfAbsent(allocator, _ -> new Share());
  }
}
