/** Buffers as the arrays of DJL's PyTorch engine. */
@org.jspecify.annotations.NullMarked
module dev.sluice.djl {
  requires transitive ai.djl.api;
  requires transitive dev.sluice;
  requires transitive dev.sluice.weights;
  requires ai.djl.pytorch_engine;
  requires dev.sluice.dlpack;
  requires dev.sluice.engines;

  exports dev.sluice.djl;
}
