package dev.sluice.stress;

import dev.sluice.Buffer;
import dev.sluice.Capture;
import dev.sluice.Device;
import dev.sluice.Launch;
import dev.sluice.Lease;
import dev.sluice.MemoryKind;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.PoolStats;
import dev.sluice.Region;
import dev.sluice.Scope;
import dev.sluice.Sluice;
import dev.sluice.Staging;
import dev.sluice.Transfer;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.SplittableRandom;
import java.util.function.Predicate;

/**
 * One thread's random use of Sluice for one round. Each buffer is checked when it is closed, if not
 * before, and a refused operation must have changed nothing.
 */
final class Worker {
  static final long LARGEST_BYTES = 3 << 20;

  private static final long SMALLEST_WATCHED_BYTES = 64 << 10;
  private static final int MOST_UNAWAITED = 16;

  private final Round round;
  private final SplittableRandom random;
  private final long mostBytes;
  private final Runnable progress;
  private final List<Twin> owned = new ArrayList<>();
  private final Queue<Transfer> unawaited = new ArrayDeque<>();
  private final Map<Device, Lane> lanes = new HashMap<>();

  /** Takes what to call before each operation, so that one which stalls is noticed. */
  Worker(Round round, SplittableRandom random, long mostBytes, Runnable progress) {
    this.progress = progress;
    this.round = round;
    this.random = random;
    this.mostBytes = mostBytes;
  }

  /** Works until a time of {@link System#nanoTime} or a fault, and then closes all that it has. */
  void workUntil(long end) {
    Tally tally = round.tally();
    try {
      while (System.nanoTime() - end < 0 && tally.isClean()) {
        Action action = owned.size() < 2 ? Action.ALLOCATE : Action.draw(random);
        progress.run();
        attempt(action);
        while (unawaited.size() > MOST_UNAWAITED) {
          unawaited.remove().await();
        }
        while (owned.stream().mapToLong(Twin::size).sum() > mostBytes) {
          try (Twin oldest = owned.remove(random.nextInt(Math.min(owned.size(), 8)))) {
            round.check(oldest);
          }
        }
      }
      unawaited.forEach(Transfer::await);
      if (tally.isClean()) {
        for (Twin twin : owned) {
          progress.run();
          round.check(twin);
        }
      }
    } finally {
      owned.forEach(Twin::close);
      lanes.values().forEach(Lane::close);
    }
  }

  private void attempt(Action action) {
    // What another thread has sent since the last action holds for this one.
    boolean isInterrupted = Thread.currentThread().isInterrupted();
    try {
      round.tally().completed(action).add(perform(action) ? 1 : 0);
    } catch (OutOfPoolMemoryException refusal) {
      if (round.load() == Load.FITTING) {
        throw new AssertionError("a false refusal in " + action.label(), refusal);
      }
      round.tally().refusals.increment();
    }
    if (isInterrupted && !Thread.interrupted()) {
      throw new AssertionError("the interrupt status was lost in " + action.label());
    }
  }

  /** Returns false if there was nothing to do it with. */
  private boolean perform(Action action) {
    switch (action) {
      case ALLOCATE -> allocate();
      case WRAP -> wrap();
      case LOAD_FROM_FILE -> loadFromFile();
      case WRITE -> write(any(owned));
      case FILL -> fill();
      case CHECK -> round.check(any(owned));
      case SLICE -> narrow();
      case LEASE -> {
        return lease();
      }
      case COPY -> copy(any(owned), any(owned), false);
      case COPY_ASYNC -> copy(any(owned), any(owned), true);
      case COPY_REGIONS -> copyRegions();
      case COPY_FROM_COMMON -> copy(any(round.common()), any(owned), random.nextBoolean());
      case HAND_OVER -> handOver();
      case LAUNCH, CAPTURE -> {
        return launch(action == Action.CAPTURE);
      }
      case SCOPE -> useScope();
      case SLEEP -> sleep();
      case PREFETCH ->
          any(random.nextBoolean() ? owned : round.common()).buffer().prefetch().await();
      case GROW -> {
        return grow();
      }
      case COMPACT -> anyDevice().compact(random.nextBoolean() ? Long.MAX_VALUE : size());
      case TRIM -> anyDevice().trim(random.nextBoolean() ? 0 : 4 * size());
      case DROP -> drop();
      case INTERRUPT -> any(round.threads()).interrupt();
      case STATISTICS -> readStatistics();
    }
    return true;
  }

