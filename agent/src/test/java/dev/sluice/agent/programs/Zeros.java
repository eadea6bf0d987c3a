package dev.sluice.agent.programs;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;

/**
 * Serves an ONNX model whose output is as large as its input says: a small one, 256 MiB, a small
 * one.
 */
public final class Zeros {
  private Zeros() {}

  public static void main(String[] args) throws Exception {
    try (OrtSession session =
            OrtEnvironment.getEnvironment().createSession(write("zeros.onnx").toString());
        var _ = run(session, 4)) {
      for (int mebibytes : new int[] {256, 1}) {
        try (var _ = run(session, mebibytes)) {
          IO.println("served " + mebibytes);
        } catch (OrtException e) {
          IO.println("refused " + e.getMessage().replace('\n', ' '));
        }
      }
    }
  }

  static OrtSession.Result run(OrtSession session, long mebibytes) throws OrtException {
    long[] shape = {mebibytes, 1 << 18};
    try (OnnxTensor input = OnnxTensor.createTensor(OrtEnvironment.getEnvironment(), shape)) {
      return session.run(Map.of("x", input));
    }
  }

  static Path write(String name) throws Exception {
    Path file = Path.of(name).toAbsolutePath();
    Files.createDirectories(file.getParent());
    return Files.write(file, model());
  }

  /** Returns y = ConstantOfShape(x), with the field numbers of {@code onnx.proto}. */
  static byte[] model() {
    String node = field(1, field(1, "x") + field(2, "y") + field(4, "ConstantOfShape"));
    String longs = field(11, field(1, "x") + field(2, field(1, field(1, 7))));
    String floats = field(12, field(1, "y") + field(2, field(1, field(1, 1))));
    String graph = field(7, field(2, "graph") + node + longs + floats);
    return (field(1, 8) + graph + field(8, field(2, 17))).getBytes(ISO_8859_1);
  }

  // A character stands for a byte, and every number here fits into one.

  private static String field(int number, int value) {
    return Character.toString(number << 3) + (char) value;
  }

  private static String field(int number, String body) {
    return Character.toString((number << 3) | 2) + (char) body.length() + body;
  }
}
