package dev.sluice.core.device;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.core.util.Uninterruptibles;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Chooses the queue for a copy, and makes queues as they are needed.
 *
 * <p>A queue runs in order, so a copy that waits for a kernel holds up all behind it. A busy queue
 * therefore takes only more of the same {@link Use}, and an idle one takes anything.
 */
final class QueuePool {
  /** One for each lane of a staged copy. */
  private static final int MAX_ALIKE = StagingRing.SLOTS;

  private static final int MAX_WAITING = 8;
  private static final long CLOSE_NANOS = TimeUnit.SECONDS.toNanos(10);

  /**
   * What may share a queue.
   *
   * @param mayBlock whether the submitting thread may stay in the driver, with the queue's monitor
   * @param awaited the callers' queues and events that the work waits for
   */
  record Use(CopyQueues.Direction direction, boolean mayBlock, Set<Object> awaited) {
    /**
     * Not a record's equals, whose bootstrap leaves the JDK a soft reference to our class loader.
     */
    boolean isLike(Use other) {
      return direction == other.direction
          && mayBlock == other.mayBlock
          && awaited.equals(other.awaited);
    }

    boolean waits() {
      return !awaited.isEmpty();
    }
  }

  private static final class Member {
    final DeviceQueue queue;
    Use use;
    int unfinished;

    Member(DeviceQueue queue, Use use) {
      this.queue = queue;
      this.use = use;
    }

    boolean isWaiting() {
      return unfinished > 0 && use.waits();
    }
  }

  private static final Comparator<Member> LEAST_HELD_UP =
      Comparator.comparing(Member::isWaiting).thenComparingInt(member -> member.unfinished);

  private final CopyQueues gpu;

  /** Guarded by this object's monitor, as is each member. It only grows. */
  private final List<Member> members = new ArrayList<>();

  QueuePool(CopyQueues gpu) {
    this.gpu = gpu;
  }

  /** Submits to the queue that suits a use, which is busy until the result is closed. */
  Submission submit(Use use, Function<DeviceQueue, Submission> submit) {
    Member member = claim(use);
    try {
      Runnable release = () -> release(member);
      Submission submission = submit.apply(member.queue);
      submission.afterClose = release;
      return submission;
    } catch (RuntimeException | Error e) {
      release(member);
      throw e;
    }
  }

  private synchronized Member claim(Use use) {
    Member member = choose(use);
    if (member.unfinished++ == 0 || (use.waits() && !member.isWaiting())) {
      member.use = use;
    }
    return member;
  }

  private Member choose(Use use) {
    List<Member> alike = where(member -> member.unfinished > 0 && member.use.isLike(use));
    if (alike.size() >= (use.waits() ? 1 : MAX_ALIKE)) {
      return leastHeldUp(alike);
    }
    if (use.waits() && where(Member::isWaiting).size() >= MAX_WAITING) {
      return leastHeldUp(where(Member::isWaiting));
    }
    for (Member member : members) {
      if (member.unfinished == 0) {
        return member;
      }
    }
    try {
      return open(use);
    } catch (OutOfPoolMemoryException full) {
      // A queue takes device memory, and this copy may be the spill that makes room.
      if (members.isEmpty()) {
        throw full;
      }
      return leastHeldUp(alike.isEmpty() ? members : alike);
    }
  }

  private Member open(Use use) {
    Member member = new Member(new DeviceQueue(gpu, "copies", gpu.driver::createQueue), use);
    members.add(member);
    try {
      member.queue.open();
      return member;
    } catch (RuntimeException | Error e) {
      members.removeLast();
      throw e;
    }
  }

  private List<Member> where(Predicate<Member> condition) {
    List<Member> found = new ArrayList<>();
    for (Member member : members) {
      if (condition.test(member)) {
        found.add(member);
      }
    }
    return found;
  }

  private static Member leastHeldUp(List<Member> candidates) {
    return candidates.stream().min(LEAST_HELD_UP).orElseThrow();
  }

  private synchronized void release(Member member) {
    member.unfinished--;
    notifyAll();
  }

  /** Waits for every queue. It allocates nothing, and lets other copies start meanwhile. */
  void drain() {
    DeviceQueue queue;
    for (int i = 0; (queue = queueAt(i)) != null; i++) {
      queue.drain();
    }
  }

  private synchronized @Nullable DeviceQueue queueAt(int index) {
    return index < members.size() ? members.get(index).queue : null;
  }

  /** Closes the queues. Only adopted fences may be unfinished, since they hold no buffer. */
  synchronized void close() {
    Uninterruptibles.awaitOn(
        this, () -> where(member -> member.unfinished > 0).isEmpty(), CLOSE_NANOS);
    members.forEach(member -> member.queue.close());
  }
}
