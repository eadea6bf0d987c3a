package dev.sluice.core.sync;

import static java.util.Objects.requireNonNull;

import dev.sluice.DeviceException;
import dev.sluice.Fence;
import dev.sluice.core.device.CopyQueues;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.device.Submission;
import dev.sluice.core.util.Callbacks;
import dev.sluice.core.util.Failures;
import dev.sluice.core.util.Handlers;
import dev.sluice.core.util.Retry;
import dev.sluice.core.util.Uninterruptibles;
import dev.sluice.core.util.Workers;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Work in the background, from waiting for its conflicts to its end: a transfer, a prefetch, or
 * what a caller has submitted to a queue.
 *
 * <p>It takes no thread while it waits, unless a driver keeps the one that submits it. A conflict
 * that runs on the same device only has to be submitted, since the device can wait for its fence;
 * any other has to end.
 *
 * <p>Once it is in an access log, others wait for it, so it ends even if the Java heap is full: a
 * step that allocates either makes it fail or is repeated.
 */
public class Operation implements Fence {
  private static final Consumer<Operation> LAUNCH =
      Handlers.catching(Operation::launch, Operation::failToLaunch);
  private static final Consumer<Operation> WATCH =
      Handlers.catching(Operation::watch, Operation::abort);
  private static final Retry<Operation> DISPATCH = new Retry<>(Operation::dispatch);
  private static final Retry<Operation> LEAVE = new Retry<>(Operation::leave);
  private static final Retry<Runnable> NOTIFY = new Retry<>(Runnable::run);

  /** An executor that throws may still have queued its task, so each stage is claimed once. */
  private enum Stage {
    WAITING,
    LAUNCHED,
    WATCHED
  }

  /** The device that is expected to run this, if one is. */
  private final @Nullable CopyQueues gpu;

  /**
   * The access logs that this is entered in; null once it has left them. Guarded by the hazard
   * tracker.
   */
  @Nullable List<AccessLog> accessLogs = new ArrayList<>(2);

  /** Set by the hazard tracker, before this enters an access log. */
  volatile HazardTracker.Conflicts conflicts = HazardTracker.Conflicts.NONE;

  private final AtomicInteger blockers = new AtomicInteger(1);

  /** Opens when a device has the work, or at the end. */
  private final CountDownLatch submitted = new CountDownLatch(1);

  /** Opens last of all, so that whoever awaits this finds its blocks released. */
  private final CountDownLatch done = new CountDownLatch(1);

  // Added to under this object's monitor.
  private final Queue<Runnable> onSubmission = new ConcurrentLinkedQueue<>();
  private final Queue<Runnable> onEnd = new ConcurrentLinkedQueue<>();

  private Stage stage = Stage.WAITING;
  private @Nullable DeviceTask task;

  /** What a device has taken. It becomes the submission once a watcher has it. */
  private @Nullable Submission onDevice;

  private volatile @Nullable Submission submission;
  private volatile @Nullable Throwable failure;
  private volatile boolean hasEnded;
  private volatile boolean isFailureReported;
  private volatile boolean isFailureInherited;

  /** The last of the release actions that the end has handed to {@link Callbacks}, or 0. */
  private volatile long lastCallback;

  public Operation(@Nullable CopyQueues gpu) {
    this.gpu = gpu;
  }

  /** Returns the end of the work before a caller's own event. */
  public static Operation behind(CopyQueues gpu, Object event) {
    Operation adopted = new Operation(gpu);
    adopted.follow(() -> gpu.submitBehind(event), List.of(), HazardTracker.Conflicts.NONE);
    return adopted;
  }

  public static Operation ended() {
    Operation nothing = new Operation(null);
    nothing.end(null);
    return nothing;
  }

  public static Operation of(Fence fence) {
    if (requireNonNull(fence, "fence") instanceof Operation own) {
      return own;
    }
    throw new IllegalArgumentException("not a fence from Sluice: " + fence.getClass().getName());
  }

  /**
   * Runs work on pinned blocks after the given fences or, if null, after what it conflicts with.
   */
  public final void start(
      DeviceTask task, List<HazardTracker.Use> uses, @Nullable Set<Operation> fences) {
    if (uses.isEmpty()) {
      end(null);
      return;
    }
    this.task = task;
    Handlers.tryCatch(
        () -> enter(task, uses, fences),
        cause -> {
          if (claim(Stage.LAUNCHED)) {
            isFailureReported = true;
            end(cause);
            Failures.rethrow(cause);
          }
        });
  }

