package dev.sluice.examples.spark;

import dev.sluice.Buffer;
import dev.sluice.Pool;
import dev.sluice.weights.LoadOptions;
import dev.sluice.weights.Weights;
import java.io.IOException;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** This process's slice of a model. It is static, for that is all that Spark's tasks share. */
final class ExecutorSlice {
  record Key(String model, int rank, int ranks) {}

  private static @Nullable Key loadedKey;
  private static @Nullable Weights loaded;
  private static int loads;

  private ExecutorSlice() {}

  /** Returns the task's own handle on a tensor, which stays valid whatever other tasks do. */
  static synchronized Buffer retain(Key key, String tensor) throws IOException {
    if (loaded == null || !key.equals(loadedKey)) {
      release();
      LoadOptions rows = LoadOptions.to(Pool.HOST.device(0)).slice(key.rank(), key.ranks(), _ -> 0);
      loaded = Weights.load(Path.of(key.model()), rows);
      loadedKey = key;
      loads++;
    }
    return loaded.get(tensor).buffer().retain();
  }

  static synchronized void release() {
    if (loaded != null) {
      loaded.close();
      loaded = null;
    }
  }

  static synchronized int loads() {
    return loads;
  }
}
