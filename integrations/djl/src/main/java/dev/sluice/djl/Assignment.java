package dev.sluice.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.training.initializer.Initializer;
import ai.djl.util.Pair;
import dev.sluice.weights.DType;
import dev.sluice.weights.Tensor;
import dev.sluice.weights.Weights;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;

/** Gives a block's parameters their tensors, all or none. */
final class Assignment {
  private static final int PROBLEMS_SHOWN = 20;
  private static final Pattern STATISTIC = Pattern.compile("(?:^|\\.)running_(?:mean|var)\\z");

  private final Block block;
  private final Weights weights;
  private final UnaryOperator<String> names;
  private final ScriptParameters scripted;

  Assignment(Block block, Weights weights, UnaryOperator<String> names) {
    this.block = block;
    this.weights = weights;
    this.names = names;
    scripted = new ScriptParameters(block);
  }

  void run(NDManager manager, Shape[] inputShapes) {
    List<Parameter> blank =
        block.getParameters().values().stream().filter(each -> !each.isInitialized()).toList();
    try {
      if (!blank.isEmpty()) {
        initialize(manager, inputShapes);
      }
      install(match());
    } catch (RuntimeException | Error e) {
      blank.forEach(Parameter::close);
      throw e;
    }
  }

  /** Only initializing tells the shapes. The arrays that it makes are never touched. */
  private void initialize(NDManager manager, Shape[] inputShapes) {
    if (inputShapes.length == 0) {
      throw new IllegalArgumentException(
          "the block is not initialized, so give the shapes of its inputs");
    }
    Map<Parameter, Initializer> own = new HashMap<>();
    block.getParameters().values().forEach(each -> own.put(each, each.getInitializer()));
    try {
      for (Pair<String, Parameter> entry : block.getParameters()) {
        DataType type =
            tensorOf(entry.getKey())
                .flatMap(tensor -> ElementType.find(tensor.dtype()))
                .map(element -> element.djl)
                .filter(djl -> djl.isFloating() || !entry.getValue().requiresGradient())
                .orElse(DataType.FLOAT32);
        entry.getValue().setInitializer((owner, shape, _) -> owner.create(shape, type));
      }
      block.initialize(manager, DataType.FLOAT32, inputShapes);
    } finally {
      own.forEach(Parameter::setInitializer);
    }
  }

  private Map<Parameter, Tensor> match() {
    Map<Parameter, Tensor> matches = new LinkedHashMap<>();
    for (Pair<String, Parameter> entry : block.getParameters()) {
      if (entry.getValue().getArray().isReleased()) {
        throw new IllegalStateException("parameter '%s' is closed".formatted(entry.getKey()));
      }
      tensorOf(entry.getKey()).ifPresent(tensor -> matches.putIfAbsent(entry.getValue(), tensor));
    }
    List<String> problems = new ArrayList<>();
    for (Pair<String, Parameter> entry : block.getParameters()) {
      String what = "parameter '%s'".formatted(entry.getKey());
      Parameter parameter = entry.getValue();
      Optional<Tensor> found = tensorOf(entry.getKey());
      if (found.isPresent()) {
        String name = found.get().name();
        mismatch(found.get(), parameter)
            .ifPresent(why -> problems.add("%s: tensor '%s' %s".formatted(what, name, why)));
      } else if (!scripted.isTiedTo(parameter, matches.keySet())) {
        problems.add("%s: there is no tensor '%s'".formatted(what, names.apply(entry.getKey())));
      }
    }
    problems.addAll(unreachableStatistics(matches));
    if (!problems.isEmpty()) {
      int shown = Math.min(problems.size(), PROBLEMS_SHOWN);
      throw new IllegalArgumentException(
          "the weights do not fit the block:\n  "
              + String.join("\n  ", problems.subList(0, shown))
              + (shown < problems.size() ? "\n  and " + (problems.size() - shown) + " more" : ""));
    }
    return matches;
  }

  /** New weights with the old statistics would be a wrong model, and nothing would say so. */
  private List<String> unreachableStatistics(Map<Parameter, Tensor> matches) {
    List<String> prefixes =
        matches.entrySet().stream()
            .filter(match -> scripted.contains(match.getKey()))
            .map(match -> scripted.prefixOf(match.getKey(), match.getValue().name()))
            .distinct()
            .toList();
    return weights.tensors().stream()
        .filter(tensor -> STATISTIC.matcher(tensor.name()).find())
        .filter(tensor -> prefixes.stream().anyMatch(tensor.name()::startsWith))
        .filter(tensor -> !matches.containsValue(tensor))
        .map(
            tensor ->
                "tensor '%s' is for a buffer of the TorchScript module, which DJL cannot reach; leave it out to keep the module's own"
                    .formatted(tensor.name()))
        .toList();
  }

  /** Returns the type to give a parameter. PyTorch narrows to BF16 as it copies into a module. */
  private DataType typeOf(Parameter parameter) {
    return scripted.isBf16(parameter) ? DataType.FLOAT32 : parameter.getArray().getDataType();
  }

  private Optional<String> mismatch(Tensor tensor, Parameter parameter) {
    Optional<ElementType> type = ElementType.find(tensor.dtype());
    if (type.isEmpty()) {
      return Optional.of(ElementType.lacking(tensor.dtype()));
    }
    DataType wanted = typeOf(parameter);
    boolean converts = type.get().djl.isFloating() && wanted.isFloating();
    long[] shape = parameter.getArray().getShape().getShape();
    if ((converts || type.get().djl == wanted) && Arrays.equals(shape, tensor.shape())) {
      return Optional.empty();
    }
    return Optional.of(
        "is %s%s, not %s%s"
            .formatted(
                ElementType.isWidened(tensor.dtype()) ? tensor.dtype() : type.get().djl.name(),
                Arrays.toString(tensor.shape()),
                scripted.isBf16(parameter) ? DType.BF16 : wanted.name(),
                Arrays.toString(shape)));
  }

  /** Makes every array before it changes any parameter. */
  private void install(Map<Parameter, Tensor> matches) {
    Map<Parameter, NDArray> fresh = new LinkedHashMap<>(); // Of tied ones, the last counts.
    try {
      matches.forEach(
          (parameter, tensor) -> {
            NDArray old = parameter.getArray();
            // Not in the array's own manager, which a model may have capped.
            try (NDManager scratch = NDManager.newBaseManager(old.getDevice(), "PyTorch")) {
              NDArray array =
                  DjlWeights.toArray(scratch, tensor, ElementType.of(typeOf(parameter)));
              array.detach();
              fresh.put(parameter, array);
              array.setRequiresGradient(!scripted.contains(parameter) && old.hasGradient());
            }
          });
      fresh.forEach(
          (parameter, array) -> {
            if (scripted.contains(parameter)) {
              ScriptParameters.overwrite(parameter, array);
            } else {
              parameter.getArray().intern(array);
            }
          });
    } finally {
      fresh.values().forEach(NDArray::close);
    }
  }

  private Optional<Tensor> tensorOf(String key) {
    return Optional.ofNullable(names.apply(key)).flatMap(weights::find);
  }
}
