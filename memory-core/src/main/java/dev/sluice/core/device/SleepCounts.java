package dev.sluice.core.device;

import dev.sluice.SleepStats;
import java.time.Duration;

/** The sleeps and wakes of one device or one scope. Thread-safe. */
public final class SleepCounts {
  private long sleepingBytes;
  private long sleeps;
  private long wakes;
  private long sleepNanos;
  private long wakeNanos;
  private long writtenBytes;

  public synchronized void addSleeping(long bytes) {
    sleepingBytes += bytes;
  }

  public synchronized void noteSleep(long nanos, long written) {
    sleeps++;
    sleepNanos += nanos;
    writtenBytes += written;
  }

  public synchronized void noteWake(long nanos) {
    wakes++;
    wakeNanos += nanos;
  }

  public synchronized SleepStats snapshot() {
    return new SleepStats(
        sleepingBytes,
        sleeps,
        wakes,
        Duration.ofNanos(sleepNanos),
        Duration.ofNanos(wakeNanos),
        writtenBytes);
  }
}
