/** Sluice and its peers behind one interface, and the driver calls written by hand. */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.allocators;
