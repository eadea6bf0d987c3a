package dev.sluice.weights;

import static java.util.Objects.requireNonNull;

import dev.sluice.Device;
import dev.sluice.MapOption;
import dev.sluice.Scope;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.ToIntFunction;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/** The only kind of {@link LoadOptions}, with the parts that a {@link Loader} reads. */
record LoadPlan(
    Function<? super TensorInfo, Device> placement,
    Mapping mapping,
    @Nullable Scope scope,
    boolean isSpillable,
    Progress progress,
    Predicate<? super TensorInfo> filter,
    UnaryOperator<StoredTensor> slicer,
    Casts casts)
    implements LoadOptions {

  /** Which tensors are mapped in place of being copied, and how. */
  record Mapping(Predicate<? super TensorInfo> rule, Set<MapOption> options) {}

  static LoadPlan placing(Function<? super TensorInfo, Device> rule) {
    requireNonNull(rule, "rule");
    Mapping none = new Mapping(_ -> false, Set.of());
    return new LoadPlan(
        rule, none, null, false, (_, _) -> {}, _ -> true, whole -> whole, Casts.NONE);
  }

  @Override
  public LoadOptions mapping(Predicate<? super TensorInfo> rule, MapOption... options) {
    Mapping chosen = new Mapping(requireNonNull(rule, "rule"), Set.copyOf(List.of(options)));
    if (chosen.options().contains(MapOption.WRITABLE)) {
      throw new IllegalArgumentException(
          "a model's files are never written in place; map with PRIVATE, and save a new model");
    }
    return new LoadPlan(placement, chosen, scope, isSpillable, progress, filter, slicer, casts);
  }

  @Override
  public LoadOptions in(Scope owner) {
    requireNonNull(owner, "owner");
    return new LoadPlan(placement, mapping, owner, isSpillable, progress, filter, slicer, casts);
  }

  @Override
  public LoadOptions only(Predicate<? super TensorInfo> wanted) {
    requireNonNull(wanted, "wanted");
    Predicate<TensorInfo> both = tensor -> filter.test(tensor) && wanted.test(tensor);
    return new LoadPlan(placement, mapping, scope, isSpillable, progress, both, slicer, casts);
  }

  @Override
  public LoadOptions slice(int rank, int ranks, ToIntFunction<? super TensorInfo> dimension) {
    requireNonNull(dimension, "dimension");
    if (rank < 0 || rank >= ranks) {
      throw new IllegalArgumentException(
          "there is no rank " + rank + " of " + ranks + "; ranks count from 0");
    }
    UnaryOperator<StoredTensor> cut =
        tensor -> {
          int along = dimension.applyAsInt(tensor);
          return along == WHOLE ? tensor : tensor.slice(along, rank, ranks);
        };
    return new LoadPlan(placement, mapping, scope, isSpillable, progress, filter, cut, casts);
  }

  @Override
  public LoadOptions as(DType type) {
    return as(type, _ -> true);
  }

  @Override
  public LoadOptions as(DType type, Predicate<? super TensorInfo> rule) {
    Casts more = casts.and(requireNonNull(type, "type"), requireNonNull(rule, "rule"));
    return new LoadPlan(placement, mapping, scope, isSpillable, progress, filter, slicer, more);
  }

  @Override
  public LoadOptions spillable() {
    return new LoadPlan(placement, mapping, scope, true, progress, filter, slicer, casts);
  }

  @Override
  public LoadOptions progress(Progress listener) {
    requireNonNull(listener, "listener");
    return new LoadPlan(placement, mapping, scope, isSpillable, listener, filter, slicer, casts);
  }

  /** Returns the tensors as they are to be loaded. */
  List<StoredTensor> select(List<StoredTensor> all, Consumer<String> warn)
      throws ModelFileException {
    List<StoredTensor> selected = new ArrayList<>();
    List<String> quantised = new ArrayList<>();
    for (StoredTensor tensor : all) {
      if (filter.test(tensor)) {
        tensor.checkReadable("; leave it out to load the other tensors");
        selected.add(casts.apply(slicer.apply(tensor), quantised));
      }
    }
    if (!quantised.isEmpty()) {
      warn.accept(
          "quantised tensors are not converted, and stay as they are: " + Names.few(quantised));
    }
    return selected;
  }
}
