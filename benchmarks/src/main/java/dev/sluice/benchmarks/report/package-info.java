/** Prints the results as Markdown, and draws the chart. */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.report;
