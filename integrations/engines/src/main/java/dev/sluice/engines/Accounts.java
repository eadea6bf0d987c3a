package dev.sluice.engines;

import static dev.sluice.internal.Sizes.KIB;
import static java.util.Objects.requireNonNull;

import dev.sluice.Scope;
import dev.sluice.internal.Engine;
import dev.sluice.internal.NativeAllocator;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Counts small blocks against the scope that their thread has entered, although the shim serves
 * them from shared slabs without asking. The scope is charged a little ahead, and the shim spends
 * that credit. An account opens at a thread's first small block in a scope, closes when the thread
 * leaves or enters another, and lasts until its last block is freed. Thread-safe.
 */
final class Accounts {
  private static final long MIN_ADVANCE_BYTES = 4 * KIB;
  private static final long MAX_ADVANCE_BYTES = 128 * KIB;
  private static final ThreadLocal<@Nullable Account> OPEN = new ThreadLocal<>();

  private final Map<Long, Account> byAddress = new ConcurrentHashMap<>();
  private final NativeAllocator pool;

  Accounts(NativeAllocator pool) {
    this.pool = pool;
  }

  /** Returns the address of the calling thread's account, or 0 if it has entered no scope. */
  long current() {
    Account account = OPEN.get();
    if (account == null) {
      Scope scope = Engine.get().enteredScope();
      if (scope == null) {
        return 0;
      }
      account = new Account(scope);
      byAddress.put(account.address, account);
      OPEN.set(account);
    }
    return account.address;
  }

  /** Adds at least the given credit to the calling thread's account, and returns how much. */
  long charge(long address, long neededBytes) {
    Account account = requireNonNull(byAddress.get(address));
    long advance = Math.clamp(account.holds.get() / 2, MIN_ADVANCE_BYTES, MAX_ADVANCE_BYTES);
    long bytes = pool.charge(account.scope, neededBytes, neededBytes + advance);
    account.holds.addAndGet(bytes);
    Shim.addCredit(address, bytes);
    return bytes;
  }

  void refund(long address, long bytes) {
    requireNonNull(byAddress.get(address)).refund(bytes);
  }

  void refundAllCredit() {
    byAddress.values().forEach(account -> account.settle(true));
  }

  void closeCurrent() {
    Shim.forgetAccount();
    Account account = OPEN.get();
    if (account != null) {
      OPEN.set(null);
      account.settle(false);
      account.release(1);
    }
  }

  private final class Account {
    final Scope scope;
    final long address;

    /** The bytes charged, plus one while it is open. At zero nothing can reach the shim's half. */
    final AtomicLong holds = new AtomicLong(1);

    /** Guarded by the monitor. */
    private boolean isOpen = true;

    Account(Scope scope) {
      address = Shim.openAccount(pool.maySleep(scope));
      if (address == 0) {
        throw new OutOfMemoryError("malloc has no memory for an account");
      }
      this.scope = scope;
    }

    synchronized void settle(boolean staysOpen) {
      if (isOpen) {
        isOpen = staysOpen;
        refund(Shim.takeCredit(address, staysOpen));
      }
    }

    void refund(long bytes) {
      pool.refund(scope, bytes);
      release(bytes);
    }

    void release(long count) {
      if (holds.addAndGet(-count) == 0) {
        byAddress.remove(address);
        Shim.deleteAccount(address);
      }
    }
  }
}
