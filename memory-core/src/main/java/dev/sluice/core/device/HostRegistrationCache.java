package dev.sluice.core.device;

import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static dev.sluice.internal.Sizes.alignDown;
import static dev.sluice.internal.Sizes.alignUp;
import static java.util.Objects.requireNonNull;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.core.device.CommitMap.Run;
import dev.sluice.core.util.Log;
import dev.sluice.core.util.Uninterruptibles;
import dev.sluice.internal.Platform;
import dev.sluice.internal.Settings;
import dev.sluice.spi.HostRegistrar;
import java.lang.foreign.MemorySegment;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The host pages that a driver has locked for DMA, cached up to a cap, least recently used first
 * out.
 *
 * <p>Registering costs about as much as staging a copy, so it is for pages that are used again.
 *
 * <p>A GPU keeps registered pages even after the host has given them back, so they are dropped
 * before any decommit or unmap. A driver also refuses a copy that crosses the edge of a
 * registration. So every copy of host memory is cut into windows here, and the ranges that it
 * leaves pageable are held as windows too, which keeps a registration from appearing under them.
 *
 * <p>Other libraries do not cut their copies, so no edge may lie in memory that they can reach.
 * Wrapped memory is never registered. A new window takes in the whole of each leased block that it
 * touches, and a new lease drops the windows that would split it. Each side publishes itself before
 * it looks for the other, so one of them sees the conflict.
 */
public final class HostRegistrationCache {
  /** Below this, registering costs more than the driver's own staging. */
  private static final long MIN_BYTES = 64 * KIB;

  /** How much a window may take in beyond its copy, unless the copy is larger still. */
  private static final long MAX_EXTRA_BYTES = 256 * MIB;

  /** A copy that is cut more often than this has its windows merged. */
  private static final long BYTES_PER_CUT = 8 * MIB;

  private static final long PAGE = Platform.pageBytes();

  private static final Map<HostRegistrar, HostRegistrationCache> ALL = new ConcurrentHashMap<>();

  /** How many threads are replacing pages. No registration is made meanwhile. */
  private static final AtomicInteger REMAPS = new AtomicInteger();

  /** A range of whole pages, registered or left pageable. */
  public final class Window {
    final long from;
    public final long to;
    public final boolean isRegistered;
    private @Nullable Runnable unregister;
    private int users;

    /** Its first user is registering it, outside the lock. Others wait. */
    private boolean isPending;

    /** It takes no new user, and is dropped once the last has gone. */
    private boolean isRetiring;

    /**
     * The driver has refused to unregister it, and may now hold pages that the host has replaced.
     */
    private boolean isStuck;

    private Window(Run pages, boolean isRegistered) {
      this.from = pages.from();
      this.to = pages.to();
      this.isRegistered = isRegistered;
    }

    public void release() {
      synchronized (HostRegistrationCache.this) {
        if (--users == 0) {
          HostRegistrationCache.this.notifyAll();
          if (!isRegistered) {
            windows.remove(from);
          }
        }
      }
    }
  }

  private final HostRegistrar registrar;
  private final long capBytes;

  // Written under this object's monitor, which no allocation from backed memory needs. A lease
  // reads the windows without it.
  private final NavigableMap<Long, Window> windows = new ConcurrentSkipListMap<>();
  private final LinkedHashSet<Window> byLastUse = new LinkedHashSet<>();

  /** The pages that have been copied since they were committed, or lost their registration. */
  private final CommitMap used = new CommitMap(PAGE);

  private long registeredBytes;
  private int captures;

  /**
   * The start and end of each range that a lease has had to clear. It is registered in one piece
   * next time, or buffers that share a page would undo each other's registrations for ever.
   */
  private final NavigableMap<Long, Long> hints = new TreeMap<>();

  private HostRegistrationCache(HostRegistrar registrar) {
    this.registrar = registrar;
    this.capBytes =
        Settings.amount("sluice.register.cap", "25%").applyAsLong(Pool.HOST.device(0).totalBytes());
  }

