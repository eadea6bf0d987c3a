package dev.sluice.core;

import static dev.sluice.internal.Sizes.GIB;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.core.util.Failures;
import dev.sluice.core.util.Uninterruptibles;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.DeviceFence;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.Driver;
import dev.sluice.spi.HostRegistrar;
import dev.sluice.spi.MemoryExchange;
import dev.sluice.spi.QueueDriver;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;

/**
 * A GPU in plain Java: the CPU cannot address its memory, and its queues run nothing until a fence
 * is awaited, so a missing wait shows as wrong bytes. A test can hold its work back or fail it.
 */
public final class LateDriver implements QueueDriver {
  private final DeviceInfo.HostAccess hostAccess;

  final AtomicInteger openChunks = new AtomicInteger();
  final AtomicInteger openFences = new AtomicInteger();
  final AtomicInteger deviceSideWaits = new AtomicInteger();
  final AtomicInteger copiesUntilFailure = new AtomicInteger(-1);
  final AtomicLong registeredBytes = new AtomicLong();
  final AtomicInteger openQueues = new AtomicInteger();
  volatile boolean isClosed;
  volatile RuntimeException attachFailure;
  volatile BooleanSupplier reachesPeers = () -> false;
  Consumer<MemorySegment> onAttach = _ -> {};
  HostRegistrar registrar;
  MemoryExchange exchange;
  private volatile CountDownLatch gate = new CountDownLatch(0);

  public LateDriver(DeviceInfo.HostAccess hostAccess) {
    this.hostAccess = hostAccess;
  }

  public LateDriver() {
    this(DeviceInfo.HostAccess.IMPORTED);
  }

  /** Returns one that registers host pages, as CUDA does. */
  static LateDriver registering() {
    LateDriver driver = new LateDriver(DeviceInfo.HostAccess.PAGEABLE);
    driver.registrar =
        pages -> {
          driver.registeredBytes.addAndGet(pages.byteSize());
          return () -> driver.registeredBytes.addAndGet(-pages.byteSize());
        };
    return driver;
  }

  public Device open() {
    return Driver.open(Pool.VULKAN, "late:0", this);
  }

  /** Stops all queued work until the result is closed. */
  public Pause pause() {
    CountDownLatch closed = new CountDownLatch(1);
    gate = closed;
    return closed::countDown;
  }

  /** Stops all queued work for long enough that a call which does not wait for it goes wrong. */
  void pauseBriefly() {
    CompletableFuture.delayedExecutor(50, TimeUnit.MILLISECONDS).execute(pause()::close);
  }

  public interface Pause extends AutoCloseable {
    @Override
    void close();
  }

  @Override
  public DeviceInfo info() {
    return new DeviceInfo("late", Device.Type.CPU, GIB, GIB / 2, 256, false, hostAccess, "copy");
  }

  @Override
  public long freeBytes() {
    return -1;
  }

  final class Memory implements Chunk {
    private final MemorySegment bytes;
    private final boolean isVisible;
    private volatile boolean isReleased;

    Memory(MemorySegment bytes, boolean isVisible) {
      this.bytes = bytes;
      this.isVisible = isVisible;
      openChunks.incrementAndGet();
    }

    MemorySegment range(long offset, long length) {
      assertThat(isReleased).as("used after release").isFalse();
      return bytes.asSlice(offset, length);
    }

    @Override
    public MemorySegment segment() {
      return isVisible ? bytes : null;
    }

    @Override
    public long address() {
      return 0;
    }

    @Override
    public Handle handle(long offset) {
      return isVisible ? null : new Handle(this, offset);
    }

    @Override
    public void release() {
      isReleased = true;
      openChunks.decrementAndGet();
    }
  }

  @Override
  public Chunk allocate(long bytes) {
    return new Memory(Arena.ofAuto().allocate(bytes), false);
  }

  @Override
  public Chunk wrap(Object handle, long offset, long bytes) {
    return allocate(bytes);
  }

  @Override
  public Chunk allocatePinned(long bytes) {
    return new Memory(Arena.ofAuto().allocate(bytes), true);
  }

