package dev.sluice.core.buffer;

import dev.sluice.core.reclaim.Access;
import dev.sluice.core.sync.Operation;
import dev.sluice.core.util.Workers;
import java.util.List;
import java.util.concurrent.Executor;

/**
 * A prefetch of spilled blocks. It is in no access log, so work that follows it waits on the host.
 */
final class Restore extends Operation {
  private static final Executor THREADS = Workers.create("sluice-prefetch", 2);

  private Restore() {
    super(null);
  }

  /** Takes over some handles, and closes each when its block is back or one has failed. */
  static Restore start(List<CoreBuffer> handles) {
    try {
      Restore restore = new Restore();
      THREADS.execute(() -> restore.run(handles));
      return restore;
    } catch (OutOfMemoryError noThread) {
      handles.forEach(CoreBuffer::close);
      throw noThread;
    }
  }

  private void run(List<CoreBuffer> handles) {
    Throwable failure = null;
    for (int i = 0;
        i < handles.size();
        i++) { // An iterator could fail, and then nothing would end.
      try (CoreBuffer own = handles.get(i)) {
        if (failure == null) {
          own.pin(Access.LEASE_FOR_READING);
          own.unlease();
        }
      } catch (RuntimeException | Error e) {
        failure = e;
      }
    }
    end(failure);
  }
}
