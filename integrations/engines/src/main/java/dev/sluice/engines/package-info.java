/**
 * Makes the host pool the CPU allocator of ONNX Runtime and PyTorch, through a native shim and with
 * no class of either engine. Users call {@code OrtAllocator} and {@code TorchAllocator} instead.
 */
package dev.sluice.engines;
