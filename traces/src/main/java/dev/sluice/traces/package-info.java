/**
 * Reads a CSV trace or a recording into the order in which to replay it. It may change in any
 * release.
 */
@org.jspecify.annotations.NullMarked
package dev.sluice.traces;
