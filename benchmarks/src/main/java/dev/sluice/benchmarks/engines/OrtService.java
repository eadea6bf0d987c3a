package dev.sluice.benchmarks.engines;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtLoggingLevel;
import ai.onnxruntime.OrtSession;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.function.IntToLongFunction;
import java.util.zip.CRC32C;

/** MiniLM on ONNX Runtime. */
final class OrtService implements Service {
  private final OrtEnvironment environment = OrtEnvironment.getEnvironment();
  private final OrtSession.RunOptions runOptions = new OrtSession.RunOptions();
  private final OrtSession session;

  OrtService(Path model, Peer peer) throws OrtException {
    try (var options = new OrtSession.SessionOptions()) {
      options.setSessionLogLevel(
          OrtLoggingLevel.ORT_LOGGING_LEVEL_FATAL); // Or every refusal shows.
      if (peer.turnsArenaOff()) {
        options.setCPUArenaAllocator(false);
      }
      session = environment.createSession(model.toString(), options);
    }
    if (peer == Peer.SHRINKAGE) {
      runOptions.addRunConfigEntry("memory.enable_memory_arena_shrinkage", "cpu:0");
    }
  }

  @Override
  public long serve(Request request, boolean wantsChecksum) throws OrtException {
    try (OnnxTensor ids = tensor(request, i -> 1000 + i * 7919L % 20_000);
        OnnxTensor mask = tensor(request, _ -> 1);
        OnnxTensor types = tensor(request, _ -> 0);
        OrtSession.Result result =
            session.run(
                Map.of("input_ids", ids, "attention_mask", mask, "token_type_ids", types),
                runOptions)) {
      CRC32C checksum = new CRC32C();
      if (wantsChecksum) {
        checksum.update(((OnnxTensor) result.get(0)).getByteBuffer());
      }
      return checksum.getValue();
    }
  }

  private OnnxTensor tensor(Request request, IntToLongFunction value) throws OrtException {
    long[][] rows = new long[request.batch()][request.length()];
    for (long[] row : rows) {
      Arrays.setAll(row, value);
    }
    return OnnxTensor.createTensor(environment, rows);
  }
}
