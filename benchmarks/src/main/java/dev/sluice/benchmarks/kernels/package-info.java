/** Work that reaches a device's queue as a framework's does, without Sluice's knowledge. */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.kernels;
