package dev.sluice.core.reclaim;

import dev.sluice.Buffer;
import dev.sluice.DeviceException;
import dev.sluice.MemoryKind;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.PoolUnavailableException;
import dev.sluice.core.alloc.Allocator;
import dev.sluice.core.alloc.ChunkManager;
import dev.sluice.core.alloc.ReclaimEffort;
import dev.sluice.core.device.CaptureGate;
import dev.sluice.core.device.HostRegistrationCache;
import dev.sluice.core.leak.LeakDetector;
import dev.sluice.core.sleep.Tenants;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.HostRegistrar;
import java.io.UncheckedIOException;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The steps that make room after a refusal, cheapest first. If all fail, it throws. */
public final class ReclaimChain {
  /** How often a step is repeated when other threads take the memory that it has freed. */
  private static final int MAX_ROUNDS = 32;

  /** Set when the first scope allows sleeping. */
  public static volatile @Nullable Sleepers sleepers;

  private final Allocator allocator;
  private final Compactor compactor;
  private final Spiller spiller;
  private final Housekeeper housekeeper;

  /** The device's count of leaks after the last pass whose collection found none. */
  private volatile long leaksAtFruitlessCollection;

  /**
   * An earlier collection says little about the first refusal under a limit, so it gets its own.
   */
  private final AtomicBoolean isFirstRefusal = new AtomicBoolean(true);

  ReclaimChain(Allocator allocator, Compactor compactor, Spiller spiller, Housekeeper housekeeper) {
    this.allocator = allocator;
    this.compactor = compactor;
    this.spiller = spiller;
    this.housekeeper = housekeeper;
  }

  public void noteNewLimit() {
    isFirstRefusal.set(true);
  }

  /** One leak long ago must not put a full collection before every spill from then on. */
  private boolean isCollectionPromising() {
    long leaks = allocator.device.leaks.found.get();
    return leaks > leaksAtFruitlessCollection || (leaks > 0 && LeakDetector.isCollectionDue());
  }

  /** Returns what a cheap allocation gives, or nothing if it is refused. */
  public static Optional<Buffer> cheaply(Supplier<Buffer> allocation) {
    try {
      return Optional.of(allocation.get());
    } catch (OutOfPoolMemoryException refusal) {
      return Optional.empty();
    }
  }

  /** Frees what it can, and repeats a refused attempt after each step. */
  <T> T run(
      long bytes, ReclaimEffort effort, OutOfPoolMemoryException refusal, Supplier<T> attempt) {
    Pass<T> pass = new Pass<>(bytes, refusal, attempt);
    if (bytes <= allocator.chunkManager.limitBytes()) {
      try {
        pass.run(effort);
      } catch (OutOfMemoryError e) {
        if (pass.result == null) { // Or that memory would be lost.
          throw e;
        }
      }
    }
    if (pass.result != null) {
      return pass.result;
    }
    // A diagnosis walks every block, so only a failure that a caller will see gets one.
    throw effort == ReclaimEffort.CHEAP
        ? pass.refusal
        : effort == ReclaimEffort.QUIET
            ? pass.briefFailure()
            : OomDiagnoser.ofReclaim(
                allocator,
                bytes,
                pass.refusal,
                List.copyOf(pass.tried),
                !LeakDetector.isCollectionIgnored());
  }

  private final class Pass<T> implements Sleepers.Request {
    private final long bytes;
    private final Supplier<T> attempt;
    private final Compactor.Budget budget;
    private final Set<String> tried = new LinkedHashSet<>();
    private OutOfPoolMemoryException refusal;
    private @Nullable T result;
    private long spilledSinceCompaction;
    private int evictions;
    private long lastShortfall;

    Pass(long bytes, OutOfPoolMemoryException refusal, Supplier<T> attempt) {
      this.bytes = bytes;
      this.refusal = refusal;
      this.attempt = attempt;
      this.budget = compactor.ownBudget();
    }

