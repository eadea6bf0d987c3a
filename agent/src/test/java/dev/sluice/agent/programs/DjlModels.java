package dev.sluice.agent.programs;

import ai.djl.Model;
import ai.djl.engine.EngineException;
import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.core.Linear;
import ai.djl.repository.zoo.Criteria;
import ai.djl.repository.zoo.ZooModel;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.ParameterStore;
import ai.djl.training.Trainer;
import ai.djl.training.loss.Loss;
import ai.djl.translate.NoopTranslator;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.Arrays;

/** A DJL program: TorchScript from a file and a stream, a network built in code, and ONNX. */
public final class DjlModels {
  private DjlModels() {}

  public static void main(String[] args) throws Exception {
    Path file = Path.of(DjlModels.class.getResource("/encoder.pt").toURI());
    // DJL's ONNX Runtime engine comes first, for it must be the one to make the environment.
    try (ZooModel<NDList, NDList> zeros = load(Zeros.write("zeros.onnx"), "OnnxRuntime");
        ZooModel<NDList, NDList> encoder = load(file, "PyTorch");
        Model streamed = Model.newInstance("streamed", "PyTorch");
        Model built = Model.newInstance("built", "PyTorch");
        NDManager manager = NDManager.newBaseManager("PyTorch");
        InputStream bytes = DjlModels.class.getResourceAsStream("/encoder.pt")) {
      streamed.load(bytes);
      NDList input = new NDList(manager.linspace(-1f, 1f, 1 << 18).reshape(512, 16, 32));
      try (Predictor<NDList, NDList> predictor = encoder.newPredictor()) {
        try {
          predictor.predict(new NDList(manager.ones(new Shape(8, 2048, 32))));
          IO.println("served");
        } catch (Exception e) {
          IO.println("refused " + ((EngineException) e.getCause()).getMessage().replace('\n', ' '));
        }
        print(predictor.predict(input));
        print(streamed.getBlock().forward(new ParameterStore(manager, false), input, false));
      }

      built.setBlock(Linear.builder().setUnits(512).build());
      try (Trainer trainer = built.newTrainer(new DefaultTrainingConfig(Loss.l2Loss()));
          Predictor<NDList, NDList> predictor = zeros.newPredictor()) {
        trainer.initialize(new Shape(1, 1024));
        NDArray shape = zeros.getNDManager().create(new long[] {3, 1 << 18});
        print(predictor.predict(new NDList(shape)));
        Holders.print("open");
      }
    }
    try (ZooModel<NDList, NDList> again = load(file, "PyTorch");
        Predictor<NDList, NDList> predictor = again.newPredictor()) {
      print(predictor.predict(new NDList(again.getNDManager().ones(new Shape(512, 16, 32)))));
      Holders.print("reopened");
    }
  }

  private static ZooModel<NDList, NDList> load(Path file, String engine) throws Exception {
    return Criteria.builder()
        .setTypes(NDList.class, NDList.class)
        .optModelPath(file)
        .optEngine(engine)
        .optTranslator(new NoopTranslator())
        .build()
        .loadModel();
  }

  private static void print(NDList output) {
    IO.println("output " + Arrays.hashCode(output.singletonOrThrow().toFloatArray()));
  }
}
