/** The suites that load a model and use it, with the loaders that they are compared to. */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.loading;