  private void allocate() {
    Device device = anyDevice();
    long size = size();
    switch (random.nextInt(8)) {
      case 0 -> keep(device.allocateZeroed(size));
      case 1 -> write(keep(device.allocate(size, 1L << random.nextInt(17))), size);
      case 2 -> device.tryAllocate(size).ifPresent(buffer -> write(keep(buffer), size));
      default -> write(keep(device.allocate(size)), size);
    }
  }

  /** Takes over a new buffer, which is expected to be all zeros until it is written. */
  private Twin keep(Buffer buffer) {
    boolean stays = round.load() == Load.EXCESSIVE && random.nextInt(8) == 0;
    Twin twin = twinOf(stays ? buffer : buffer.allowSpilling());
    owned.add(twin);
    return twin;
  }

  private static Twin twinOf(Buffer buffer) {
    return new Twin(buffer, MemorySegment.ofArray(new byte[(int) buffer.size()]));
  }

  @SuppressWarnings("MustBeClosedChecker") // The release action closes the arena.
  private void wrap() {
    Arena arena = Arena.ofShared();
    try {
      keep(Buffer.wrap(arena.allocate(1 + size() / 16), arena::close));
    } catch (OutOfPoolMemoryException refusal) {
      arena.close();
      throw refusal;
    }
  }

  /** Such a buffer spills by being dropped, and comes back from the file. */
  private void loadFromFile() {
    try (Twin part = part(round.file(), size());
        Twin loaded = twinOf(anyDevice().allocate(part.size()).allowSpilling())) {
      part.buffer().copyTo(loaded.buffer());
      loaded.expected().copyFrom(part.expected());
      owned.add(loaded.slice(0, loaded.size()));
    }
  }

  private void write(Twin twin) {
    write(twin, upTo(twin.size()));
  }

  private void write(Twin twin, long bytes) {
    twin.write(upTo(twin.size() - bytes), noise(bytes));
  }

  private void fill() {
    Twin twin = any(owned);
    byte value = (byte) random.nextInt();
    try (Twin part = part(twin, upTo(twin.size()))) {
      part.buffer().fill(value);
      part.expected().fill(value);
    }
  }

  /** Leaves a block to a slice of most of it. */
  private void narrow() {
    try (Twin whole = owned.remove(random.nextInt(owned.size()))) {
      owned.add(part(whole, whole.size() - upTo(whole.size() / 16)));
    }
  }

  private boolean lease() {
    boolean writes = random.nextBoolean();
    Twin twin = any(writes ? owned : round.common());
    if (!twin.buffer().device().isCpuAddressable()) {
      return false;
    }
    try (Lease lease = writes ? twin.buffer().lease() : twin.buffer().leaseForReading()) {
      MemorySegment segment = lease.segment();
      Thread.yield(); // Others now compact and spill round the leased block.
      round.compare(twin, segment);
      if (writes) {
        segment.copyFrom(twin.expected().copyFrom(noise(twin.size())));
      }
    }
    return true;
  }

  private void copy(Twin source, Twin target, boolean isAsync) {
    long most = Math.min(source.size(), target.size());
    long bytes = random.nextBoolean() ? most : upTo(most);
    Staging staging = random.nextInt(8) == 0 ? Staging.FORCE : Staging.AUTO;
    try (Twin from = part(source, bytes);
        Twin to = part(target, bytes)) {
      if (isAsync) {
        unawaited.add(from.buffer().copyToAsync(to.buffer(), staging));
      } else {
        from.buffer().copyTo(to.buffer(), staging);
      }
      to.expected().copyFrom(from.expected());
    }
  }