  private void enter(
      DeviceTask task, List<HazardTracker.Use> uses, @Nullable Set<Operation> fences) {
    HazardTracker.begin(this, uses, fences == null ? null : HazardTracker.instead(fences, uses));
    HazardTracker.Conflicts found = conflicts;
    for (Operation earlier : found.all()) {
      boolean deviceCanWait =
          earlier.runsOn(gpu) && !(found.inputs().contains(earlier) && task.mayReadWhenSubmitted());
      blockers.incrementAndGet();
      earlier.then(deviceCanWait, this::unblock);
    }
    if (blockers.decrementAndGet() == 0) {
      if (task.isQuickToSubmit()) {
        LAUNCH.accept(this);
      } else {
        dispatch();
      }
    }
  }

  /**
   * Follows work that a device already has, and that has waited for these conflicts. If this
   * throws, it has waited for the work, since nothing else keeps that memory from being reused.
   */
  final void follow(
      Supplier<Submission> fence, List<HazardTracker.Use> uses, HazardTracker.Conflicts waitedFor) {
    Handlers.tryCatch(
        () -> {
          onDevice = fence.get();
          HazardTracker.begin(this, uses, waitedFor);
          handToWatcher();
        },
        cause -> {
          failToLaunch(cause);
          Failures.rethrow(cause);
        });
  }

  public final boolean runsOn(@Nullable CopyQueues device) {
    return gpu != null && gpu == device;
  }

  /** Runs a brief action at the end, or already once a device has the work. */
  private void then(boolean atSubmission, Runnable action) {
    synchronized (this) {
      if (!hasEnded && !(atSubmission && submission != null)) {
        (atSubmission ? onSubmission : onEnd).add(action);
        return;
      }
    }
    action.run();
  }

  private synchronized boolean claim(Stage next) {
    boolean isFirst = stage.compareTo(next) < 0;
    stage = isFirst ? next : stage;
    return isFirst;
  }

  private void unblock() {
    if (blockers.decrementAndGet() == 0) {
      try {
        DISPATCH.run(this);
      } catch (OutOfMemoryError noThread) {
        if (claim(Stage.LAUNCHED)) {
          end(noThread);
        }
      }
    }
  }

  private void dispatch() {
    boolean mayWaitForKernels =
        requireNonNull(task).isPageable()
            && !Submission.callersWorkBefore(unfinishedSubmissions(conflicts.all())).isEmpty();
    (mayWaitForKernels ? Workers.PAGEABLE : Workers.SHARED).execute(() -> LAUNCH.accept(this));
  }

  private void launch() {
    if (claim(Stage.LAUNCHED)) {
      checkInputs();
      onDevice = requireNonNull(task).submit(unfinishedSubmissions(conflicts.all()));
      if (onDevice != null) {
        handToWatcher();
      } else {
        awaitConflicts();
        checkInputs();
        task.runHere();
        end(null);
      }
    }
  }

  private void failToLaunch(Throwable cause) {
    if (onDevice == null) {
      abort(cause);
    } else {
      WATCH.accept(this); // Here, unless a watcher has begun to.
      publish();
    }
  }

  private void abort(Throwable cause) {
    if (cause instanceof OutOfMemoryError) {
      drain(); // The handler that would have done so may have been skipped.
    }
    end(hasEnded ? failure : cause);
  }

  /** Waits for whatever queue may have got the work. */
  void drain() {
    if (gpu != null) {
      gpu.drain();
    }
  }

  private void handToWatcher() {
    // In line at the watcher before any work that waits for this can be.
    requireNonNull(onDevice).queue.watcher.execute(() -> WATCH.accept(this));
    publish();
  }

  private void publish() {
    synchronized (this) {
      submission = onDevice;
    }
    submitted.countDown();
    runAll(onSubmission);
  }

  public static List<Submission> unfinishedSubmissions(Set<Operation> operations) {
    List<Submission> submissions = new ArrayList<>();
    for (Operation operation : operations) {
      Submission onDevice = operation.submission;
      if (onDevice != null && !operation.hasEnded) {
        submissions.add(onDevice);
      }
    }
    return submissions;
  }

  private void watch() {
    if (claim(Stage.WATCHED)) {
      requireNonNull(onDevice).close();
      awaitConflicts();
      checkInputs();
      end(null);
    }
  }