  public static HostRegistrationCache of(HostRegistrar registrar) {
    return ALL.computeIfAbsent(registrar, HostRegistrationCache::new);
  }

  /** Returns whether a copy would have this kind of memory registered, room permitting. */
  public boolean wouldRegister(ManagedChunk host) {
    return capBytes > 0
        && host.device.pool() == Pool.HOST
        && host.origin != ManagedChunk.Origin.WRAPPED;
  }

  /** Returns whether a copy that spans this many bytes would. */
  public boolean wouldRegister(ManagedChunk host, long bytes) {
    return wouldRegister(host) && bytes >= MIN_BYTES && bytes <= capBytes;
  }

  /** Returns whether most of a range has not been copied before. */
  public synchronized boolean isFirstUse(Location host, long bytes) {
    Run pages = pagesOf(host, bytes);
    return 2 * Run.bytesOf(used.missingFor(pages.from(), pages.to())) > pages.bytes();
  }

  public synchronized void noteUse(Location host, long bytes) {
    Run pages = pagesOf(host, bytes);
    used.missingFor(pages.from(), pages.to()).forEach(used::add);
  }

  private void forgetUse(Run range) {
    used.committedWithin(range.from(), range.to()).forEach(used::remove);
  }

  private static Run pagesOf(Location host, long bytes) {
    long address = host.memory(bytes).address();
    return new Run(alignDown(address, PAGE), alignUp(address + bytes, PAGE));
  }

  /**
   * Covers a range with windows, in address order. The caller must release each that it has
   * accepted, even if this throws.
   */
  public void cover(Location host, long bytes, Consumer<Window> user) {
    boolean mayRegister = wouldRegister(host.backing(), bytes);
    if (mayRegister) {
      noteUse(host, bytes);
      dropFragments(pagesOf(host, bytes));
    }
    long at = host.memory(bytes).address();
    for (long end = at + bytes; at < end; ) {
      Window window = claim(host, at, end, mayRegister);
      try {
        if (!window.isPending || tryRegister(host, window)) {
          user.accept(window);
          at = window.to;
          continue;
        }
      } catch (RuntimeException | Error e) {
        window.release();
        throw e;
      }
      window.release();
      mayRegister = false; // The pages copy all the same, and the next copy tries again.
    }
  }

  /** Drops the windows inside a range that has many, so that one takes their place. */
  private synchronized void dropFragments(Run pages) {
    List<Window> fragments = registeredIn(pages);
    if (fragments.size() > Math.max(3, pages.bytes() / BYTES_PER_CUT)) {
      for (Window window : fragments) {
        if (window.from >= pages.from() && window.to <= pages.to()) {
          tryDrop(window);
        }
      }
    }
  }

  /** Returns the window at an address, with one more user. Only a new one can be pending. */
  private synchronized Window claim(Location host, long at, long end, boolean mayRegister) {
    Window window = usableAt(at);
    if (window == null) {
      long next = Objects.requireNonNullElse(windows.higherKey(at), Long.MAX_VALUE);
      Run gap = new Run(alignDown(at, PAGE), Math.min(next, alignUp(end, PAGE)));
      window = mayRegister && captures == 0 && REMAPS.get() == 0 ? plan(host, gap) : null;
      if (window == null) {
        window = new Window(gap, false);
        windows.put(window.from, window);
      }
    } else if (window.isRegistered) {
      byLastUse.addLast(window);
    }
    window.users++;
    return window;
  }

  private @Nullable Window usableAt(long address) {
    while (true) {
      Map.Entry<Long, Window> below = windows.floorEntry(address);
      Window window = below != null && below.getValue().to > address ? below.getValue() : null;
      if (window == null || !(window.isPending || window.isRetiring || window.isStuck)) {
        return window;
      }
      if (window.isPending) {
        Uninterruptibles.awaitOn(this, () -> !window.isPending, Long.MAX_VALUE);
      } else if (!retire(window)) {
        throw new DeviceException("the driver keeps an earlier registration of these pages");
      }
    }
  }