  private void copyRegions() {
    int index = random.nextInt(owned.size());
    Twin from = owned.get(index);
    Twin to = owned.get((index + random.nextInt(1, owned.size())) % owned.size());
    long rows = random.nextInt(1, 32);
    long fromStride = from.size() / rows;
    long toStride = to.size() / rows;
    long bytes = upTo(Math.min(fromStride, toStride));
    Region region =
        new Region(
            upTo(fromStride - bytes), upTo(toStride - bytes), bytes, rows, fromStride, toStride);
    if (random.nextBoolean()) {
      from.buffer().copyRegionsTo(to.buffer(), List.of(region));
    } else {
      unawaited.add(from.buffer().copyRegionsToAsync(to.buffer(), List.of(region)));
    }
    for (long row = 0; row < rows; row++) {
      MemorySegment.copy(
          from.expected(),
          region.sourceOffset() + row * fromStride,
          to.expected(),
          region.targetOffset() + row * toStride,
          bytes);
    }
  }

  /** Moves a buffer to another device and another thread, and closes it with no wait. */
  private void handOver() {
    Twin source = owned.getLast();
    Buffer target = anyDevice().allocate(source.size()).allowSpilling();
    unawaited.add(source.buffer().copyToAsync(target));
    owned.removeLast().close();
    Twin received = round.inTransit().poll();
    round.inTransit().add(new Twin(target, source.expected()));
    if (received != null) {
      owned.add(received);
    }
  }

  /** Passes some bytes through two kernels, by way of memory that is allocated in queue order. */
  private boolean launch(boolean isCaptured) {
    List<Device> gpus =
        devices(device -> Devices.hasQueues(device) && device.kind() == MemoryKind.DEVICE);
    if (gpus.isEmpty()) {
      return false;
    }
    Lane lane = lanes.computeIfAbsent(any(gpus), Lane::new);
    try (Twin source = part(round.file(), 1 + size() / 2);
        Buffer input = lane.queue.allocate(source.size());
        Twin output = twinOf(lane.queue.allocate(source.size()).allowSpilling())) {
      unawaited.add(source.buffer().copyToAsync(input));
      if (isCaptured) {
        captureAndReplay(lane, input, output.buffer());
      } else {
        try (Buffer middle = lane.queue.allocate(source.size())) {
          runKernel(lane, input, middle);
          runKernel(lane, middle, output.buffer());
        }
      }
      output.expected().copyFrom(source.expected());
      owned.add(output.slice(0, output.size()));
    }
    return true;
  }

  private static void runKernel(Lane lane, Buffer from, Buffer to) {
    try (Launch launch = lane.queue.launch(List.of(from), List.of(to))) {
      lane.copy(launch.lease(from), launch.lease(to));
    }
  }

  /** Sluice captures, and the driver does not: each replay submits the two kernels afresh. */
  private static void captureAndReplay(Lane lane, Buffer input, Buffer output) {
    try (Lease from = input.leaseForReading();
        Lease to = output.lease();
        Capture capture = lane.queue.beginCapture(input.size());
        Buffer middle = lane.queue.allocate(input.size());
        Lease between = middle.lease()) {
      lane.queue.launch(List.of(input), List.of(middle, output)).close();
      capture.end();
      for (int replay = 0; replay < 2; replay++) {
        try (Launch _ = capture.replay()) {
          lane.copy(from, between);
          lane.copy(between, to);
        }
      }
    }
  }

  private void useScope() {
    try (Scope model = Scope.open("model");
        Scope request = model.child("request")) {
      model.setLimit(2 * LARGEST_BYTES);
      List<Twin> members = new ArrayList<>();
      for (int i = 0; i < 4; i++) {
        Twin member = twinOf((i % 2 == 0 ? model : request).allocate(anyDevice(), size() / 2));
        write(member, member.size());
        members.add(member);
      }
      model.evict();
      round.check(members.getFirst());
      write(members.getLast());
      model.prefetch().await();
      members.forEach(round::check);
      request.release(members.getLast().buffer()).allowSpilling();
      owned.add(members.getLast());
    }
  }

