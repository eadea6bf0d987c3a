package dev.sluice.compatibility;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Scope;
import dev.sluice.weights.DType;
import dev.sluice.weights.Safetensors;
import dev.sluice.weights.Tensor;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Random;

/** The program that a release runs, with a recording switched on, to write the stored files. */
final class StoredFiles {
  static final Map<String, String> METADATA = Map.of("format", "pt", "note", "\"größe\"\n");

  private StoredFiles() {}

  /** Takes the folder for the models. */
  public static void main(String[] args) throws IOException {
    try (Scope scope = Scope.open("model")) {
      List<Tensor> tensors = tensors(scope);
      Safetensors.save(Path.of(args[0], "model.safetensors"), tensors, METADATA);
      Safetensors.saveSharded(Path.of(args[0], "sharded"), tensors, METADATA, 100);
    }
    spillAndBeRefused();
  }

  /** Returns the model, sorted by name. */
  static List<Tensor> tensors(Scope scope) {
    Random random = new Random(1);
    return List.of(
        tensor(scope, random, "embed.weight", DType.BF16, 96, 6, 8),
        tensor(scope, random, "empty", DType.F32, 0, 0, 4),
        tensor(scope, random, "layers.0.größe", DType.F32, 60, 3, 5),
        tensor(scope, random, "mask", DType.U8, 7, 7),
        tensor(scope, random, "step", DType.I64, 8),
        tensor(scope, random, "up.weight", DType.F16, 48, 2, 3, 4));
  }

  private static Tensor tensor(
      Scope scope, Random random, String name, DType type, int bytes, long... shape) {
    byte[] content = new byte[bytes];
    random.nextBytes(content);
    Buffer buffer = scope.allocate(Device.of("host"), bytes).tag(name);
    buffer.writeArray(0, content);
    return Tensor.of(name, type, buffer, shape);
  }

  /** Causes the types of record that saving does not. */
  private static void spillAndBeRefused() {
    Device host = Device.of("host");
    host.setLimit(32 << 20);
    try (Scope scope = Scope.open("serving")) {
      Buffer cache = scope.allocate(host, 5_000_000).allowSpilling();
      cache.fill((byte) 1);
      scope.evict();
      cache.copyTo(scope.allocate(Device.of("disk"), cache.size()));
      cache.lease().close();
      host.allocate(40 << 20).close();
    } catch (OutOfPoolMemoryException _) {
      return;
    }
    throw new IllegalStateException("the request above the limit was not refused");
  }
}
