package dev.sluice.onnxruntime;

import static java.nio.charset.StandardCharsets.UTF_8;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.io.ByteArrayOutputStream;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.Random;

/** Writes small models as protocol buffers, with the field numbers of {@code onnx.proto}. */
final class Models {
  static final int FLOAT = 1;
  static final int UINT8 = 2;
  static final int INT32 = 6;
  static final int INT64 = 7;
  static final int STRING = 8;
  static final int FLOAT16 = 10;

  private Models() {}

  /** y = relu(x · [[1, -1], [2, 0], [3, -2]]), for any number of rows. */
  static OrtSession layer() throws OrtException {
    byte[] values =
        MemorySegment.ofArray(new float[] {1, -1, 2, 0, 3, -2}).toArray(ValueLayout.JAVA_BYTE);
    byte[] weights =
        field(5, field(1, 3), field(1, 2), field(2, FLOAT), field(8, "w"), field(9, values));
    return open(
        node("MatMul", "h", "x", "w"),
        node("Relu", "y", "h"),
        weights,
        input("x", FLOAT),
        output("y", FLOAT));
  }

  /** y = operator(x). */
  static OrtSession unary(String operator, int from, int to) throws OrtException {
    return open(node(operator, "y", "x"), input("x", from), output("y", to));
  }

  /** sum = a + b and product = a × b. The input a is an output too. */
  static OrtSession arithmetic() throws OrtException {
    return open(
        node("Add", "sum", "a", "b"),
        node("Mul", "product", "a", "b"),
        input("a", FLOAT),
        input("b", FLOAT),
        output("sum", FLOAT),
        output("product", FLOAT),
        output("a", FLOAT));
  }

  /** Two branches, each x · w · w' with softmax between, and their sum. x is [any, 64]. */
  static byte[] network() {
    Random random = new Random(1);
    byte[] graph = join(node("Add", "y", "a", "b"), input("x", FLOAT), output("y", FLOAT));
    for (String branch : List.of("a", "b")) {
      graph =
          join(
              graph,
              weights(branch + "Up", 64, 512, random),
              weights(branch + "Down", 512, 64, random),
              node("MatMul", branch + "1", "x", branch + "Up"),
              node("Softmax", branch + "2", branch + "1"),
              node("MatMul", branch, branch + "2", branch + "Down"));
    }
    return model(17, graph);
  }

  /** y = x + w, where w is 1 MiB, [4096, 64], that no kernel repacks. */
  static byte[] bias() {
    byte[] w = weights("w", 4096, 64, new Random(1));
    return model(17, w, node("Add", "y", "x", "w"), input("x", FLOAT), output("y", FLOAT));
  }

  /**
   * Attention of x, [1, length, 8 × 16] in half precision, to itself. The kernel allocates inside a
   * parallel loop, and so on the session's intra-op threads too.
   */
  static byte[] attention() {
    byte[] node = join(field(4, "GroupQueryAttention"), field(7, "com.microsoft"), field(2, "y"));
    node = join(node, field(2, "keys"), field(2, "values"));
    for (String input : List.of("x", "x", "x", "", "", "last", "length")) {
      node = join(node, field(1, input));
    }
    for (String attribute : List.of("num_heads", "kv_num_heads")) {
      node = join(node, field(5, field(1, attribute), field(3, 8), field(20, 2)));
    }
    byte[] inputs = join(input("x", FLOAT16), input("last", INT32), input("length", INT32));
    return join(
        model(17, field(1, node), inputs, output("y", FLOAT16)),
        field(8, field(1, "com.microsoft"), field(2, 1)));
  }

  private static byte[] weights(String name, int rows, int columns, Random random) {
    float[] values = new float[rows * columns];
    for (int i = 0; i < values.length; i++) {
      values[i] = random.nextFloat(-1, 1);
    }
    byte[] bytes = MemorySegment.ofArray(values).toArray(ValueLayout.JAVA_BYTE);
    return field(
        5, field(1, rows), field(1, columns), field(2, FLOAT), field(8, name), field(9, bytes));
  }

  private static byte[] model(int operatorSet, byte[]... parts) {
    byte[] irVersion = field(1, 8);
    byte[] graph = field(7, field(2, "test"), join(parts));
    return join(irVersion, graph, field(8, field(2, operatorSet)));
  }

  private static OrtSession open(byte[]... parts) throws OrtException {
    try (OrtSession.SessionOptions options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(1);
      return OrtEnvironment.getEnvironment().createSession(model(17, parts), options);
    }
  }

  private static byte[] node(String operator, String output, String... inputs) {
    byte[] node = join(field(2, output), field(4, operator));
    for (String input : inputs) {
      node = join(node, field(1, input));
    }
    return field(1, node);
  }

  private static byte[] input(String name, int type) {
    return field(11, value(name, type));
  }

  private static byte[] output(String name, int type) {
    return field(12, value(name, type));
  }

  private static byte[] value(String name, int type) {
    return join(field(1, name), field(2, field(1, field(1, type))));
  }

  private static byte[] field(int number, int value) {
    return join(varint(number << 3), varint(value));
  }

  private static byte[] field(int number, String text) {
    return field(number, text.getBytes(UTF_8));
  }

  private static byte[] field(int number, byte[]... parts) {
    byte[] body = join(parts);
    return join(varint((number << 3) | 2), varint(body.length), body);
  }

  private static byte[] varint(int value) {
    return value < 0x80
        ? new byte[] {(byte) value}
        : join(new byte[] {(byte) (value | 0x80)}, varint(value >>> 7));
  }

  private static byte[] join(byte[]... parts) {
    ByteArrayOutputStream joined = new ByteArrayOutputStream();
    for (byte[] part : parts) {
      joined.writeBytes(part);
    }
    return joined.toByteArray();
  }
}
