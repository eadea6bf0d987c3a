package dev.sluice.weights;

import static java.util.Map.entry;

import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** The element types of GGUF, by their numbers in ggml. */
final class GgmlTypes {
  private static final Set<Integer> RETIRED = Set.of(4, 5, 31, 32, 33, 36, 37, 38);

  private static final Map<Integer, DType> TYPES =
      Map.ofEntries(
          entry(0, DType.F32),
          entry(1, DType.F16),
          entry(2, new DType("Q4_0", 32, 18)),
          entry(3, new DType("Q4_1", 32, 20)),
          entry(6, new DType("Q5_0", 32, 22)),
          entry(7, new DType("Q5_1", 32, 24)),
          entry(8, new DType("Q8_0", 32, 34)),
          entry(9, new DType("Q8_1", 32, 36)),
          entry(10, new DType("Q2_K", 256, 84)),
          entry(11, new DType("Q3_K", 256, 110)),
          entry(12, new DType("Q4_K", 256, 144)),
          entry(13, new DType("Q5_K", 256, 176)),
          entry(14, new DType("Q6_K", 256, 210)),
          entry(15, new DType("Q8_K", 256, 292)),
          entry(16, new DType("IQ2_XXS", 256, 66)),
          entry(17, new DType("IQ2_XS", 256, 74)),
          entry(18, new DType("IQ3_XXS", 256, 98)),
          entry(19, new DType("IQ1_S", 256, 50)),
          entry(20, new DType("IQ4_NL", 32, 18)),
          entry(21, new DType("IQ3_S", 256, 110)),
          entry(22, new DType("IQ2_S", 256, 82)),
          entry(23, new DType("IQ4_XS", 256, 136)),
          entry(24, DType.I8),
          entry(25, DType.I16),
          entry(26, DType.I32),
          entry(27, DType.I64),
          entry(28, DType.F64),
          entry(29, new DType("IQ1_M", 256, 56)),
          entry(30, DType.BF16),
          entry(34, new DType("TQ1_0", 256, 54)),
          entry(35, new DType("TQ2_0", 256, 66)),
          entry(39, new DType("MXFP4", 32, 17)),
          entry(40, new DType("NVFP4", 64, 36)),
          entry(41, new DType("Q1_0", 128, 18)),
          entry(42, new DType("Q2_0", 64, 18)));

  private GgmlTypes() {}

  static @Nullable DType of(int id) {
    return TYPES.get(id);
  }

  /** Returns why a type has no {@link DType}, which reads on from a tensor's name. */
  static String obstacle(int id) {
    return "has the %s ggml type %s, as a fork of llama.cpp may write"
        .formatted(RETIRED.contains(id) ? "retired" : "unknown", Integer.toUnsignedString(id));
  }
}
