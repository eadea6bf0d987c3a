package dev.sluice.benchmarks.engines;

import dev.sluice.benchmarks.engines.Service.Request;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;

/** What is served, with the requests of one turn. The first is the smallest. */
@SuppressWarnings("ImmutableEnumChecker")
enum Workload {
  MINILM("minilm.onnx", requests(1, 1, 16, 1, 128, 2, 48, 2, 256, 3, 200, 4, 96, 6, 64, 8, 160)),
  SENTENCE("minilm.onnx", requests(8, 1, 8, 1, 10, 1, 12, 1, 14, 1, 16, 1, 19, 1, 22, 1, 25)),
  RESNET(
      "resnet50.pt", requests(1, 1, 128, 1, 160, 1, 224, 1, 288, 2, 192, 2, 224, 3, 176, 4, 208)),
  MOBILENET(
      "mobilenet_v2.pt",
      requests(1, 1, 128, 1, 224, 2, 192, 2, 288, 3, 256, 4, 160, 6, 224, 8, 208)),
  ENCODER("encoder.pt", requests(1, 1, 16, 1, 128, 2, 48, 2, 256, 3, 200, 4, 96, 6, 64, 8, 160)),
  /** Rows of 1 MiB. The one small request is for light traffic. */
  ELEMENTWISE("", requests(1, 1, 1 << 18, 48, 1 << 18, 48, 1 << 18, 48, 1 << 18, 48, 1 << 18)),
  TINY("", requests(100, 1, 4, 1, 16, 2, 24, 1, 64, 4, 32, 3, 50, 1, 256, 8, 64));

  /** The name of the model's file, if it has one. */
  final String file;

  final List<Request> requests;

  Workload(String file, List<Request> requests) {
    this.file = file;
    this.requests = requests;
  }

  private static List<Request> requests(int repeats, int... batchesAndLengths) {
    List<Request> once =
        IntStream.range(0, batchesAndLengths.length / 2)
            .mapToObj(i -> new Request(batchesAndLengths[2 * i], batchesAndLengths[2 * i + 1]))
            .toList();
    return Collections.nCopies(repeats, once).stream().flatMap(List::stream).toList();
  }

  String id() {
    return name().toLowerCase(Locale.ROOT);
  }

  boolean isOnnx() {
    return file.endsWith(".onnx");
  }

  boolean isConvolutional() {
    return this == RESNET || this == MOBILENET;
  }

  Service load(Peer peer) throws Exception {
    Path model = ModelFiles.FOLDER.resolve(file);
    return switch (this) {
      case MINILM, SENTENCE -> new OrtService(model, peer);
      case RESNET, MOBILENET -> TorchService.ofImages(model);
      case ENCODER -> TorchService.ofSequences(model);
      case ELEMENTWISE -> TorchService.ofOperations(2);
      case TINY -> TorchService.ofOperations(10);
    };
  }
}