  /** Other threads put this scope to sleep too, whenever they run short. */
  private void sleep() {
    try (Scope model = Scope.open("sleeper").allowSleeping()) {
      List<Twin> members = new ArrayList<>();
      Device device = anyDevice();
      for (int i = 0; i < 3; i++) {
        long bytes = 1 + size() / 4;
        boolean grows = i == 0 && device.canReserve() && round.load() == Load.EXCESSIVE;
        Buffer buffer = grows ? model.reserve(device, bytes) : model.allocate(device, bytes);
        if (grows) {
          buffer.commit(0, bytes);
        }
        members.add(twinOf(buffer));
        write(members.getLast(), bytes);
      }
      copy(any(owned), any(members), true);
      model.sleep();
      write(any(members));
      copy(any(members), any(owned), true);
      members.remove(random.nextInt(members.size())).close();
      try (var _ = model.enter()) {
        members.forEach(round::check);
      }
      model.sleep();
      if (random.nextBoolean()) {
        model.release(members.getLast().buffer()).allowSpilling();
        owned.add(members.getLast());
      }
    }
  }

  private boolean grow() {
    List<Device> able = devices(Device::canReserve);
    if (able.isEmpty()) {
      return false;
    }
    long step = 1 + size() / 2;
    try (Buffer reserved = any(able).reserve(1L << 30);
        Twin cache = twinOf(reserved.slice(0, 3 * step))) {
      for (long at = 0; at < cache.size(); at += step) {
        reserved.commit(at, step);
        try (Twin next = cache.slice(at, step)) {
          write(next, step);
          copy(any(owned), next, true);
          copy(next, any(owned), true);
        }
      }
      reserved.decommit(step, step);
      try (Twin below = cache.slice(0, step);
          Twin above = cache.slice(2 * step, step)) {
        round.check(below);
        round.check(above);
      }
    }
    return true;
  }

  private void drop() {
    Buffer forgotten = anyDevice().allocate(SMALLEST_WATCHED_BYTES);
    round.tally().dropped.increment();
    unawaited.add(
        round
            .file()
            .buffer()
            .copyRegionsToAsync(forgotten, List.of(Region.of(0, 0, forgotten.size()))));
  }

  private void readStatistics() {
    Device device = anyDevice();
    PoolStats stats = device.stats();
    if (stats.liveBytes() < 0
        || stats.spilledBytes() < 0
        || stats.peakReservedBytes() > stats.limitBytes()
        || stats.reservedBytes()
            != stats.liveBytes()
                + stats.roundingBytes()
                + stats.pendingBytes()
                + stats.freeBytes()) {
      throw new AssertionError("impossible statistics of " + device.id() + ": " + stats);
    }
    if (random.nextInt(16) == 0 && !Sluice.summary().contains(round.devices().getFirst().id())) {
      throw new AssertionError("the summary leaves out a device");
    }
  }

  /** Half of the sizes are spread over the powers of two, and half are large. */
  private long size() {
    return upTo(round.load().largestBytes >> random.nextInt(random.nextBoolean() ? 22 : 5));
  }

  private MemorySegment noise(long bytes) {
    MemorySegment all = round.file().expected();
    return all.asSlice(upTo(all.byteSize() - bytes), bytes);
  }

  private Twin part(Twin twin, long bytes) {
    return twin.slice(upTo(twin.size() - bytes), bytes);
  }

  private long upTo(long most) {
    return random.nextLong(most + 1);
  }

  private List<Device> devices(Predicate<Device> test) {
    return round.devices().stream().filter(test).toList();
  }

  private Device anyDevice() {
    return any(round.devices());
  }

  private <T> T any(List<T> choices) {
    return choices.get(random.nextInt(choices.size()));
  }
}