  /** Lists a pending window over the start of a gap, or returns null if that stays pageable. */
  private @Nullable Window plan(Location host, Run gap) {
    MemorySegment whole = requireNonNull(host.backing().memory);
    // Only pages that lie wholly inside the chunk are ours to lock.
    long highest = alignDown(whole.address() + whole.byteSize(), PAGE);
    Run wanted = new Run(gap.from(), Math.min(gap.to(), highest));
    if (wanted.bytes() <= 0) {
      return null;
    }
    for (Run start : List.of(withHints(wanted), wanted)) {
      Run pages = withLeases(host, start);
      if (pages != null
          && pages.from() >= whole.address()
          && pages.to() <= highest
          && pages.bytes() - wanted.bytes() <= Math.max(MAX_EXTRA_BYTES, wanted.bytes())
          && overlapping(pages).isEmpty()
          && makeRoom(pages.bytes())) {
        return tryList(host, pages);
      }
    }
    return null;
  }

  private Run withHints(Run pages) {
    Map<Long, Long> touched = hintsIn(pages);
    return new Run(
        touched.keySet().stream().reduce(pages.from(), Math::min),
        touched.values().stream().reduce(pages.to(), Math::max));
  }

  private Map<Long, Long> hintsIn(Run range) {
    Map.Entry<Long, Long> below = hints.floorEntry(range.from());
    boolean reachesIn = below != null && below.getValue() > range.from();
    return hints.subMap(reachesIn ? requireNonNull(below).getKey() : range.from(), range.to());
  }

  /** Widens some pages until they split no leased block, or returns null if it cannot. */
  private static @Nullable Run withLeases(Location host, Run pages) {
    return requireNonNull(host.block()).widenOverLeases(pages, PAGE);
  }

  private boolean makeRoom(long bytes) {
    if (bytes <= capBytes && registeredBytes + bytes > capBytes) {
      for (Window window : List.copyOf(byLastUse)) {
        if (tryDrop(window)) {
          // Or a sweep over more than the cap would register everything, every time.
          forgetUse(new Run(window.from, window.to));
          if (registeredBytes + bytes <= capBytes) {
            break;
          }
        }
      }
    }
    return registeredBytes + bytes <= capBytes;
  }

  private @Nullable Window tryList(Location host, Run pages) {
    Window window = new Window(pages, true);
    windows.put(window.from, window);
    try {
      // A lease that came before the window was listed has not seen it.
      if (pages.equals(withLeases(host, pages))) {
        byLastUse.addLast(window);
        registeredBytes += pages.bytes();
        window.isPending = true;
        return window;
      }
      return null;
    } finally {
      if (!window.isPending) {
        windows.remove(window.from);
      }
    }
  }

  /**
   * Has the driver lock a pending window, while other copies go on. Returns false, and drops the
   * window, if the pages cannot be locked just now.
   */
  private boolean tryRegister(Location host, Window window) {
    Runnable unregister = null;
    try {
      MemorySegment whole = requireNonNull(host.backing().memory);
      unregister =
          registrar.register(whole.asSlice(window.from - whole.address(), window.to - window.from));
      return true;
    } catch (OutOfPoolMemoryException e) {
      return false;
    } finally {
      synchronized (this) {
        window.unregister = unregister;
        window.isPending = false;
        notifyAll();
        if (unregister == null) {
          window.isRetiring = true;
          registeredBytes -= window.to - window.from;
          byLastUse.remove(window);
          windows.remove(window.from);
        }
      }
    }
  }

  /** Drops a registered window once its copies have ended. Returns false if the driver refuses. */
  private boolean retire(Window window) {
    window.isRetiring = true;
    Uninterruptibles.awaitOn(this, () -> window.users == 0, Long.MAX_VALUE);
    return windows.get(window.from) != window || tryDrop(window);
  }