  @Override
  public Chunk attach(MemorySegment hostMemory) {
    Failures.rethrow(attachFailure);
    onAttach.accept(hostMemory);
    return new Memory(hostMemory, true);
  }

  /** Pinned memory that the driver knows only as a pointer, as in OpenCL without SVM. */
  @Override
  public Driver memory(MemoryKind kind) {
    return kind != MemoryKind.PINNED
        ? null
        : new Driver() {
          @Override
          public DeviceInfo info() {
            return new DeviceInfo("late", Device.Type.CPU, GIB, GIB, 256, true, hostAccess, "copy");
          }

          @Override
          public long freeBytes() {
            return -1;
          }

          @Override
          public Chunk allocate(long bytes) {
            return allocatePinned(bytes);
          }
        };
  }

  @Override
  public boolean reaches(Driver peer) {
    return reachesPeers.getAsBoolean();
  }

  @Override
  public CommandQueue createQueue() {
    return new LateQueue();
  }

  @Override
  public CommandQueue createWorkQueue() {
    return new LateQueue();
  }

  @Override
  public HostRegistrar registrar() {
    return registrar;
  }

  @Override
  public MemoryExchange exchange() {
    return exchange;
  }

  @Override
  public void close() {
    isClosed = true;
  }

  /** Returns a second chunk on the bytes of another driver's. */
  Chunk alias(Chunk chunk) {
    return new Memory(((Memory) chunk).bytes, false);
  }

  final class LateQueue implements CommandQueue {
    private final Queue<Runnable> commands = new ConcurrentLinkedDeque<>();

    LateQueue() {
      openQueues.incrementAndGet();
    }

    @Override
    public void close() {
      openQueues.decrementAndGet();
    }

    @Override
    public void copy(Chunk source, long from, Chunk target, long to, long bytes) {
      assertThat(source != target || Math.abs(from - to) >= bytes).as("disjoint").isTrue();
      // A driver that takes plain host pointers may read them at the call.
      byte[] early =
          hostAccess == DeviceInfo.HostAccess.PAGEABLE && source.segment() != null
              ? ((Memory) source).range(from, bytes).toArray(ValueLayout.JAVA_BYTE)
              : null;
      commands.add(
          () -> {
            if (copiesUntilFailure.getAndDecrement() == 0) {
              throw new DeviceException("COPY_FAILED");
            }
            ((Memory) target)
                .range(to, bytes)
                .copyFrom(
                    early != null
                        ? MemorySegment.ofArray(early)
                        : ((Memory) source).range(from, bytes));
          });
    }

    @Override
    public Object handle() {
      return this;
    }

    @Override
    public void fill(Chunk target, long offset, long bytes, byte value) {
      assertThat((offset | bytes) % 4).isZero();
      commands.add(() -> ((Memory) target).range(offset, bytes).fill(value));
    }

    @Override
    public void waitFor(DeviceFence fence) {
      Point point = (Point) fence;
      assertThat(point.isReleased).as("waited for after release").isFalse();
      deviceSideWaits.incrementAndGet();
      commands.add(point::reach);
    }

    @Override
    public DeviceFence fence() {
      Point point = new Point();
      commands.add(point);
      openFences.incrementAndGet();
      return point;
    }

    @Override
    public void drain() {
      Point point = new Point();
      commands.add(point);
      point.reach();
    }

    private RuntimeException failureSinceLastPoint;

    private final class Point implements DeviceFence, Runnable {
      private boolean isReached;
      private RuntimeException failure;
      private volatile boolean isReleased;

      @Override
      public void run() {
        isReached = true;
        failure = failureSinceLastPoint;
        failureSinceLastPoint = null;
      }

      void reach() {
        synchronized (LateDriver.this) {
          while (!isReached) {
            try {
              commands.remove().run();
            } catch (DeviceException e) {
              failureSinceLastPoint = e;
            }
          }
        }
      }

      @Override
      public void await() {
        Uninterruptibles.await(gate);
        reach();
        Failures.rethrow(failure);
      }

      @Override
      public void release() {
        isReleased = true;
        openFences.decrementAndGet();
      }
    }
  }
}
