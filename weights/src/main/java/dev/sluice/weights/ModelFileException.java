package dev.sluice.weights;

import java.io.IOException;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/**
 * A model is missing, damaged, past a limit or in a format that is not read, or it cannot be saved.
 * The message names the file, the tensor if one is at fault, and the cause. It quotes names as the
 * file spells them, control characters included.
 */
public final class ModelFileException extends IOException {
  private static final long serialVersionUID = 1;

  ModelFileException(Path file, String problem) {
    this(file, problem, null);
  }

  ModelFileException(Path file, String problem, @Nullable Throwable cause) {
    super(file + ": " + problem, cause);
  }
}