  private boolean tryDrop(Window window) {
    if (window.users > 0 || (window.isStuck && captures > 0)) {
      return false;
    }
    Runnable unregister = window.unregister;
    if (unregister != null) {
      try {
        unregister.run();
      } catch (RuntimeException e) {
        if (!window.isStuck) {
          Log.warn("unregistering host memory failed", e);
        }
        window.isStuck = true;
        return false;
      }
      window.unregister = null;
      window.isRetiring = true;
      registeredBytes -= window.to - window.from;
    }
    byLastUse.remove(window);
    windows.remove(window.from);
    return true;
  }

  /** Drops the registrations that no copy is using. */
  public synchronized void dropIdle() {
    List.copyOf(byLastUse).forEach(this::tryDrop);
  }

  /**
   * Drops all registrations, and makes none until {@link #endCapture}. Dropping one would spoil a
   * capture, and a lease cannot wait for its end.
   */
  public synchronized void beginCapture() {
    captures++;
    registeredIn(new Run(0, Long.MAX_VALUE)).forEach(this::retire);
  }

  public synchronized void endCapture() {
    captures--;
  }

  /**
   * Sees to it that no edge of a registration lies in a range of a chunk that is now leased.
   *
   * @param mayHaveNeighbours whether other blocks may share the range's pages
   */
  public static void clearEdges(
      ManagedChunk backing, long offset, long bytes, boolean mayHaveNeighbours) {
    MemorySegment memory = backing.memory;
    if (!ALL.isEmpty() && memory != null && bytes > 0) {
      long from = memory.address() + offset;
      Run leased = new Run(from, from + bytes);
      for (HostRegistrationCache registrations : ALL.values()) {
        if (registrations.wouldRegister(backing) && registrations.splits(leased)) {
          registrations.clear(leased, mayHaveNeighbours);
        }
      }
    }
  }

  private boolean splits(Run range) {
    return registeredIn(range).stream()
        .anyMatch(window -> window.from > range.from() || window.to < range.to());
  }

  private synchronized void clear(Run leased, boolean leavesHint) {
    List<Window> touched = registeredIn(leased);
    if (leavesHint && !touched.isEmpty()) {
      Run hint =
          withHints(
              new Run(
                  Math.min(touched.getFirst().from, alignDown(leased.from(), PAGE)),
                  Math.max(touched.getLast().to, alignUp(leased.to(), PAGE))));
      hintsIn(hint).clear();
      hints.put(hint.from(), hint.to());
    }
    touched.forEach(this::retire);
  }

  /**
   * Drops what is registered in some memory that is about to go back. Returns false if a copy or
   * the driver prevents it.
   */
  static boolean dropAll(@Nullable MemorySegment memory) {
    return dropAll(memory, false);
  }

  private static boolean dropAll(@Nullable MemorySegment memory, boolean waitsForCopies) {
    boolean isClear = true;
    if (memory != null && memory.byteSize() > 0 && !ALL.isEmpty()) {
      Run range = new Run(memory.address(), memory.address() + memory.byteSize());
      for (HostRegistrationCache registrations : ALL.values()) {
        synchronized (registrations) {
          registrations.hintsIn(range).clear();
          registrations.forgetUse(range);
          for (Window window : registrations.registeredIn(range)) {
            isClear &=
                waitsForCopies ? registrations.retire(window) : registrations.tryDrop(window);
          }
        }
      }
    }
    return isClear;
  }

  /**
   * Replaces pages that a neighbour's copy could register at any moment. Returns false, without
   * running the action, if a registration stays.
   */
  public static boolean tryRemap(MemorySegment pages, boolean waitsForCopies, Runnable remap) {
    REMAPS.incrementAndGet();
    try {
      boolean isClear = dropAll(pages, waitsForCopies);
      if (isClear) {
        remap.run();
      }
      return isClear;
    } finally {
      REMAPS.decrementAndGet();
    }
  }

  private List<Window> registeredIn(Run range) {
    return overlapping(range).stream().filter(window -> window.isRegistered).toList();
  }

  private List<Window> overlapping(Run range) {
    long first = Objects.requireNonNullElse(windows.floorKey(range.from()), range.from());
    return windows.subMap(first, range.to()).values().stream()
        .filter(window -> window.to > range.from())
        .toList();
  }
}
