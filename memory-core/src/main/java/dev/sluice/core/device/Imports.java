package dev.sluice.core.device;

import static java.util.Objects.requireNonNull;

import dev.sluice.spi.Chunk;
import dev.sluice.spi.MemoryExchange;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The chunks that devices have imported from another API, kept until the exporter's goes. */
public final class Imports {
  private static final Map<Backing, Map<Engines, Chunk>> BY_EXPORT = new ConcurrentHashMap<>();

  private Imports() {}

  public static Chunk of(Backing exported, Engines importer) {
    return BY_EXPORT
        .computeIfAbsent(exported, _ -> new ConcurrentHashMap<>())
        .computeIfAbsent(
            importer,
            _ -> {
              MemoryExchange exporter = requireNonNull(exported.device.engines().driver.exchange());
              return requireNonNull(importer.driver.exchange())
                  .importMemory(exporter.export(exported.chunk));
            });
  }

  static boolean hasAnyOf(Backing exported) {
    return BY_EXPORT.containsKey(exported);
  }

  static void dropAllOf(Backing exported) {
    Map<Engines, Chunk> imports = BY_EXPORT.remove(exported);
    if (imports != null) {
      Submission.detach(List.copyOf(imports.values()));
    }
  }

  static void dropAllBy(Engines importer) {
    for (Map<Engines, Chunk> imports : BY_EXPORT.values()) {
      Chunk chunk = imports.remove(importer);
      if (chunk != null) {
        Submission.detach(List.of(chunk));
      }
    }
  }
}
