package dev.sluice.weights;

import static java.util.Objects.requireNonNull;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.MapOption;
import dev.sluice.Pool;
import dev.sluice.Scope;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.ToIntFunction;

/**
 * Which tensors to load, which part of each, and where to. Start with {@link #to}, {@link #placing}
 * or {@link #mapped}. Immutable, and owns nothing.
 *
 * <p>Each rule is asked once about a tensor, in file order and on the loading thread: first the
 * filter, then the slice, then the conversion, and then the mapping and the placement, which see
 * the shape, type and size that are loaded.
 */
// An interface, so that only(filter).mapped() does not compile: it would drop the filter.
public sealed interface LoadOptions permits LoadPlan {
  /** What a rule for {@link #slice} answers for a tensor that every rank gets whole. */
  int WHOLE = -1;

  /** Loads every tensor into one device. */
  static LoadOptions to(Device device) {
    requireNonNull(device, "device");
    return placing(_ -> device);
  }

  /** Loads each tensor into the device that a rule gives for it. */
  static LoadOptions placing(Function<? super TensorInfo, Device> rule) {
    return LoadPlan.placing(rule);
  }

  /** Copies nothing: maps every tensor, as {@link #mapping} describes. */
  static LoadOptions mapped(MapOption... options) {
    return placing(_ -> Pool.DISK.device(0)).mapping(_ -> true, options);
  }

  /**
   * Maps the tensors that a rule accepts, in place of any earlier rule; the others are placed. A
   * mapped tensor is a view of its file, aligned only as the file aligns it, and read-only without
   * {@link MapOption#PRIVATE}. Each load has private writes of its own. What is not one range of a
   * file, a deflated array, a slice of several rows or a converted tensor, is copied into the disk
   * pool.
   *
   * @throws IllegalArgumentException for {@link MapOption#WRITABLE}
   */
  LoadOptions mapping(Predicate<? super TensorInfo> rule, MapOption... options);

  /**
   * Makes a scope the owner of the tensors, so that they count against its limit, {@linkplain
   * Scope#evict leave} and {@linkplain Scope#prefetch return} with it, and close with it. Mapped
   * tensors count as no bytes. Closing the {@link Weights} still closes them all.
   */
  LoadOptions in(Scope owner);

  /** Loads only the tensors that this filter, and any earlier one, accepts. */
  LoadOptions only(Predicate<? super TensorInfo> wanted);

  /**
   * Loads one of several equal parts of each tensor, in place of any earlier slice, and reads
   * little more than that part.
   *
   * @param rank which part, from 0
   * @param dimension gives the index in a tensor's shape to cut along, or {@link #WHOLE}
   */
  LoadOptions slice(int rank, int ranks, ToIntFunction<? super TensorInfo> dimension);

  /**
   * Converts the tensors of F64, F32, F16, BF16, F8_E4M3 and F8_E5M2, in any format and byte order,
   * to one type in little-endian order. Values round to nearest even, and a NaN stays a NaN. Other
   * tensors are left alone, with a {@linkplain Weights#warnings warning} for quantised ones.
   *
   * @param type {@link DType#F32}, {@link DType#F16} or {@link DType#BF16}
   * @throws IllegalArgumentException for any other type
   */
  LoadOptions as(DType type);

  /**
   * Converts as {@link #as(DType)} does, but only the tensors that a rule accepts. The rule sees
   * the type that earlier calls have chosen. The last choice counts, and converts from the file.
   */
  LoadOptions as(DType type, Predicate<? super TensorInfo> rule);

  /**
   * Lets the tensors {@linkplain Buffer#allowSpilling spill}, so that a model may be larger than
   * its device. One that was not written since is dropped and read from its file again, so the
   * files must not change in place while the tensors live. A converted one is written out instead.
   */
  LoadOptions spillable();

  /** Reports the bytes that have arrived. */
  LoadOptions progress(Progress listener);
}
