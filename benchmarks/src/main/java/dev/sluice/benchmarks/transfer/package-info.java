/** The suites that move bytes: copies, spills, and reads of disk buffers. */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.transfer;