    void run(ReclaimEffort effort) {
      if (effort == ReclaimEffort.CHEAP) {
        Allocator sibling = siblingInTheWay();
        if (sibling != null) {
          giveBackIdle(sibling);
        }
        succeeds();
        return;
      }
      if (effort == ReclaimEffort.QUIET) {
        // No wait for a capture: the caller may hold a lock that the capture needs.
        step(this::settle);
        step(() -> spill(false));
        return;
      }
      awaitCaptures();
      step(this::settle);
      step(this::unregister);
      boolean collectsEarly = isCollectionPromising();
      step(this::askReclaimers);
      if (effort == ReclaimEffort.RECLAIMERS) {
        step(() -> reclaimFromSibling(false));
        sleep();
        return;
      }
      if (collectsEarly) {
        step(this::collect);
      }
      if (!spiller.candidates.isEmpty()) {
        step(this::compactToSpareSpills);
      }
      // Other threads may bring blocks back as fast as they go, or pin them for a moment.
      for (int round = 0, before = -1; round < MAX_ROUNDS && evictions > before; round++) {
        before = evictions;
        step(() -> spill(true));
        step(this::defragment);
      }
      step(() -> reclaimFromSibling(true));
      sleep();
      if (!collectsEarly) {
        step(this::collect);
      }
      succeeds();
    }

    /** No {@link #step}: a thread that cannot wake its own scope again must not go on. */
    private void sleep() {
      if (!allocator.swap.tenants.isEmpty()) {
        step(this::moveTenantsDown);
      }
      Sleepers scopes = sleepers;
      if (scopes != null && !succeeds()) {
        scopes.makeRoom(allocator, this);
      }
    }

    private void moveTenantsDown() {
      while (!succeeds() && Tenants.moveOneDown(allocator)) {
        tried.add("moving what sleeps here to the disk");
      }
    }

    @Override
    public void noteTried(String step) {
      tried.add(step);
    }

    private void step(Runnable step) {
      if (result == null) {
        try {
          step.run();
        } catch (DeviceException
            | UncheckedIOException
            | OutOfPoolMemoryException
            | PoolUnavailableException e) {
          tried.add("making room, which failed: " + e.getMessage());
        }
        succeedsIfChanged();
      }
    }

    /** Always tries: another thread may have woken, restored or committed the same bytes. */
    @Override
    public boolean succeeds() {
      lastShortfall = 0;
      return succeedsIfChanged();
    }

    private boolean succeedsIfChanged() {
      try {
        if (result == null) {
          allocator.cache.flush();
          long shortfall = shortfall();
          // While the limit is passed by as much as before, the answer is seldom another.
          if (shortfall <= 0
              || shortfall != lastShortfall
              || !(refusal instanceof ChunkManager.OverLimit)) {
            lastShortfall = shortfall;
            result = attempt.get();
          }
        }
      } catch (OutOfPoolMemoryException again) {
        refusal = again;
      }
      return result != null;
    }

    /** Returns by how much the request passes the limit, however well the blocks are packed. */
    @Override
    public long shortfall() {
      ChunkManager chunks = allocator.chunkManager;
      return allocator.usedBytes() + chunks.coveredBytes() + bytes - chunks.limitBytes();
    }

    private void awaitCaptures() {
      CaptureGate gate = allocator.device.gate;
      long first = CaptureGate.MAX_WAIT_NANOS / 10;
      if (!gate.awaitOpen(first)) {
        LeakDetector.collectIfDue(); // The capture may have been dropped.
        gate.awaitOpen(CaptureGate.MAX_WAIT_NANOS - first);
      }
    }

    private void settle() {
      allocator.settle();
      Allocator sibling = siblingInTheWay();
      if (sibling != null) {
        sibling.trim(0);
      }
      tried.add(
          allocator.device.gate.isClosed()
              ? "pending blocks, though a capture bars giving memory back"
              : "pending blocks and idle memory");
    }

    /** Pinning has a limit, which the cached registrations of host pages use too. */
    private void unregister() {
      if (allocator.device.kind() == MemoryKind.PINNED
          && !(refusal instanceof ChunkManager.OverLimit)) {
        HostRegistrar registrar = allocator.device.copyQueues().driver.registrar();
        if (registrar != null) {
          HostRegistrationCache.of(registrar).dropIdle();
          tried.add("unregistering host pages");
        }
      }
    }

