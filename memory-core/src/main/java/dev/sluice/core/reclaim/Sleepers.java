package dev.sluice.core.reclaim;

import dev.sluice.core.alloc.Allocator;

/** The scopes that may sleep, which a {@link ReclaimChain} asks for room. */
public interface Sleepers {
  /** An allocation that has been refused. */
  interface Request {
    /** Returns by how much it passes the limit. */
    long shortfall();

    /** Tries it again. */
    boolean succeeds();

    /** Notes a step for its diagnosis. */
    void noteTried(String step);
  }

  /** Puts scopes to sleep, and waits for threads to leave others, until a request succeeds. */
  void makeRoom(Allocator allocator, Request request);
}
