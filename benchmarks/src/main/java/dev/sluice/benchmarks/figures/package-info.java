/** Samples, how they are written, and the targets that judge them. */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.figures;
