/** The host pool as the CPU allocator of native engines. It is not for users. */
@org.jspecify.annotations.NullMarked
@SuppressWarnings("module") // Its friends are built after it.
module dev.sluice.engines {
  requires dev.sluice;
  requires jdk.management;

  exports dev.sluice.engines to
      dev.sluice.agent,
      dev.sluice.djl,
      dev.sluice.onnxruntime;
}
