package dev.sluice.djl;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import ai.djl.MalformedModelException;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.ParameterStore;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/** TorchScript modules of one input and one output. */
final class Scripts {
  private Scripts() {}

  /** Two transformer layers, for [batch, length, 32]. */
  static Model encoder() throws IOException, MalformedModelException {
    try (InputStream file = Scripts.class.getResourceAsStream("/encoder.pt")) {
      return load(file);
    }
  }

  /** Does part of its work on one of PyTorch's inter-op threads. */
  static Model forking() throws IOException, MalformedModelException {
    String code =
        """
        class M(Module):
          __parameters__ = []
          __buffers__ = []
          training : bool
          def forward(self: __torch__.M, x: Tensor) -> Tensor:
            return torch.add(torch.wait(fork(__torch__.part, torch.neg(x))), x)
        def part(x: Tensor) -> Tensor:
          return torch.mul(torch.sin(x), torch.sum(x))
        """;
    ByteArrayOutputStream archive = new ByteArrayOutputStream();
    try (ZipOutputStream zip = new ZipOutputStream(archive)) {
      for (var file :
          Map.of(
                  "code/__torch__.py", code,
                  "data.pkl", "\u0080\2c__torch__\nM\n)\u0081}(X\10\0\0\0training\u0089ub.",
                  "constants.pkl", "\u0080\2).",
                  "version", "3")
              .entrySet()) {
        zip.putNextEntry(new ZipEntry("m/" + file.getKey()));
        zip.write(file.getValue().getBytes(ISO_8859_1));
      }
    }
    return load(new ByteArrayInputStream(archive.toByteArray()));
  }

  private static Model load(InputStream file) throws IOException, MalformedModelException {
    Model model = Model.newInstance("script", "PyTorch");
    try {
      model.load(file);
      return model;
    } catch (RuntimeException e) {
      model.close();
      throw e;
    }
  }

  /** Runs a model on a ramp of some shape, and returns the bytes of its output. */
  static ByteBuffer run(Model model, long... shape) {
    try (NDManager manager = model.getNDManager().newSubManager()) {
      return forward(model, ramp(manager, shape)).toByteBuffer();
    }
  }

  static NDArray forward(Model model, NDArray input) {
    ParameterStore parameters = new ParameterStore(input.getManager(), false);
    return model.getBlock().forward(parameters, new NDList(input), false).head();
  }

  static NDArray ramp(NDManager manager, long... shape) {
    return manager.linspace(-1, 1, (int) new Shape(shape).size()).reshape(shape);
  }
}
