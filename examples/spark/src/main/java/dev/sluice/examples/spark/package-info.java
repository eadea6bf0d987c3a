/** A model in slices on the executors of Apache Spark. */
@org.jspecify.annotations.NullMarked
package dev.sluice.examples.spark;
