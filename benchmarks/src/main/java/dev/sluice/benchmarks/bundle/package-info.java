/** The check bundle's first JVM, which loads no driver: it starts the others and sums them up. */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.bundle;
