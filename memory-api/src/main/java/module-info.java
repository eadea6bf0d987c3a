/** What users call ({@code dev.sluice}) and what a backend implements ({@code dev.sluice.spi}). */
@org.jspecify.annotations.NullMarked
@SuppressWarnings("module") // The friends of the internal package are built after this module.
module dev.sluice {
  requires static transitive org.jspecify;

  exports dev.sluice;
  exports dev.sluice.spi;
  exports dev.sluice.internal to
      dev.sluice.cli,
      dev.sluice.core,
      dev.sluice.engines,
      dev.sluice.host,
      dev.sluice.disk,
      dev.sluice.cuda,
      dev.sluice.opencl,
      dev.sluice.vulkan,
      dev.sluice.traces,
      dev.sluice.weights;

  uses dev.sluice.internal.Engine;
}
