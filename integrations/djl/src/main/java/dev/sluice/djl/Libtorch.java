package dev.sluice.djl;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.util.Objects.requireNonNull;

import ai.djl.pytorch.jni.JniUtils;
import ai.djl.pytorch.jni.LibUtils;
import dev.sluice.Buffer;
import dev.sluice.dlpack.DLPack;
import dev.sluice.dlpack.Layout;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SegmentAllocator;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.nio.file.Path;
import java.util.Optional;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * What DJL's JNI lacks, called in the PyTorch that DJL has loaded. DJL's handle of an array is an
 * {@code at::Tensor*}, which is also the handle of PyTorch's C interface.
 *
 * <p>DJL wraps foreign memory without a deleter, so nothing says when the last view of it is gone.
 * A tensor from DLPack has one, and PyTorch's own count of the storage then decides.
 */
final class Libtorch {
  /**
   * C++ returns an {@code at::Tensor}, one pointer, through a hidden argument. C does the same for
   * a struct of more than two words.
   */
  private static final MemoryLayout RETURNED_TENSOR =
      MemoryLayout.structLayout(JAVA_LONG, JAVA_LONG, JAVA_LONG);

  /** {@code c10::ScalarType::BFloat16}. */
  private static final int BFLOAT16 = 15;

  static final String FROM_DLPACK = "_ZN2at10fromDLPackEP15DLManagedTensor";

  /** The functions, or why there are none. */
  private record Binding(@Nullable Libtorch torch, String problem) {}

  private static volatile @Nullable Binding binding;

  /** Windows and later versions of PyTorch have it under other names. */
  private final @Nullable MethodHandle fromDlPack;

  private final MethodHandle newTensor;
  private final MethodHandle newHandle;
  private final MethodHandle dataPointer;
  private final MethodHandle strides;
  private final MethodHandle scalarType;
  private final MethodHandle reinterpret;
  private final MethodHandle copy;

  private Libtorch(SymbolLookup library) {
    FunctionDescriptor getter = FunctionDescriptor.of(JAVA_INT, JAVA_LONG, ADDRESS);
    fromDlPack =
        library.find(FROM_DLPACK).isEmpty()
            ? null
            : bind(library, FROM_DLPACK, FunctionDescriptor.of(RETURNED_TENSOR, ADDRESS));
    newTensor =
        bind(
            library,
            "aoti_torch_new_uninitialized_tensor",
            FunctionDescriptor.of(JAVA_INT, ADDRESS));
    newHandle = bind(library, "aoti_torch_new_tensor_handle", getter);
    dataPointer = bind(library, "aoti_torch_get_data_ptr", getter);
    strides = bind(library, "aoti_torch_get_strides", getter);
    scalarType = bind(library, "aoti_torch_get_dtype", getter);
    reinterpret =
        bind(
            library,
            "aoti_torch__reinterpret_tensor",
            FunctionDescriptor.of(
                JAVA_INT, JAVA_LONG, JAVA_LONG, ADDRESS, JAVA_LONG, JAVA_LONG, ADDRESS));
    copy =
        bind(
            library,
            "aoti_torch_copy_",
            FunctionDescriptor.of(JAVA_INT, JAVA_LONG, JAVA_LONG, JAVA_INT));
  }

  /** Returns null if this PyTorch lacks its C interface. The engine must have started. */
  static @Nullable Libtorch find() {
    return binding().torch();
  }

  /** For what no copy can replace. */
  static Libtorch get() {
    Binding bound = binding();
    if (bound.torch() == null) {
      throw new UnsupportedOperationException(bound.problem() + "; use PyTorch 2.7.1");
    }
    return bound.torch();
  }

  private static Binding binding() {
    Binding bound = binding;
    return bound != null ? bound : bindOnce();
  }

  private static synchronized Binding bindOnce() {
    Binding bound = binding;
    return bound != null ? bound : bindWithout(_ -> false);
  }

  /** For tests: binds anew, as if PyTorch lacked some symbols. */
  static void hide(Predicate<String> symbols) {
    var _ = bindWithout(symbols);
  }

