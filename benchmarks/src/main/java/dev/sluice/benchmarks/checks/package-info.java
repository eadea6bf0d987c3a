/** The cases that the check bundle runs, and the JVM that runs and journals them. */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.checks;
