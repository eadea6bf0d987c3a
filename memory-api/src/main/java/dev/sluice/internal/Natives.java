package dev.sluice.internal;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.UUID;

/**
 * Unpacks a binding's native library before the binding does.
 *
 * <p>JCuda and JOCL write theirs in place under a fixed name, and load whatever has that name. So a
 * JVM that starts beside another may load half a file, and one that is killed leaves it for good.
 */
public final class Natives {
  private Natives() {}

  /** Puts the whole of a file from a jar's {@code lib} where the binding looks for it. */
  public static void unpack(Class<?> binding, String fileName) {
    try (InputStream resource = binding.getResourceAsStream("/lib/" + fileName)) {
      if (resource != null) {
        replace(Path.of(System.getProperty("java.io.tmpdir"), fileName), resource.readAllBytes());
      }
    } catch (IOException e) {
      // The file may be another user's. If the binding cannot load it either, it says so.
    }
  }

  private static void replace(Path file, byte[] content) throws IOException {
    if (Files.exists(file) && Arrays.equals(Files.readAllBytes(file), content)) {
      return;
    }
    // Not createTempFile, whose file other users' JVMs could not read.
    Path draft = file.resolveSibling(file.getFileName() + "." + UUID.randomUUID());
    try {
      Files.move(Files.write(draft, content), file, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(draft);
    }
  }
}