  private static synchronized Binding bindWithout(Predicate<String> hidden) {
    Binding bound;
    try {
      Path file = Path.of(LibUtils.getLibtorchPath(), System.mapLibraryName("torch_cpu"));
      SymbolLookup library = SymbolLookup.libraryLookup(file, Arena.global());
      Libtorch torch =
          new Libtorch(name -> hidden.test(name) ? Optional.empty() : library.find(name));
      if (!torch.canShare()) {
        warn(lacking(FROM_DLPACK) + ", so each array is a copy of its buffer");
      }
      bound = new Binding(torch, "");
    } catch (UnsupportedOperationException | IllegalArgumentException e) {
      String problem = String.valueOf(e.getMessage());
      warn(problem + ", so arrays and buffers are copies of each other");
      bound = new Binding(null, problem);
    }
    binding = bound;
    return bound;
  }

  private static void warn(String problem) {
    System.getLogger("dev.sluice.djl")
        .log(
            System.Logger.Level.WARNING,
            problem + "; arrays lie in PyTorch's memory. PyTorch 2.7.1 for Linux shares memory");
  }

  private static String lacking(String symbol) {
    return "this build of PyTorch %s lacks %s".formatted(LibUtils.getVersion(), symbol);
  }

  private static MethodHandle bind(SymbolLookup library, String name, FunctionDescriptor type) {
    MemorySegment function =
        library.find(name).orElseThrow(() -> new UnsupportedOperationException(lacking(name)));
    return Linker.nativeLinker().downcallHandle(function, type);
  }

  boolean canShare() {
    return fromDlPack != null;
  }

  /**
   * Returns the handle of a new tensor on a buffer of the host or the disk. PyTorch must have the
   * layout's type: a C++ exception here would end the process.
   */
  long share(Buffer buffer, Layout layout) {
    MethodHandle convert = requireNonNull(fromDlPack);
    MemorySegment managed = DLPack.exportLegacy(buffer, layout);
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment out = arena.allocate(JAVA_LONG);
      check((int) newTensor.invokeExact(out));
      long handle = out.get(JAVA_LONG, 0);
      var tensor = (MemorySegment) convert.invokeExact((SegmentAllocator) arena, managed);
      // A move: the undefined tensor that this overwrites holds no count.
      word(handle).set(JAVA_LONG, 0, tensor.get(JAVA_LONG, 0));
      return handle;
    } catch (Throwable e) {
      DLPack.discard(managed);
      throw unchecked(e);
    }
  }

  /**
   * Copies between tensors of one shape. It writes through a plain alias, since PyTorch lets
   * nothing write to a tensor that was loaded for inference, or to one that has a gradient.
   */
  void copy(long source, long target, long[] shape) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment sizes = arena.allocateFrom(JAVA_LONG, shape);
      MemorySegment out = arena.allocate(JAVA_LONG);
      long rank = shape.length;
      check((int) reinterpret.invokeExact(target, rank, sizes, ask(strides, target), 0L, out));
      long alias = out.get(JAVA_LONG, 0);
      try {
        check((int) copy.invokeExact(alias, source, /* non_blocking */ 0));
      } finally {
        JniUtils.deleteNDArray(alias);
      }
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  /** Returns a second handle on a tensor, which the caller must delete. */
  long retain(long handle) {
    return ask(newHandle, handle);
  }

  long address(long handle) {
    return ask(dataPointer, handle);
  }

  /** DJL reports this type as unknown. */
  boolean isBf16(long handle) {
    return (int) ask(scalarType, handle) == BFLOAT16;
  }

  /** Returns the step along the first dimension, in elements. */
  long firstStride(long handle) {
    return word(ask(strides, handle)).get(JAVA_LONG, 0);
  }

  private static long ask(MethodHandle getter, long handle) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment out = arena.allocate(JAVA_LONG);
      check((int) getter.invokeExact(handle, out));
      return out.get(JAVA_LONG, 0);
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  private static MemorySegment word(long address) {
    return MemorySegment.ofAddress(address).reinterpret(Long.BYTES);
  }

  private static void check(int status) {
    if (status != 0) {
      throw new IllegalStateException("PyTorch refused a tensor; its own log has the cause");
    }
  }

  private static RuntimeException unchecked(Throwable failure) {
    if (failure instanceof Error error) {
      throw error;
    }
    return failure instanceof RuntimeException e ? e : new IllegalStateException(failure);
  }
}
