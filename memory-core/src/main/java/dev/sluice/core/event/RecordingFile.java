package dev.sluice.core.event;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.sluice.core.util.Log;
import dev.sluice.core.util.Uninterruptibles;
import dev.sluice.core.util.Workers;
import dev.sluice.internal.RecordingFormat;
import dev.sluice.internal.RecordingFormat.RecordType;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * A file behind two buffers: records go into one, under this object's monitor, while a thread
 * writes the other out. If the disk falls behind, the program waits. If it fails, the recording
 * ends.
 */
final class RecordingFile {

  private static final int BUFFER_BYTES = 1 << 20;
  private static final int MAX_CHARACTERS = 200;

  /** More than the records of any one event take. */
  private static final int EVENT_BYTES = 4096;

  private static final long DELAY_MILLIS = 100;

  private final String name;
  private final ScheduledThreadPoolExecutor writer = Workers.clock("sluice-recorder");

  /** Its monitor guards it and the spare buffer, and comes before this object's. */
  private final OutputStream out;

  private byte[] spare = new byte[BUFFER_BYTES];
  private boolean hasFailed;

  // Guarded by this object's monitor.
  private byte[] buffer = new byte[BUFFER_BYTES];
  private int length;
  private boolean isDue;
  private long lastNanos = System.nanoTime();
  private @Nullable Thread atExit;

  private RecordingFile(String name, OutputStream out) {
    this.name = name;
    this.out = out;
    for (byte letter : RecordingFormat.MAGIC.getBytes(UTF_8)) {
      number(letter);
    }
    number(RecordingFormat.VERSION).number(System.currentTimeMillis());
  }

  /** Returns null, and says why, if the file cannot be written: that must not stop the program. */
  static @Nullable RecordingFile create(String pattern) {
    String name = pattern.replace("%p", Long.toString(ProcessHandle.current().pid()));
    try {
      // A stream, since an interrupt would close a channel.
      RecordingFile file = new RecordingFile(name, new FileOutputStream(name));
      file.flush();
      return file;
    } catch (IOException e) {
      Log.warn(
          "sluice.record: nothing is recorded, as the file cannot be written: " + e.getMessage());
      return null;
    }
  }

  /**
   * Makes sure that the records of one event fit, and will be written. It may wait, without the
   * monitor.
   */
  void awaitRoom() {
    if (!isDue || length > BUFFER_BYTES - EVENT_BYTES) {
      callWriter();
    }
  }

  @SuppressWarnings("FutureReturnValueIgnored") // A flush logs its own failure.
  private void callWriter() {
    while (length > BUFFER_BYTES - EVENT_BYTES) {
      writer.execute(this::flush);
      byte[] full = buffer;
      Uninterruptibles.awaitOn(
          this, () -> buffer != full || length <= BUFFER_BYTES - EVENT_BYTES, Long.MAX_VALUE);
    }
    if (!isDue) {
      isDue = true;
      writer.schedule(this::flush, DELAY_MILLIS, TimeUnit.MILLISECONDS);
    }
    if (atExit == null) {
      Thread hook = Workers.daemon("sluice-recorder-exit", this::flush);
      atExit = hook;
      unlessExiting(() -> Runtime.getRuntime().addShutdownHook(hook));
    }
  }

  RecordingFile begin(RecordType type) {
    long now = Math.max(lastNanos, System.nanoTime());
    number(type.code).number(now - lastNanos);
    lastNanos = now;
    return this;
  }

  RecordingFile number(long value) {
    byte[] bytes = buffer;
    int at = length;
    for (; (value & ~0x7FL) != 0; value >>>= 7) {
      bytes[at++] = (byte) (value | 0x80);
    }
    bytes[at] = (byte) value;
    length = at + 1;
    return this;
  }

  RecordingFile text(String text) {
    byte[] bytes = text.substring(0, Math.min(text.length(), MAX_CHARACTERS)).getBytes(UTF_8);
    number(bytes.length);
    System.arraycopy(bytes, 0, buffer, length, bytes.length);
    length += bytes.length;
    return this;
  }

  private void flush() {
    synchronized (out) {
      byte[] full;
      int count;
      synchronized (this) {
        full = buffer;
        count = length;
        buffer = spare;
        length = 0;
        isDue = false;
        notifyAll();
      }
      spare = full;
      try {
        if (!hasFailed) {
          out.write(full, 0, count);
        }
      } catch (IOException e) {
        hasFailed = true;
        Log.warn("sluice.record: the recording in " + name + " ends here: " + e.getMessage());
      }
    }
  }

  void pause() {
    synchronized (this) {
      Thread hook = atExit;
      atExit = null;
      if (hook != null) {
        unlessExiting(() -> Runtime.getRuntime().removeShutdownHook(hook));
      }
    }
    flush();
  }

  private static void unlessExiting(Runnable changeOfHooks) {
    try {
      changeOfHooks.run();
    } catch (IllegalStateException exiting) {
      // The hooks have started.
    }
  }
}
