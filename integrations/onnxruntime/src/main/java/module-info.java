/** Buffers as the inputs and outputs of ONNX Runtime. */
@org.jspecify.annotations.NullMarked
module dev.sluice.onnxruntime {
  requires transitive com.microsoft.onnxruntime;
  requires transitive dev.sluice;
  requires dev.sluice.engines;

  exports dev.sluice.onnxruntime;
}
