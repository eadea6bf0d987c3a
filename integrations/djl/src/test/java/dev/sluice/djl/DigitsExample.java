package dev.sluice.djl;

import ai.djl.Model;
import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.Blocks;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.convolutional.Conv2d;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.translate.NoBatchifyTranslator;
import ai.djl.translate.TranslateException;
import ai.djl.translate.TranslatorContext;
import dev.sluice.Pool;
import dev.sluice.weights.Weights;
import java.io.IOException;
import java.nio.FloatBuffer;
import java.nio.file.Path;

/** Runs a small convolutional network, with its weights and its input in Sluice's memory. */
final class DigitsExample {
  static final Shape IMAGE = new Shape(1, 1, 28, 28);

  private DigitsExample() {}

  static Block network() {
    return new SequentialBlock()
        .add(Conv2d.builder().setFilters(8).setKernelShape(new Shape(3, 3)).build())
        .add(BatchNorm.builder().build())
        .add(Activation.reluBlock())
        .add(Blocks.batchFlattenBlock())
        .add(Linear.builder().setUnits(32).build())
        .add(Activation.reluBlock())
        .add(Linear.builder().setUnits(10).build());
  }

  static float[] classify(Path file, float[] pixels) throws IOException, TranslateException {
    try (Model model = Model.newInstance("digits")) {
      Block block = network();
      model.setBlock(block);
      try (Weights weights = Weights.load(file, Pool.HOST.device(0))) {
        DjlWeights.assign(
            model.getNDManager(), block, weights, DjlWeights.pyTorchNames(block), IMAGE);
      }
      try (Predictor<float[], float[]> predictor = model.newPredictor(new Pixels())) {
        return predictor.predict(pixels);
      }
    }
  }

  static final class Pixels implements NoBatchifyTranslator<float[], float[]> {
    @Override
    public NDList processInput(TranslatorContext context, float[] pixels) {
      FloatBuffer data = FloatBuffer.wrap(pixels);
      return new NDList(Djl.create(context.getNDManager(), data, IMAGE, DataType.FLOAT32));
    }

    @Override
    public float[] processOutput(TranslatorContext context, NDList scores) {
      return scores.singletonOrThrow().toFloatArray();
    }
  }
}
