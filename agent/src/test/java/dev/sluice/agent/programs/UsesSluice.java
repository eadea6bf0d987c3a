package dev.sluice.agent.programs;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.Scope;

/** A program with its own Sluice, which it first uses after the engine has loaded. */
public final class UsesSluice {
  private UsesSluice() {}

  public static void main(String[] args) throws Exception {
    try (OrtSession session =
            OrtEnvironment.getEnvironment().createSession(Zeros.write("zeros.onnx").toString());
        var _ = Zeros.run(session, 4)) {
      Device host = Pool.HOST.device(0);
      host.holders().forEach(holder -> IO.println("held " + holder.scope() + " " + holder.bytes()));
      IO.println("cuda " + Pool.CUDA.unavailableReason().orElseThrow());

      try (var _ = host.allocate(40 << 20)) {
        serve("shared", session, 40);
      }
      serve("alone", session, 40);
      try (Scope request = Scope.open("request");
          var _ = request.enter()) {
        request.setLimit(1 << 20);
        serve("budget", session, 2);
      }
    }
  }

  private static void serve(String label, OrtSession session, int mebibytes) {
    try (var _ = Zeros.run(session, mebibytes)) {
      IO.println(label + " served");
    } catch (OrtException _) {
      IO.println(label + " refused");
    }
  }
}
