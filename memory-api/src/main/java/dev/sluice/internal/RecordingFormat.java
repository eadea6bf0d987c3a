package dev.sluice.internal;

import org.jspecify.annotations.Nullable;

/** What the writer and the reader of a recording agree on; docs/recording.md has the fields. */
public final class RecordingFormat {
  /** A file's first bytes, in ASCII. */
  public static final String MAGIC = "SLUICERC";

  public static final int VERSION = 1;

  private RecordingFormat() {}

  /** What a record says. Stored files have these codes, so none may ever change. */
  public enum RecordType {
    DEVICE(1),
    ALLOCATE(2),
    FREE(3),
    MOVE(4),
    SPILL(5),
    LABEL(6),
    RESERVED(7),
    COPY(8),
    REFUSED(9);

    private static final RecordType[] ALL = values();

    /** The record's first byte. */
    public final int code;

    RecordType(int code) {
      this.code = code;
    }

    /** Returns the type with a code, or null if there is none. */
    public static @Nullable RecordType of(int code) {
      for (RecordType type : ALL) {
        if (type.code == code) {
          return type;
        }
      }
      return null;
    }
  }
}
