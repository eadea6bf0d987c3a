/**
 * Real models on ONNX Runtime and PyTorch, with Sluice's agent and with other allocators. Only the
 * two kinds of {@code Service} name the engines' classes, which a bundle lacks.
 */
@org.jspecify.annotations.NullMarked
package dev.sluice.benchmarks.engines;
