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
 * <p>An {@link Operation} is an entry in the {@link Ledger} of each of its blocks, not a count: it
 * keeps a block in place, and makes a closed one pending. One lock guards all ledgers, so that an
 * operation enters all of its own in one step and no cycle of waits can form. Nothing blocks under
 * it, and a block with no operation never takes it.
 */
public final class Ordering {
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

  private Ordering() {}

  /** Waits until a range of a pinned block may be accessed. */
  public static void await(Block block, long offset, long bytes, Mode mode) {
    if (block.hasLedger() && bytes > 0) {
      await(List.of(new Use(block, offset, offset + bytes, mode)));
    }
  }

  public static void await(List<Use> uses) {
    Conflicts conflicts = conflictsOf(uses);
    conflicts.all.forEach(Operation::awaitEnd);
    Failures.rethrow(Operation.failureOfReading(conflicts.inputs));
    synchronized (LOCK) {
      for (Use use : uses) {
        Ledger ledger = Ledger.of(use.block);
        if (ledger != null) {
          if (use.mode == Mode.OVERWRITE) {
            ledger.overwrite(use.from, use.to);
          }
          forgetIfBlank(use.block, ledger);
        }
      }
    }
  }

  public static Conflicts conflictsOf(List<Use> uses) {
    Set<Operation> inputs = new HashSet<>();
    Set<Operation> all = new HashSet<>();
    synchronized (LOCK) {
      for (Use use : uses) {
        Ledger ledger = Ledger.of(use.block);
        if (ledger != null && use.mode != Mode.OVERWRITE) {
          ledger.addWriters(use.from, use.to, inputs);
        }
        if (ledger != null && use.mode != Mode.READ) {
          ledger.addUsers(use.from, use.to, all);
        } else if (ledger != null) {
          ledger.addBorrowers(use.from, use.to, all);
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
        Ledger ledger = Ledger.of(use.block);
        if (use.mode != Mode.READ && ledger != null && ledger.previousTenant != null) {
          all.add(ledger.previousTenant);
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
      if (earlier.ledgers != null) {
        enter(earlier, new Use(block, 0, bytes, Mode.READ), Set.of());
        requireNonNull(Ledger.of(block)).previousTenant = earlier;
      }
    }
  }

  private static void enter(Operation operation, Use use, Set<Operation> waitedFor) {
    Ledger known = Ledger.of(use.block);
    Ledger ledger = known != null ? known : new Ledger(use.block);
    if (!ledger.isUnfinished(operation)) {
      // First, so that the operation leaves this ledger whatever fails below.
      requireNonNull(operation.ledgers).add(ledger);
      if (known == null) {
        use.block.setLedger(ledger);
      }
      ledger.admit(operation, waitedFor);
    }
    if (use.mode == Mode.READ || use.mode == Mode.BORROW) {
      ledger.recordRead(use.from, use.to, operation, use.mode == Mode.BORROW);
    } else {
      ledger.recordWrite(use.from, use.to, operation);
    }
  }

  /**
   * Takes an operation out of its ledgers, and releases the blocks that waited only for it. If this
   * throws, another call goes on where it stopped.
   */
  static void end(Operation operation, boolean hasFailed) {
    for (Runnable release; (release = leaveUntilRelease(operation, hasFailed)) != null; ) {
      release.run();
    }
  }

  private static @Nullable Runnable leaveUntilRelease(Operation operation, boolean hasFailed) {
    synchronized (LOCK) {
      List<Ledger> ledgers = operation.ledgers;
      while (ledgers != null && !ledgers.isEmpty()) {
        Ledger ledger = ledgers.removeLast();
        ledger.end(operation, hasFailed);
        Block block = ledger.block;
        if (Ledger.of(block) != ledger) {
          continue; // The block went on in queue order.
        }
        if (!ledger.isBusy() && ledger.whenIdle != null) {
          block.setLedger(null);
          return ledger.whenIdle;
        }
        forgetIfBlank(block, ledger);
      }
      operation.ledgers = null;
      return null;
    }
  }

  private static void forgetIfBlank(Block block, Ledger ledger) {
    ledger.tidy();
    if (ledger.isBlank()) {
      block.setLedger(null);
    }
  }

  /** Waits for all operations on a block that is moving. */
  public static void awaitIdle(Block block) {
    if (block.hasLedger()) {
      List<Operation> unfinished;
      synchronized (LOCK) {
        Ledger ledger = Ledger.of(block);
        unfinished = ledger == null ? List.of() : ledger.unfinished();
      }
      unfinished.forEach(Operation::awaitEnd);
    }
  }

  /**
   * Puts off the release of a block that has lost its last holder, unless its operations have all
   * ended.
   *
   * @param deferral runs under the lock, and gives what to do when they have
   */
  public static boolean deferRelease(Block block, Supplier<@Nullable Runnable> deferral) {
    if (!block.hasLedger()) {
      return false;
    }
    synchronized (LOCK) {
      Ledger ledger = Ledger.of(block);
      if (ledger == null || !ledger.isBusy()) {
        block.setLedger(null);
        return false;
      }
      ledger.whenIdle = deferral.get();
      return true;
    }
  }
}
