/** Runs each measurement in a JVM of its own, with JMH or as a probe. */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.harness;
