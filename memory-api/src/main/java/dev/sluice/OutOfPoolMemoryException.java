package dev.sluice;

import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** A limit or a driver refused an allocation. Nothing was lost, and the pool works on. */
public class OutOfPoolMemoryException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final @Nullable Diagnosis diagnosis;

  /** Creates one whose message says who refused what. */
  public OutOfPoolMemoryException(String message) {
    this(message, null, null);
  }

  /** Creates one that explains an earlier refusal. */
  public OutOfPoolMemoryException(String message, @Nullable Throwable cause) {
    this(message, cause, null);
  }

  /** Creates one whose message puts a diagnosis into words. */
  public OutOfPoolMemoryException(
      String message, @Nullable Throwable cause, @Nullable Diagnosis diagnosis) {
    super(message, cause);
    this.diagnosis = diagnosis;
  }

  /**
   * Returns the message as fields. It is empty only if a driver refused something other than a
   * buffer, such as a queue.
   */
  public final Optional<Diagnosis> diagnosis() {
    return Optional.ofNullable(diagnosis);
  }
}
