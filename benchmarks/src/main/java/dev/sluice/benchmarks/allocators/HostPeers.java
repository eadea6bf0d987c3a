package dev.sluice.benchmarks.allocators;

import io.netty.buffer.AdaptiveByteBufAllocator;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.PooledByteBufAllocator;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.lang.foreign.Arena;
import java.util.List;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;

/** The JVM's other allocators of native memory. */
public final class HostPeers {
  /** How the peers are set up, for the head of a report. */
  public static final String SET_UP =
      "Netty and Arrow may use `sun.misc.Unsafe`, and run on Netty's own threads, which have its"
          + " caches. Netty's buffers are direct, and its leak detection is at the default,"
          + " `simple`. Arrow is measured with both of its allocation managers. `Arena` is"
          + " `Arena.ofConfined`, which zeroes; `malloc` is called through FFM, as are tcmalloc,"
          + " jemalloc and mimalloc, each preloaded if it is installed. Sluice has its"
          + " default settings.";

  /** From JDK 25 on, Netty takes its Unsafe path only if told to. Arrow has no other. */
  static final List<String> FLAGS =
      List.of(
          "--sun-misc-unsafe-memory-access=allow",
          "--add-opens=java.base/java.nio=ALL-UNNAMED",
          "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED",
          "-XX:MaxDirectMemorySize=1t",
          "-Dio.netty.tryReflectionSetAccessible=true",
          "-Djmh.executor=CUSTOM",
          "-Djmh.executor.class=" + NettyThreads.class.getName());

  private HostPeers() {}

  /** Runs a benchmark on {@code FastThreadLocalThread}s, the only ones that Netty caches for. */
  public static final class NettyThreads extends ThreadPoolExecutor {
    public NettyThreads(int threads, String prefix) {
      super(
          threads,
          threads,
          0,
          TimeUnit.SECONDS,
          new LinkedBlockingQueue<>(),
          new DefaultThreadFactory(prefix, true));
    }
  }

  record Netty(ByteBufAllocator allocator) implements Allocator {
    /** Gives the workers the private magazines that an event loop would have. */
    static Netty adaptive() {
      return new Netty(
          new AdaptiveByteBufAllocator(
              /* preferDirect= */ true, /* useCacheForNonEventLoopThreads= */ true));
    }

    static Netty pooled() {
      return new Netty(PooledByteBufAllocator.DEFAULT);
    }

    @Override
    public Object allocate(long bytes) {
      return allocator.directBuffer(Math.toIntExact(bytes));
    }

    @Override
    public void free(Object handle) {
      ((ByteBuf) handle).release();
    }

    @Override
    public long address(Object handle) {
      return ((ByteBuf) handle).memoryAddress();
    }
  }

  record Arrow(BufferAllocator allocator) implements Allocator {
    static Arrow onNetty() {
      return withManager("Netty");
    }

    static Arrow onUnsafe() {
      return withManager("Unsafe");
    }

    private static Arrow withManager(String type) {
      System.setProperty("arrow.allocation.manager.type", type);
      return new Arrow(new RootAllocator());
    }

    @Override
    public Object allocate(long bytes) {
      return allocator.buffer(bytes);
    }

    @Override
    public void free(Object handle) {
      ((ArrowBuf) handle).close();
    }

    @Override
    public long address(Object handle) {
      return ((ArrowBuf) handle).memoryAddress();
    }
  }

  static final class ConfinedArena implements Allocator {
    private record Owned(Arena arena, long address) {}

    @Override
    @SuppressWarnings("MustBeClosedChecker") // By free.
    public Object allocate(long bytes) {
      Arena arena = Arena.ofConfined();
      return new Owned(arena, arena.allocate(bytes).address());
    }

    @Override
    public void free(Object handle) {
      ((Owned) handle).arena().close();
    }

    @Override
    public long address(Object handle) {
      return ((Owned) handle).address();
    }
  }
}
