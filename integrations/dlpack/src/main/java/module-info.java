/** Buffers to and from other native libraries, as DLPack tensors. */
@org.jspecify.annotations.NullMarked
module dev.sluice.dlpack {
  requires transitive dev.sluice;
  requires transitive dev.sluice.weights;

  exports dev.sluice.dlpack;
}
