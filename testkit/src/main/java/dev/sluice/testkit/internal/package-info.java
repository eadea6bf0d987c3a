/**
 * Not API: the readers of traces and recordings, which the command and the benchmarks share, and a
 * guard for the project's own tests. It may change in any release.
 */
@org.jspecify.annotations.NullMarked
package dev.sluice.testkit.internal;
