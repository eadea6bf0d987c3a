/** The suites that allocate and free. */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.allocation;
