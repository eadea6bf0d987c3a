package dev.sluice.traces;

import dev.sluice.ProcessMemory;

/**
 * Hears the records of a recording, in the file's order, on the thread that calls {@link
 * Trace#readAll}. Each record has been checked by then.
 *
 * <p>Times are nanoseconds since the start. Devices and allocations are both counted from 0.
 */
public interface RecordingListener {
  /** The file is a recording, which began at this time. A CSV trace calls no method at all. */
  default void started(long epochMillis) {}

  /** The next device. Its id is unique: a second {@code cuda:0} is {@code cuda:0#2}. */
  default void device(String id, long capacityBytes) {}

  /** The next allocation, at an offset in a chunk of its device. */
  default void allocated(long nanos, int device, long bytes, long chunk, long offset) {}

  /** An allocation ended, on its device or while it was spilled. */
  default void freed(long nanos, int allocation) {}

  /** An allocation was moved by compaction, or came back from a spill. */
  default void moved(long nanos, int allocation, long chunk, long offset) {}

  /** An allocation left its device, and is not live there until it is moved. */
  default void spilled(long nanos, int allocation) {}

  /** An allocation has a new scope and tag, either of which may be empty. */
  default void labelled(int allocation, String scope, String tag) {}

  /** A device's reserved bytes or its limit changed. */
  default void reserved(long nanos, int device, long reservedBytes, long limitBytes) {}

  /** A copy ended. Small ones are timed by sampling, so only sums of durations mean something. */
  default void copied(
      long nanos, int source, int target, boolean staged, long bytes, long durationNanos) {}

  /** A request ended in an out-of-memory error. */
  default void refused(long nanos, int device, long bytes) {}

  /**
   * Explains the refusal just before it. Recordings before version 3 have no such record.
   *
   * @param refusedBy the name of a {@link dev.sluice.Diagnosis.Limit}
   * @param cause the name of a {@link dev.sluice.Diagnosis.Cause}
   * @param scope the scope whose limit refused, or empty
   */
  default void diagnosed(String refusedBy, String cause, long limitBytes, String scope) {}

  /** A scope fell asleep on a device, or woke. Its blocks have spilled, or moved, before this. */
  default void slept(
      long nanos, boolean isWake, int device, String scope, long bytes, long durationNanos) {}

  /** The process's resident memory has changed. */
  default void measured(long nanos, ProcessMemory process) {}

  /** The file ends inside a record, as after a kill. All records before it have been heard. */
  default void cutShort() {}
}