  private void awaitConflicts() {
    if (!conflicts.all().isEmpty()) {
      conflicts.all().forEach(Operation::awaitEnd);
    }
  }

  private void checkInputs() {
    Throwable inherited = failureOfReading(conflicts.inputs());
    isFailureInherited = inherited != null;
    Failures.rethrow(inherited);
  }

  public final void end(@Nullable Throwable cause) {
    failure = cause;
    long earlierCallback = Callbacks.last();
    try {
      LEAVE.run(this);
    } finally {
      lastCallback = Callbacks.last() == earlierCallback ? 0 : Callbacks.last();
      submitted.countDown();
      done.countDown();
      runAll(onSubmission);
      runAll(onEnd);
    }
  }

  private void leave() {
    if (failure != null) {
      // This took its conflicts' place in the access logs, so it cannot end while a device runs
      // them.
      awaitConflicts();
    }
    conflicts = HazardTracker.Conflicts.NONE;
    synchronized (this) {
      hasEnded = true;
    }
    HazardTracker.end(this, failure != null);
    afterEnd(failure != null);
  }

  /**
   * Runs when this has left its access logs, before anyone who waits for it goes on. It is repeated
   * if the Java heap is full.
   */
  protected void afterEnd(boolean hasFailed) {}

  private static void runAll(Queue<Runnable> waiting) {
    for (Runnable action = waiting.poll(); action != null; action = waiting.poll()) {
      action.run();
    }
  }

  /** Returns what a reader of these operations' results has to throw, if one has failed. */
  public static @Nullable Throwable failureOfReading(Set<Operation> writers) {
    for (Operation writer : writers) {
      Throwable failure = writer.failure;
      if (failure != null) {
        // Along a chain of transfers, the first failure is wrapped once.
        return writer.isFailureInherited
            ? failure
            : new DeviceException("the work that wrote these bytes failed: " + failure, failure);
      }
    }
    return null;
  }

  final boolean hasEnded() {
    return hasEnded;
  }

  /** Returns whether a reader of this operation's result has to know about it. */
  final boolean stillMatters() {
    return !hasEnded || (failure != null && !isFailureReported);
  }

  public final void awaitSubmission() {
    Uninterruptibles.await(submitted);
  }

  public final void awaitEnd() {
    Uninterruptibles.await(done);
  }

  @Override
  public final void await() {
    awaitEnd();
    report(Long.MAX_VALUE);
  }

  /** Gives the release actions some time, and throws the failure of this, which has ended. */
  private void report(long nanos) {
    if (lastCallback > 0) {
      Callbacks.awaitUnlessBlocked(lastCallback, nanos);
    }
    isFailureReported = true;
    Failures.rethrow(failure);
  }

  @Override
  public final boolean await(Duration timeout) {
    long start = System.nanoTime();
    long nanos = Math.max(0, TimeUnit.NANOSECONDS.convert(timeout));
    if (!Uninterruptibles.await(done, nanos)) {
      return false;
    }
    report(nanos - (System.nanoTime() - start));
    return true;
  }

  @Override
  public final <T> boolean withHandle(Class<T> type, Consumer<? super T> action) {
    requireNonNull(type, "type");
    requireNonNull(action, "action");
    awaitSubmission();
    Submission running = submission;
    if (running != null) {
      DeviceContext device = running.queue.copyQueues.device;
      if (running.withHandle(handle -> action.accept(device.pick(type, List.of(handle))))) {
        return true;
      }
    }
    await();
    return false;
  }

  @Override
  public final boolean isDone() {
    return done.getCount() == 0;
  }

  /** Nobody may ever look at the future, so a failure does not count as reported by it. */
  @Override
  public final CompletableFuture<Void> toFuture() {
    CompletableFuture<Void> future = new CompletableFuture<>();
    Runnable complete =
        () -> {
          awaitEnd();
          Callbacks.awaitUnlessBlocked(lastCallback, Long.MAX_VALUE);
          Throwable cause = failure;
          if (cause == null) {
            future.complete(null);
          } else {
            future.completeExceptionally(new CompletionException(cause));
          }
        };
    // The caller's callbacks must not run on a thread that other transfers need.
    Runnable task = () -> NOTIFY.run(complete);
    Runnable handOver =
        () -> {
          var _ = CompletableFuture.runAsync(task);
        };
    then(false, () -> NOTIFY.run(handOver));
    return future;
  }
}