    /** Returns the other kind of memory under the GPU's limit, if its memory could help. */
    private @Nullable Allocator siblingInTheWay() {
      Allocator sibling = allocator.sibling;
      if (sibling == null || allocator.device.kind() == MemoryKind.DEVICE) {
        return sibling;
      }
      return shortfall() <= 0 ? sibling : null;
    }

    private static void giveBackIdle(Allocator sibling) {
      sibling.cache.flush();
      sibling.chunkManager.shrinkTo(0);
    }

    /** Has that other kind ask its reclaimers and spill, unless all of it would be too little. */
    private void reclaimFromSibling(boolean spills) {
      Allocator sibling = siblingInTheWay();
      if (sibling == null || sibling.usedBytes() == 0) {
        return;
      }
      boolean isCard = allocator.device.kind() == MemoryKind.DEVICE;
      long limit = (isCard ? allocator : sibling).chunkManager.limitBytes();
      if (!(refusal instanceof ChunkManager.OverLimit) || allocator.usedBytes() + bytes > limit) {
        return;
      }
      Supplier<T> again =
          () -> {
            if (isCard) {
              giveBackIdle(sibling); // The card's goes back by itself.
            }
            T taken = attempt.get();
            result = taken;
            return taken;
          };
      Pass<T> theirs = Reclamation.of(sibling).chain.new Pass<>(bytes, refusal, again);
      theirs.step(theirs::askReclaimers);
      if (spills) {
        theirs.step(() -> theirs.spill(true));
      }
      theirs.tried.forEach(step -> tried.add(step + " on " + sibling.device));
    }

    private void askReclaimers() {
      housekeeper.noteRefusal();
      if (housekeeper.askReclaimers(Math.max(bytes, shortfall()))) {
        tried.add("reclaimers");
      }
      allocator.settle();
    }

    private void compactToSpareSpills() {
      if (shortfall() <= 0 && compactor.isWorthwhile()) {
        tried.add("compaction");
        compactor.compact(budget);
      }
    }

    private void defragment() {
      if (shortfall() <= 0) {
        tried.add("compaction");
        // What a driver refuses can change while the blocks stay as they are.
        compactor.defragment(budget, refusal instanceof ChunkManager.OverLimit, this::succeeds);
      }
    }

    private void spill(boolean waitsForPins) {
      spiller.evictUntil(
          spilled -> {
            spilledSinceCompaction += spilled;
            if (spilled > 0) {
              evictions++;
              tried.add("spilling");
            }
            // Holes that add up to twice the request are better joined than added to.
            if (!succeedsIfChanged()
                && spilledSinceCompaction >= bytes
                && shortfall() <= -bytes
                && compactor.isWorthwhile()) {
              spilledSinceCompaction = 0;
              compactToSpareSpills();
              return succeeds();
            }
            return result != null;
          },
          waitsForPins);
    }

    private void collect() {
      for (int round = 0; round < MAX_ROUNDS && LeakDetector.watchesAny(); round++) {
        long leaks = allocator.device.leaks.found.get();
        if (round > 0 || leaks > leaksAtFruitlessCollection || isFirstRefusal.getAndSet(false)) {
          LeakDetector.collect();
        } else if (!LeakDetector.collectIfDue() && !LeakDetector.isCollectionIgnored()) {
          tried.add("garbage collection, a moment ago");
          return;
        }
        tried.add(
            LeakDetector.isCollectionIgnored()
                ? "garbage collection, which cannot find buffers dropped without close, because -XX:+DisableExplicitGC or the collector ignores System.gc()"
                : "garbage collection");
        if (allocator.device.leaks.found.get() == leaks) {
          if (round == 0) {
            leaksAtFruitlessCollection = leaks;
          }
          return;
        }
        allocator.settle();
        if (succeeds()) {
          return;
        }
        defragment();
        if (succeeds()) {
          return;
        }
      }
    }

    OutOfPoolMemoryException briefFailure() {
      return new OutOfPoolMemoryException(
          "%s cannot allocate %s: %s"
              .formatted(allocator.device, Sizes.format(bytes), refusal.getMessage()),
          refusal);
    }
  }
}
