package dev.sluice.core.reclaim;

import static java.util.Objects.requireNonNull;

import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The blocks that could leave one device, least recently used first. Nothing here allocates, so a
 * move never stops half-way on a full Java heap. Thread-safe.
 *
 * <p>A block that is found leased is parked outside the queue until its last pin goes, so that a
 * full device looks at each lease once.
 */
public final class EvictionQueue {
  /** A block's place in one queue at a time. */
  static final class Link {
    private final @Nullable Spill spill;
    private Link previous = this;
    private Link next = this;
    private volatile boolean isParked;

    Link(@Nullable Spill spill) {
      this.spill = spill;
    }
  }

  /** Closes the ring: the oldest comes next, and the newest before. */
  private final Link ends = new Link(null);

  private int size;
  private int parked;
  private long lastParkedAt;

  /** Makes a block the most recently used, unless it is parked. */
  synchronized void touch(Link link) {
    if (!link.isParked) {
      remove(link);
      link.previous = ends.previous;
      link.next = ends;
      ends.previous.next = link;
      ends.previous = link;
      size++;
    }
  }

  synchronized void remove(Link link) {
    if (link.isParked) {
      link.isParked = false;
      parked--;
    } else if (link.next != link) {
      link.previous.next = link.next;
      link.next.previous = link.previous;
      link.previous = link;
      link.next = link;
      size--;
    }
  }

  /** Takes a block out for as long as it is pinned. */
  synchronized void park(Link link) {
    if (link.next != link) {
      remove(link);
      link.isParked = true;
      parked++;
      lastParkedAt = System.nanoTime();
      // The last pin may have gone too early to see the flag.
      if (!requireNonNull(link.spill).block.isPinned()) {
        unpark(link);
      }
    }
  }

  void unpark(Link link) {
    if (link.isParked) {
      synchronized (this) {
        if (link.isParked) {
          remove(link);
          touch(link);
        }
      }
    }
  }

  /** Returns the least recently used, and makes it the most, so that one which stays is passed. */
  synchronized @Nullable Spill next() {
    Link oldest = ends.next;
    if (oldest != ends) {
      touch(oldest);
    }
    return oldest.spill;
  }

  public synchronized int size() {
    return size;
  }

  public synchronized boolean isEmpty() {
    return size == 0 && parked == 0;
  }

  synchronized boolean hasAnyOrParkedWithin(long nanos) {
    return size > 0 || (parked > 0 && System.nanoTime() - lastParkedAt < nanos);
  }

  synchronized List<Spill> list() {
    List<Spill> all = new ArrayList<>(size);
    for (Link link = ends.next; link != ends; link = link.next) {
      all.add(requireNonNull(link.spill));
    }
    return all;
  }
}
