package dev.sluice.agent.programs;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** Makes sessions in every way, and keeps an output of each: 1 MiB, 2 MiB and so on. */
public final class Sessions {
  private Sessions() {}

  public static void main(String[] args) throws Exception {
    var early = new OrtSession.SessionOptions(); // Before there is an environment.
    var optedOut = new OrtSession.SessionOptions();
    optedOut.addConfigEntry("session.use_env_allocators", "0");
    OrtEnvironment environment = OrtEnvironment.getEnvironment();
    byte[] bytes = Zeros.model();
    String file = Zeros.write("zeros.onnx").toString();
    try {
      environment.createSession("missing/zeros.onnx").close();
    } catch (OrtException e) {
      IO.println("failed " + e.getCode());
    }
    List<OrtSession> sessions =
        List.of(
            environment.createSession(file),
            environment.createSession(file, early),
            environment.createSession(Zeros.write("e5/onnx/model.onnx").toString(), early),
            environment.createSession(bytes),
            environment.createSession(
                ByteBuffer.allocateDirect(bytes.length).put(bytes).flip(), early),
            environment.createSession(Zeros.write("own.onnx").toString(), optedOut));
    List<OrtSession.Result> outputs = new ArrayList<>();
    for (OrtSession session : sessions) {
      outputs.add(Zeros.run(session, outputs.size() + 1));
    }
    Holders.print("open");

    sessions.getFirst().close();
    IO.println("output " + ((float[][]) outputs.getFirst().get(0).getValue())[0][1000]);
    outputs.forEach(OrtSession.Result::close);
    try {
      Zeros.run(sessions.getFirst(), 1).close();
    } catch (IllegalStateException e) {
      IO.println("failed " + e.getMessage());
    }
    try (OrtSession again = environment.createSession(file);
        var _ = Zeros.run(again, 7)) {
      Holders.print("reopened");
    }
  }
}
