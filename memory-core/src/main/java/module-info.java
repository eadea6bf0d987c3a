/** All policy, written once: placement, ownership, ordering, routes and statistics. */
@org.jspecify.annotations.NullMarked
module dev.sluice.core {
  requires dev.sluice;
  requires static java.management;
  requires static jdk.jfr;
  requires org.eclipse.collections.api;
  requires org.eclipse.collections.impl;

  uses dev.sluice.spi.Backend;

  provides dev.sluice.internal.Engine with
      dev.sluice.core.CoreEngine;
}
