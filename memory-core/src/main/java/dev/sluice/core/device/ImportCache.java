package dev.sluice.core.device;

import static java.util.Objects.requireNonNull;

import dev.sluice.spi.Chunk;
import dev.sluice.spi.MemoryExchange;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The chunks that devices have imported from another API, kept until the exporter's goes. */
public final class ImportCache {
  private static final Map<ManagedChunk, Map<CopyQueues, Chunk>> BY_EXPORT =
      new ConcurrentHashMap<>();

  private ImportCache() {}

  public static Chunk of(ManagedChunk exported, CopyQueues importer) {
    return BY_EXPORT
        .computeIfAbsent(exported, _ -> new ConcurrentHashMap<>())
        .computeIfAbsent(
            importer,
            _ -> {
              MemoryExchange exporter =
                  requireNonNull(exported.device.copyQueues().driver.exchange());
              return requireNonNull(importer.driver.exchange())
                  .importMemory(exporter.export(exported.chunk));
            });
  }

  static boolean hasAnyOf(ManagedChunk exported) {
    return BY_EXPORT.containsKey(exported);
  }

  static void dropAllOf(ManagedChunk exported) {
    Map<CopyQueues, Chunk> imports = BY_EXPORT.remove(exported);
    if (imports != null) {
      Submission.detach(List.copyOf(imports.values()));
    }
  }

  static void dropAllBy(CopyQueues importer) {
    for (Map<CopyQueues, Chunk> imports : BY_EXPORT.values()) {
      Chunk chunk = imports.remove(importer);
      if (chunk != null) {
        Submission.detach(List.of(chunk));
      }
    }
  }
}
