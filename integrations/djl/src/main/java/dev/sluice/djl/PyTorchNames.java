package dev.sluice.djl;

import ai.djl.nn.Block;
import ai.djl.nn.ParallelBlock;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Embedding;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.nn.norm.LayerNorm;
import ai.djl.nn.recurrent.RecurrentBlock;
import ai.djl.nn.transformer.IdEmbedding;
import ai.djl.util.Pair;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The names that PyTorch's {@code state_dict} gives to the parameters of DJL's blocks. It walks the
 * blocks, since a key alone does not show where a child's name ends.
 */
final class PyTorchNames {
  private static final Map<String, String> NORM =
      Map.of(
          "gamma", "weight",
          "beta", "bias",
          "runningMean", "running_mean",
          "runningVar", "running_var");

  private static final Pattern RECURRENT = Pattern.compile("([lr])_([0-9]+)_([ih])2h_([A-Z]+)");

  private PyTorchNames() {}

  /** Returns the name for each key of {@link Block#getParameters}. */
  static Map<String, String> of(Block block) {
    Map<String, String> names = new HashMap<>();
    block.getDirectParameters().keys().forEach(key -> names.put(key, ofParameter(block, key)));
    int index = 0;
    for (Pair<String, Block> child : block.getChildren()) {
      String prefix = ofChild(block, child, index++) + ".";
      of(child.getValue())
          .forEach((key, name) -> names.put(child.getKey() + "_" + key, prefix + name));
    }
    return names;
  }

  /** DJL puts a count from 1 before a child's name, which in a container is that of its class. */
  private static String ofChild(Block parent, Pair<String, Block> child, int index) {
    String name = child.getKey().replaceFirst("^0?" + (index + 1), "");
    boolean isContainer = parent instanceof SequentialBlock || parent instanceof ParallelBlock;
    return isContainer && name.endsWith(child.getValue().getClass().getSimpleName())
        ? String.valueOf(index)
        : name;
  }

  private static String ofParameter(Block owner, String key) {
    return switch (owner) {
      case BatchNorm _, LayerNorm _ -> NORM.getOrDefault(key, key);
      case Embedding<?> _, IdEmbedding _ -> key.equals("embedding") ? "weight" : key;
      case RecurrentBlock _ -> ofRecurrent(key);
      default -> key;
    };
  }

  private static String ofRecurrent(String key) {
    Matcher parts = RECURRENT.matcher(key);
    return parts.matches()
        ? "%s_%sh_l%s%s"
            .formatted(
                parts.group(4).toLowerCase(Locale.ROOT),
                parts.group(3),
                parts.group(2),
                parts.group(1).equals("r") ? "_reverse" : "")
        : key;
  }
}
