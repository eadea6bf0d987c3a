package dev.sluice.agent.programs;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/**
 * Virtual threads ask sessions whose outputs do not fit together, and then one that cannot wake.
 */
public final class VirtualTurns {
  private VirtualTurns() {}

  public static void main(String[] args) throws Exception {
    OrtEnvironment environment = OrtEnvironment.getEnvironment();
    List<Callable<Boolean>> clients = new ArrayList<>();
    List<OrtSession> sessions = new ArrayList<>();
    for (int i = 0; i < 8; i++) {
      OrtSession session = environment.createSession(Zeros.model());
      sessions.add(session);
      var _ = Zeros.run(session, 12); // It stays, as weights would.
      clients.add(
          () -> {
            for (int request = 0; request < 10; request++) {
              Zeros.run(session, 8).close();
              Thread.yield();
            }
            return true;
          });
    }
    try (ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor()) {
      for (Future<Boolean> ended : threads.invokeAll(clients)) {
        IO.println("served " + ended.get());
      }
    }

    // The outputs of a session that has closed stay, and cannot sleep.
    try (OrtSession last = environment.createSession(Zeros.model())) {
      var _ = Zeros.run(last, 56);
    }
    try (var _ = Zeros.run(sessions.getFirst(), 1)) {
      IO.println("woke");
    } catch (OrtException e) {
      IO.println("refused " + e.getMessage().replace('\n', ' '));
    }
  }
}
