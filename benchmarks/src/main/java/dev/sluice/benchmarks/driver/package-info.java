/** Sluice beside the bare CUDA driver, on the calls whose cost only a GPU shows. */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.driver;
