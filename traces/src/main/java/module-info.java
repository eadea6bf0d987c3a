/** Not API: the readers of allocation traces and recordings, for the command. */
@org.jspecify.annotations.NullMarked
@SuppressWarnings("module") // The command is built after this module.
module dev.sluice.traces {
  requires transitive dev.sluice;
  requires org.apache.commons.csv;
  requires org.apache.commons.io;
  requires org.eclipse.collections.api;
  requires org.eclipse.collections.impl;

  exports dev.sluice.traces to
      dev.sluice.cli;
}
