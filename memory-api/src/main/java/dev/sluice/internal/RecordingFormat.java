package dev.sluice.internal;

import org.jspecify.annotations.Nullable;

/** What the writer and the reader of a recording agree on; docs/recording.md has the fields. */
public final class RecordingFormat {
  /** A file's first bytes, in ASCII. */
  public static final String MAGIC = "SLUICERC";

  /** Each version adds types of record to the one before, so a reader takes all up to its own. */
  public static final int VERSION = 3;

  private RecordingFormat() {}

  /** What a record says. Stored files have these codes, so none may ever change. */
  public enum RecordType {
    DEVICE(1, 1),
    ALLOCATE(2, 1),
    FREE(3, 1),
    MOVE(4, 1),
    SPILL(5, 1),
    LABEL(6, 1),
    RESERVED(7, 1),
    COPY(8, 1),
    REFUSED(9, 1),
    PROCESS(10, 2),
    SLEEP(11, 2),
    WAKE(12, 2),
    DIAGNOSIS(13, 3);

    private static final RecordType[] ALL = values();

    /** The record's first byte. */
    public final int code;

    private final int firstVersion;

    RecordType(int code, int firstVersion) {
      this.code = code;
      this.firstVersion = firstVersion;
    }

    /** Returns the type with a code, or null if that version has none. */
    public static @Nullable RecordType of(int code, long version) {
      for (RecordType type : ALL) {
        if (type.code == code && type.firstVersion <= version) {
          return type;
        }
      }
      return null;
    }
  }
}
