package dev.sluice.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Writes a recording by hand, with a microsecond between records. */
final class Records {
  static final String VERSION_1 = Run.ROOT.resolve("traces/version-1.rec").toString();

  static final int DEVICE = 1;
  static final int ALLOCATE = 2;
  static final int FREE = 3;
  static final int MOVE = 4;
  static final int SPILL = 5;
  static final int LABEL = 6;
  static final int COPY = 8;
  static final int REFUSED = 9;
  static final int PROCESS = 10;
  static final int SLEEP = 11;
  static final int WAKE = 12;
  static final int DIAGNOSIS = 13;

  private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();
  private long nanos;
  private long nextNanos = 1000;

  Records() {
    bytes.writeBytes("SLUICERC".getBytes(UTF_8));
    number(3);
    number(0);
  }

  /** Sets the time of the next record. */
  Records at(long millis) {
    nextNanos = millis * 1_000_000;
    return this;
  }

  /** Adds a record whose fields are numbers and strings. */
  Records add(int type, Object... fields) {
    bytes.write(type);
    number(nextNanos - nanos);
    nanos = nextNanos;
    nextNanos += 1000;
    for (Object field : fields) {
      if (field instanceof String text) {
        number(text.getBytes(UTF_8).length);
        bytes.writeBytes(text.getBytes(UTF_8));
      } else {
        number(((Number) field).longValue());
      }
    }
    return this;
  }

  String save(Path file) throws IOException {
    return Files.write(file, bytes.toByteArray()).toString();
  }

  private void number(long value) {
    long rest = value;
    for (; rest >= 0x80; rest >>>= 7) {
      bytes.write((int) rest | 0x80);
    }
    bytes.write((int) rest);
  }
}
