package dev.sluice.tests;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.Launch;
import dev.sluice.MapOption;
import dev.sluice.MemoryKind;
import dev.sluice.Pool;
import dev.sluice.Region;
import dev.sluice.Scope;
import dev.sluice.Staging;
import dev.sluice.WorkQueue;
import dev.sluice.weights.LoadOptions;
import dev.sluice.weights.Tensor;
import dev.sluice.weights.Weights;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** The jobs whose driver calls are failed in turn. Each is short, as a sweep costs its square. */
enum Workload {
  ALLOCATION {
    @Override
    void run(Bench bench) {
      Device gpu = bench.gpu;
      bench.stamped(gpu, 8);
      Buffer large = bench.own(gpu.allocate(3 * MIB, MIB));
      bench.own(gpu.allocateZeroed(1001));
      bench.stamped(gpu.memory(MemoryKind.PINNED), SIZE);
      gpu.tryAllocate(5 * MIB).ifPresent(Buffer::close);
      large.close();
      gpu.trim();
    }
  },
  HOST_ROUTES {
    @Override
    void run(Bench bench) {
      Buffer onGpu = bench.own(bench.gpu.allocate(SIZE));
      for (Device host :
          List.of(Pool.HOST.device(0), Pool.DISK.device(0), bench.gpu.memory(MemoryKind.PINNED))) {
        Buffer source = bench.stamped(host, SIZE);
        Buffer target = bench.stamped(host, SIZE);
        bench.copy(source, onGpu, () -> source.copyTo(onGpu));
        if (host.pool() == Pool.HOST) {
          bench.copy(source, onGpu, () -> source.copyTo(onGpu)); // A second use is registered.
        }
        bench.copy(onGpu, target, () -> onGpu.copyToAsync(target).await());
      }
    }
  },
  DEVICE_ROUTES {
    @Override
    void run(Bench bench) {
      Buffer source = bench.stamped(bench.gpu, SIZE);
      Buffer near = bench.own(bench.gpu.allocate(SIZE));
      Buffer far = bench.own(bench.peer.allocate(SIZE));
      Buffer back = bench.own(Pool.HOST.allocate(SIZE));
      bench.copy(
          source,
          back,
          () -> {
            source.copyToAsync(near);
            near.copyToAsync(far);
            near.close();
            far.copyToAsync(back).await();
          });
    }
  },
  STAGING {
    @Override
    void run(Bench bench) {
      Buffer source = bench.stamped(bench.gpu, 300 << 10); // Two pieces.
      Buffer target = bench.own(bench.peer.allocate(source.size()));
      bench.copy(source, target, () -> source.copyToAsync(target, Staging.FORCE).await());
    }
  },
  FILES {
    @Override
    void run(Bench bench) throws IOException {
      Buffer source = bench.stamped(bench.gpu, SIZE);
      Path path = bench.file(SIZE);
      Buffer file = bench.own(Buffer.map(path, MapOption.WRITABLE));
      bench.copy(source, file, () -> source.copyTo(file));
      try (Buffer stable = Buffer.map(path, MapOption.STABLE)) {
        Buffer loaded = bench.own(stable.copyToNew(bench.gpu));
        bench.copy(source, loaded, () -> {});
      }
    }
  },
  REGIONS {
    @Override
    void run(Bench bench) {
      long row = SIZE / 8;
      List<Region> interleaved =
          List.of(
              new Region(0, 0, row, 4, 2 * row, 2 * row),
              new Region(row, row, row, 4, 2 * row, 2 * row));
      Buffer source = bench.stamped(Pool.HOST.device(0), SIZE);
      Buffer first = bench.own(bench.gpu.allocate(SIZE));
      Buffer both = bench.own(bench.gpu.allocate(SIZE + SIZE / 2));
      Buffer low = bench.own(both.slice(0, SIZE));
      Buffer high = bench.own(both.slice(SIZE / 2, SIZE));
      bench.copy(source, first, () -> source.copyRegionsTo(first, interleaved));
      bench.copy(
          first,
          high,
          () -> {
            first.copyRegionsToAsync(low, interleaved).await();
            low.copyTo(high);
          });
    }
  },
  THERE_AND_BACK {
    @Override
    void run(Bench bench) {
      Buffer source = bench.stamped(bench.gpu, SIZE);
      Buffer far = bench.own(bench.peer.allocate(SIZE));
      Buffer back = bench.own(bench.gpu.allocate(SIZE));
      bench.copy(source, far, () -> source.copyTo(far));
      bench.copy(far, back, () -> far.copyToAsync(back).await());
      bench.discard(far);
      bench.peer.trim();
    }
  },
  COMPACTION {
    @Override
    void run(Bench bench) {
      List<Buffer> holes = new ArrayList<>();
      for (long size : new long[] {SIZE, SIZE, 1000}) {
        holes.add(bench.own(bench.gpu.allocate(24 * size)));
        bench.stamped(bench.gpu, size);
      }
      holes.forEach(Buffer::close);
      bench.gpu.compact();
    }
  },
  SPILLING {
    @Override
    void run(Bench bench) {
      bench.gpu.trim();
      Buffer first = bench.stamped(bench.gpu, SIZE).allowSpilling();
      Buffer second = bench.stamped(bench.gpu, SIZE).allowSpilling();
      long room = bench.gpu.stats().reservedBytes() + 2 * MIB;
      bench.gpu.setLimit(room);
      bench.gpu.allocate(room - bench.gpu.stats().liveBytes() + SIZE + SIZE / 2).close();
      bench.expect(first.isSpilled() && second.isSpilled(), "both have spilled");
      first.lease().close();
      second.prefetch().await();
    }
  },
  SWAPPING {
    @Override
    void run(Bench bench) {
      Scope model = bench.own(Scope.open("model"));
      model.take(bench.stamped(bench.gpu, SIZE));
      model.take(bench.stamped(bench.gpu, 1000));
      bench.expect(model.evict() == SIZE + 1000, "both have left");
      bench.gpu.trim();
      model.prefetch().await();
    }
  },
  GROWTH {
    @Override
    void run(Bench bench) {
      Buffer cache = bench.own(bench.gpu.reserve(64 * MIB));
      cache.commit(2 * MIB, SIZE);
      bench.stamp(bench.own(cache.slice(2 * MIB, SIZE)));
      cache.commit(0, 6 * MIB);
      bench.stamp(bench.own(cache.slice(5 * MIB, SIZE)));
      cache.decommit(0, 2 * MIB);
    }
  },
  LAUNCHES {
    @Override
    void run(Bench bench) {
      WorkQueue first = bench.own(bench.gpu.createQueue());
      WorkQueue second = bench.own(bench.gpu.createQueue());
      Buffer source = bench.stamped(Pool.HOST.device(0), SIZE);
      Buffer result = bench.own(Pool.HOST.allocate(SIZE));
      Buffer input = bench.own(first.allocate(SIZE));
      Buffer middle = bench.own(first.allocate(SIZE));
      bench.copy(
          source,
          result,
          () -> {
            source.copyToAsync(input);
            bench.launch(first, input, middle);
            first.free(input);
            Buffer output = bench.own(first.allocate(SIZE));
            bench.launch(second, middle, output);
            output.copyToAsync(result).await();
          });
    }
  },
  CAPTURE {
    @Override
    void run(Bench bench) {
      WorkQueue queue = bench.own(bench.gpu.createQueue());
      Buffer input = bench.stamped(bench.gpu, SIZE);
      Capture capture = bench.own(queue.beginCapture(SIZE));
      Buffer output = bench.own(queue.allocate(SIZE));
      queue.launch(List.of(input), List.of(output)).close();
      capture.end();
      var from = bench.own(input.leaseForReading());
      var to = bench.own(output.lease());
      bench.copy(
          input,
          output,
          () -> {
            try (Launch _ = capture.replay()) {
              bench.kernel.copy(queue, from, to);
            }
            output.readArray(0, new byte[1]);
          });
    }
  },
  GIVING_BACK {
    @Override
    void run(Bench bench) {
      bench.gpu.createQueue().close();
      Buffer onGpu = bench.own(bench.gpu.allocate(SIZE));
      // The second round gets the addresses that the first has given back.
      for (int round = 0; round < 2; round++) {
        Buffer source = bench.stamped(Pool.HOST.device(0), SIZE);
        bench.copy(source, onGpu, () -> source.copyTo(onGpu));
        bench.copy(source, onGpu, () -> source.copyTo(onGpu));
        bench.discard(source);
        Pool.HOST.device(0).trim();
      }
    }
  },
  LOADING {
    @Override
    void run(Bench bench) throws IOException {
      LoadOptions some = LoadOptions.to(bench.gpu).only(tensor -> tensor.name().startsWith("fc"));
      Weights loaded = bench.own(Weights.load(MODEL, some));
      try (Weights stored = Weights.load(MODEL, LoadOptions.mapped())) {
        for (Tensor tensor : loaded.tensors()) {
          bench.copy(stored.get(tensor.name()).buffer(), tensor.buffer(), () -> {});
        }
      }
    }
  };

  static final Path MODEL =
      Path.of(System.getProperty("project.root"), "samples", "tiny-mlp.safetensors");

  private static final long MIB = 1 << 20;

  /** Large enough to be registered with a driver, and too large for the caches of small blocks. */
  private static final long SIZE = 96 << 10;

  abstract void run(Bench bench) throws IOException;

  /** Returns whether this goes another way on a device that grows by chunks. */
  boolean dependsOnChunks() {
    return this == ALLOCATION || this == COMPACTION || this == SPILLING;
  }
}
