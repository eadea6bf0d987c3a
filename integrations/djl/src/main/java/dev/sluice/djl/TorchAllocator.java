package dev.sluice.djl;

import ai.djl.engine.Engine;
import ai.djl.pytorch.engine.PtEngine;
import ai.djl.pytorch.jni.LibUtils;
import dev.sluice.Scope;
import dev.sluice.engines.TorchHook;

/**
 * The host pool as the CPU allocator of DJL's PyTorch engine. Tensors then count against the pool's
 * limit, and against the scope that their thread has {@linkplain Scope#enter entered}. A refusal is
 * an {@code EngineException} with the diagnosis in its message. Thread-safe.
 */
public final class TorchAllocator {
  private TorchAllocator() {}

  /**
   * Starts the engine and sets its allocator, for the life of the process. Tensors that exist stay
   * valid, and outside Sluice. A second call does nothing.
   *
   * @throws UnsupportedOperationException on a platform or a version of PyTorch that Sluice does
   *     not know, or if Sluice was built without a C++ compiler; PyTorch keeps its own allocator
   */
  public static void install() {
    var _ = Engine.getEngine(PtEngine.ENGINE_NAME);
    TorchHook.install(LibUtils.getVersion());
  }
}
