package dev.sluice.engines;

/** Whom an allocation of the pool is for. The shim passes the ordinal. */
enum Owner {
  ONNX_RUNTIME("onnxruntime"),
  PYTORCH("pytorch"),
  SLABS("small tensors");

  /** The name of its own scope, and the tag of its blocks in any other. */
  final String label;

  Owner(String label) {
    this.label = label;
  }
}
