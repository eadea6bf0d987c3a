/**
 * Sluice beside its peers. Each {@link dev.sluice.benchmarks.Suite} is one class, which holds a
 * workload and the report on it. Workloads run in JVMs of their own, one contender in each, so that
 * every call site sees one class and each peer gets the flags that suit it.
 *
 * <p>The suites are in {@code allocation}, {@code transfer}, {@code loading}, {@code driver} and
 * {@code engines}. Below them, each using only later ones, are {@code report}, {@code harness},
 * {@code kernels}, {@code allocators}, {@code figures} and {@code machine}. The check bundle is
 * {@code bundle} and {@code checks}.
 */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks;
