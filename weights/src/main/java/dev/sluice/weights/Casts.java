package dev.sluice.weights;

import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.function.Predicate;

/** The types that a load asks for. Each rule sees a tensor as the earlier ones have left it. */
record Casts(List<Rule> rules) {
  static final Casts NONE = new Casts(List.of());

  /** Floating-point, but of use only with the scales that come with them. */
  private static final Set<DType> RARE_F8 =
      Set.of(DType.F8_E8M0, DType.F8_E4M3FNUZ, DType.F8_E5M2FNUZ);

  record Rule(DType type, Predicate<? super TensorInfo> applies) {}

  Casts and(DType type, Predicate<? super TensorInfo> applies) {
    List<Rule> all = new ArrayList<>(rules);
    all.add(new Rule(Converter.target(type), applies));
    return new Casts(List.copyOf(all));
  }

  /** Returns a tensor as it is to be loaded, and notes one that is quantised. */
  StoredTensor apply(StoredTensor stored, List<String> quantised) {
    StoredTensor result = stored;
    for (Rule rule : rules) {
      if (!rule.applies().test(result)) {
        continue;
      }
      if (Converter.reads(stored.dtype())) {
        result = stored.as(rule.type());
      } else if (stored.dtype().blockElements() > 1 || RARE_F8.contains(stored.dtype())) {
        quantised.add("'%s' (%s)".formatted(stored.name(), stored.dtype()));
        break;
      }
    }
    return result;
  }
}
