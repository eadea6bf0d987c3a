/** The machine that a run is on, and its folders. */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.machine;
