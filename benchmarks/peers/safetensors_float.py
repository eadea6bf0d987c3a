"""Loads a safetensors file as F32 for each line of input, as the benchmarks' Peer asks."""

import sys
import time

import safetensors
import torch
from safetensors.torch import load_file

print(
    f"Python safetensors {safetensors.__version__}, `torch.load_file` and `.float()`"
    f" of PyTorch {torch.__version__}",
    flush=True,
)
for _ in sys.stdin:
    start = time.perf_counter_ns()
    stored = load_file(sys.argv[1])
    tensors = [tensor.float() for tensor in stored.values()]
    nanos = time.perf_counter_ns() - start
    size = sum(tensor.nbytes for tensor in stored.values())
    del stored, tensors  # Before the answer, or freeing would overlap with the next measurement.
    print(nanos, size, flush=True)
