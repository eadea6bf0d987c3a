package dev.sluice.weights;

import static java.util.Objects.requireNonNull;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.internal.Sizes;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** Gives stored tensors their buffers, and has them read in file order. */
final class Loader {
  /** Below this size, a read of its own costs a tensor more than a second copy does. */
  private static final long SMALL_BYTES = 128 * Sizes.KIB;

  /** Neighbours are read together across padding, but not across tensors that are left out. */
  private static final long PADDING_BYTES = 4 * Sizes.KIB;

  private final List<StoredTensor> stored;
  private final LoadPlan plan;
  private final long totalBytes;
  private final Window window;
  private final Reads reads;
  private final List<Tensor> tensors;

  /** This load's own mappings, where it wants other options than the model's have. */
  private final Map<ModelFile, Buffer> mappings = new HashMap<>();

  private Loader(List<StoredTensor> stored, LoadPlan plan) {
    this.stored = stored;
    this.plan = plan;
    totalBytes = stored.stream().mapToLong(StoredTensor::bytes).sum();
    window = new Window(plan.progress(), totalBytes);
    reads = new Reads(window);
    tensors = new ArrayList<>(stored.size());
  }

  /** Returns a modifiable list of tensors that the caller owns, or throws and leaves nothing. */
  static List<Tensor> load(List<StoredTensor> all, LoadPlan plan, Consumer<String> warn)
      throws IOException {
    Loader loader = new Loader(plan.select(all, warn), plan);
    try {
      loader.window.arrived(0);
      loader.loadAll(warn);
      loader.window.drain();
      return loader.tensors;
    } catch (Throwable failure) {
      loader.window.abandon();
      loader.tensors.forEach(tensor -> tensor.buffer().close());
      throw failure;
    } finally {
      loader.reads.close();
      loader.mappings.values().forEach(Buffer::close);
    }
  }

  /** Reads one tensor into a buffer of its size, and leaves no transfer in flight. */
  static void loadInto(StoredTensor tensor, Buffer target) throws IOException {
    Window window = new Window((_, _) -> {}, tensor.bytes());
    try (Reads reads = new Reads(window)) {
      window.arrived(0);
      reads.alone(tensor, target, Reads.STEP_BYTES);
      window.drain();
    } catch (Throwable failure) {
      window.abandon();
      throw failure;
    }
  }

  private void loadAll(Consumer<String> warn) throws IOException {
    int unmapped = 0;
    List<StoredTensor> unread = new ArrayList<>();
    List<Buffer> targets = new ArrayList<>();
    for (StoredTensor tensor : stored) {
      boolean isMapped = plan.mapping().rule().test(tensor);
      boolean isParked = tensor.file().isParked();
      if (isMapped && tensor.layout().isOneRange()) {
        if (!isParked) {
          map(tensor);
          continue;
        }
        unmapped++;
      }
      Buffer buffer = allocate(tensor, isMapped ? Pool.DISK.device(0) : place(tensor));
      if (plan.isSpillable() && (isParked || tensor.layout().original() != null)) {
        // In this order, or the tensor would hold its file open to be read from it again, or be
        // spilled for the next one between two writes of its conversion.
        reads.alone(tensor, buffer, Reads.STEP_BYTES);
        window.drain();
        buffer.allowSpilling();
      } else if (plan.isSpillable()) {
        // At once, or empty tensors would be spilled; and in one transfer from the file, which is
        // what lets the tensor be dropped later.
        reads.alone(tensor, buffer.allowSpilling(), tensor.bytes());
      } else {
        // Later, so that a model that does not fit fails before minutes of reading.
        unread.add(tensor);
        targets.add(buffer);
      }
    }
    read(unread, targets);
    if (unmapped > 0) {
      warn.accept(
          "the model has too many files to hold open, so %s tensors were copied into the disk pool and not mapped; raise 'ulimit -n' to map more"
              .formatted(unmapped));
    }
  }

  private void read(List<StoredTensor> sources, List<Buffer> targets) throws IOException {
    for (int first = 0, end; first < sources.size(); first = end) {
      end = endOfRun(sources, first);
      if (end == first + 1
          || !reads.together(sources.subList(first, end), targets.subList(first, end))) {
        for (int i = first; i < end; i++) {
          reads.alone(sources.get(i), targets.get(i), Reads.STEP_BYTES);
        }
      }
    }
  }

  private void map(StoredTensor tensor) throws IOException {
    Buffer view = mappingOf(tensor).slice(tensor.offset(), tensor.bytes());
    tensors.add(new Tensor(tensor, view));
    Scope scope = plan.scope();
    if (scope != null) {
      scope.take(view);
    }
    window.arrived(tensor.bytes());
  }

  private Buffer mappingOf(StoredTensor tensor) throws IOException {
    ModelFile file = tensor.file();
    if (plan.mapping().options().isEmpty()) {
      try {
        return file.content(tensor.end());
      } catch (UncheckedIOException e) {
        throw tensor.failure(e);
      }
    }
    Buffer mapping = mappings.get(file);
    if (mapping == null) {
      mapping = file.mapAgain(plan.mapping().options());
      mappings.put(file, mapping);
    }
    return mapping;
  }

  private Device place(StoredTensor tensor) {
    return requireNonNull(
        plan.placement().apply(tensor),
        () -> "the placement rule gave no device for tensor '" + tensor.name() + "'");
  }

  private Buffer allocate(StoredTensor tensor, Device device) throws IOException {
    Scope scope = plan.scope();
    while (true) {
      try {
        Buffer buffer =
            scope == null
                ? device.allocate(tensor.bytes())
                : scope.allocate(device, tensor.bytes());
        tensors.add(new Tensor(tensor, buffer));
        return buffer.tag(tensor.name());
      } catch (OutOfPoolMemoryException e) {
        if (window.isEmpty()) {
          throw new OutOfPoolMemoryException(
              "%s: no room for tensor '%s' of a model of %s: %s"
                  .formatted(
                      tensor.file().path(),
                      tensor.name(),
                      Sizes.format(totalBytes),
                      e.getMessage()),
              e,
              e.diagnosis().orElse(null));
        }
        window.drain(); // A tensor cannot spill while it is in flight.
      }
    }
  }

  private static int endOfRun(List<StoredTensor> stored, int first) {
    StoredTensor head = stored.get(first);
    int end = first + 1;
    while (isSmall(head) && end < stored.size()) {
      StoredTensor next = stored.get(end);
      long gap = next.offset() - stored.get(end - 1).end();
      if (!isSmall(next)
          || next.file() != head.file()
          || gap < 0
          || gap > PADDING_BYTES
          || next.end() - head.offset() > Reads.PIECE_BYTES) {
        break;
      }
      end++;
    }
    return end;
  }

  private static boolean isSmall(StoredTensor tensor) {
    return tensor.bytes() < SMALL_BYTES
        && tensor.layout().isOneRange()
        && !tensor.file().isParked();
  }
}
