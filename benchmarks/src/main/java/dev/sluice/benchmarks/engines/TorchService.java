package dev.sluice.benchmarks.engines;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.ParameterStore;
import java.io.IOException;
import java.nio.file.Path;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.zip.CRC32C;

/** Work on DJL's PyTorch engine. It makes each input itself, so the Java heap plays no part. */
final class TorchService implements Service {
  private static final String ENGINE = "PyTorch";
  private static final int ENCODER_WIDTH = 384;

  private final NDManager root = NDManager.newBaseManager(ENGINE);
  private final Function<Request, Shape> shape;
  private final UnaryOperator<NDArray> work;

  private TorchService(Function<Request, Shape> shape, UnaryOperator<NDArray> work) {
    this.shape = shape;
    this.work = work;
  }

  static Service ofImages(Path file) throws IOException, MalformedModelException {
    return new TorchService(r -> new Shape(r.batch(), 3, r.length(), r.length()), load(file));
  }

  static Service ofSequences(Path file) throws IOException, MalformedModelException {
    return new TorchService(r -> new Shape(r.batch(), r.length(), ENCODER_WIDTH), load(file));
  }

  /** Returns a chain of sums and products, each into a new tensor. */
  static Service ofOperations(int pairs) {
    return new TorchService(
        r -> new Shape(r.batch(), r.length()),
        input -> {
          NDArray value = input;
          for (int i = 0; i < pairs; i++) {
            try (NDArray product = value.mul(input)) {
              if (value != input) {
                value.close();
              }
              value = product.add(input);
            }
          }
          return value;
        });
  }

  private static UnaryOperator<NDArray> load(Path file)
      throws IOException, MalformedModelException {
    Model model = Model.newInstance(file.getFileName().toString(), ENGINE);
    model.load(file);
    return input ->
        model
            .getBlock()
            .forward(new ParameterStore(input.getManager(), false), new NDList(input), false)
            .singletonOrThrow();
  }

  @Override
  public long serve(Request request, boolean wantsChecksum) {
    try (NDManager manager = root.newSubManager()) {
      Shape size = shape.apply(request);
      NDArray output =
          work.apply(manager.linspace(-1f, 1f, Math.toIntExact(size.size())).reshape(size));
      CRC32C checksum = new CRC32C();
      if (wantsChecksum) {
        checksum.update(output.toByteBuffer(true));
      }
      return checksum.getValue();
    }
  }
}
