package dev.sluice.core.sync;

import static java.util.Objects.requireNonNull;

import dev.sluice.core.heap.Block;
import dev.sluice.core.util.Failures;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Orders accesses after the background work that they conflict with.
 *
 * <p>An {@link Operation} is an entry in the {@link AccessLog} of each of its blocks, not a count:
 * it keeps a block in place, and makes a closed one pending. One lock guards all access logs, so
 * that an operation enters all of its own in one step and no cycle of waits can form. Nothing
 * blocks under it, and a block with no operation never takes it.
 */
public final class HazardTracker {
  private static final Object LOCK = new Object();

  public enum Mode {
    READ,
    /** Reads through another API, and keeps all other readers out meanwhile. */
    BORROW,
    /** Overwrites every byte, so it does not matter whether earlier writers succeeded. */
    OVERWRITE,
    UPDATE
  }

  /** An access to a range of a pinned block, which is not empty. */
  public record Use(Block block, long from, long to, Mode mode) {}

  /**
   * What an operation has to wait for.
   *
   * @param inputs the writers of what it reads, whose failure is its own
   * @param all the inputs, and the users of what it writes
   */
  public record Conflicts(Set<Operation> inputs, Set<Operation> all) {
    public static final Conflicts NONE = new Conflicts(Set.of(), Set.of());
  }

  private HazardTracker() {}

  /** Waits until a range of a pinned block may be accessed. */
  public static void await(Block block, long offset, long bytes, Mode mode) {
    if (block.hasAccessLog() && bytes > 0) {
      await(List.of(new Use(block, offset, offset + bytes, mode)));
    }
  }

  public static void await(List<Use> uses) {
    Conflicts conflicts = conflictsOf(uses);
    conflicts.all.forEach(Operation::awaitEnd);
    Failures.rethrow(Operation.failureOfReading(conflicts.inputs));
    synchronized (LOCK) {
      for (Use use : uses) {
        AccessLog accessLog = AccessLog.of(use.block);
        if (accessLog != null) {
          if (use.mode == Mode.OVERWRITE) {
            accessLog.overwrite(use.from, use.to);
          }
          forgetIfBlank(use.block, accessLog);
        }
      }
    }
  }

  public static Conflicts conflictsOf(List<Use> uses) {
    Set<Operation> inputs = new HashSet<>();
    Set<Operation> all = new HashSet<>();
    synchronized (LOCK) {
      for (Use use : uses) {
        AccessLog accessLog = AccessLog.of(use.block);
        if (accessLog != null && use.mode != Mode.OVERWRITE) {
          accessLog.addWriters(use.from, use.to, inputs);
        }
        if (accessLog != null && use.mode != Mode.READ) {
          accessLog.addUsers(use.from, use.to, all);
        } else if (accessLog != null) {
          accessLog.addBorrowers(use.from, use.to, all);
        }
      }
    }
    all.addAll(inputs);
    return new Conflicts(inputs, all);
  }

  /** Returns a caller's fences, and what the caller cannot know of: blocks' earlier tenants. */
  static Conflicts instead(Set<Operation> fences, List<Use> uses) {
    Set<Operation> all = new HashSet<>(fences);
    synchronized (LOCK) {
      for (Use use : uses) {
        AccessLog accessLog = AccessLog.of(use.block);
        if (use.mode != Mode.READ && accessLog != null && accessLog.previousTenant != null) {
          all.add(accessLog.previousTenant);
        }
      }
    }
    return new Conflicts(fences, all);
  }

  /** Enters an operation, which waits for the conflicts given or else for those found. */
  static void begin(Operation operation, List<Use> uses, @Nullable Conflicts given) {
    synchronized (LOCK) {
      Conflicts conflicts = given != null ? given : conflictsOf(uses);
      operation.conflicts = conflicts;
      uses.forEach(use -> enter(operation, use, conflicts.all));
    }
  }

  /** Makes writes to a block that was reused in queue order wait for its last tenant's work. */
  public static void inherit(Block block, long bytes, Operation earlier) {
    synchronized (LOCK) {
      if (earlier.accessLogs != null) {
        enter(earlier, new Use(block, 0, bytes, Mode.READ), Set.of());
        requireNonNull(AccessLog.of(block)).previousTenant = earlier;
      }
    }
  }

  private static void enter(Operation operation, Use use, Set<Operation> waitedFor) {
    AccessLog known = AccessLog.of(use.block);
    AccessLog accessLog = known != null ? known : new AccessLog(use.block);
    if (!accessLog.isUnfinished(operation)) {
      // First, so that the operation leaves this access log whatever fails below.
      requireNonNull(operation.accessLogs).add(accessLog);
      if (known == null) {
        use.block.setAccessLog(accessLog);
      }
      accessLog.admit(operation, waitedFor);
    }
    if (use.mode == Mode.READ || use.mode == Mode.BORROW) {
      accessLog.recordRead(use.from, use.to, operation, use.mode == Mode.BORROW);
    } else {
      accessLog.recordWrite(use.from, use.to, operation);
    }
  }

  /**
   * Takes an operation out of its access logs, and releases the blocks that waited only for it. If
   * this throws, another call goes on where it stopped.
   */
  static void end(Operation operation, boolean hasFailed) {
    for (Runnable release; (release = leaveUntilRelease(operation, hasFailed)) != null; ) {
      release.run();
    }
  }

  private static @Nullable Runnable leaveUntilRelease(Operation operation, boolean hasFailed) {
    synchronized (LOCK) {
      List<AccessLog> accessLogs = operation.accessLogs;
      while (accessLogs != null && !accessLogs.isEmpty()) {
        AccessLog accessLog = accessLogs.removeLast();
        accessLog.end(operation, hasFailed);
        Block block = accessLog.block;
        if (AccessLog.of(block) != accessLog) {
          continue; // The block went on in queue order.
        }
        if (!accessLog.isBusy() && accessLog.whenIdle != null) {
          block.setAccessLog(null);
          return accessLog.whenIdle;
        }
        forgetIfBlank(block, accessLog);
      }
      operation.accessLogs = null;
      return null;
    }
  }

  private static void forgetIfBlank(Block block, AccessLog accessLog) {
    accessLog.tidy();
    if (accessLog.isBlank()) {
      block.setAccessLog(null);
    }
  }

  /** Returns whether a block has an operation that has not ended. */
  public static boolean isBusy(Block block) {
    if (!block.hasAccessLog()) {
      return false;
    }
    synchronized (LOCK) {
      AccessLog accessLog = AccessLog.of(block);
      return accessLog != null && accessLog.isBusy();
    }
  }

  /** Waits for the operations that a held block has now. */
  public static void awaitIdle(Block block) {
    if (block.hasAccessLog()) {
      List<Operation> unfinished;
      synchronized (LOCK) {
        AccessLog accessLog = AccessLog.of(block);
        unfinished = accessLog == null ? List.of() : accessLog.unfinished();
      }
      unfinished.forEach(Operation::awaitEnd);
    }
  }

  /**
   * Defers the release of a block that has lost its last holder, unless its operations have all
   * ended.
   *
   * @param deferral runs under the lock, and gives what to do when they have
   */
  public static boolean deferRelease(Block block, Supplier<@Nullable Runnable> deferral) {
    if (!block.hasAccessLog()) {
      return false;
    }
    synchronized (LOCK) {
      AccessLog accessLog = AccessLog.of(block);
      if (accessLog == null || !accessLog.isBusy()) {
        block.setAccessLog(null);
        return false;
      }
      accessLog.whenIdle = deferral.get();
      return true;
    }
  }
}
