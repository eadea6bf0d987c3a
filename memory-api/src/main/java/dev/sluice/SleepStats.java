package dev.sluice;

import java.time.Duration;

/**
 * An immutable snapshot of the sleep of a scope and its children, or of all scopes on one device.
 *
 * @param sleepingBytes the bytes of blocks that keep their addresses and have given up their
 *     memory. A device counts them as neither live nor reserved; a scope's budget still counts them
 * @param sleeps how often a scope has fallen asleep, counted once for each of its devices
 * @param wakeTime how long the wakes took, with their waits for room
 * @param writtenBytes what all the sleeps have copied out
 */
public record SleepStats(
    long sleepingBytes,
    long sleeps,
    long wakes,
    Duration sleepTime,
    Duration wakeTime,
    long writtenBytes) {}
