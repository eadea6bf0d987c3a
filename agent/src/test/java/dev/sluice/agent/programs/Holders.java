package dev.sluice.agent.programs;

import java.lang.management.ManagementFactory;
import java.util.Map;
import java.util.TreeMap;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import javax.management.openmbean.CompositeData;

/** Looks at the host pool from outside, as a monitoring tool does. */
final class Holders {
  private Holders() {}

  /** Prints a line for each scope that holds memory, if the JVM has the property "holders". */
  static void print(String when) throws Exception {
    if (System.getProperty("holders") == null) {
      return;
    }
    MBeanServer server = ManagementFactory.getPlatformMBeanServer();
    ObjectName pools = new ObjectName("dev.sluice:*");
    for (int tries = 0; server.queryNames(pools, null).isEmpty(); tries++) {
      if (tries == 3000) {
        throw new IllegalStateException("Sluice has no MXBean");
      }
      Thread.sleep(10);
    }
    ObjectName host = server.queryNames(pools, null).iterator().next();
    Map<Object, Long> bytes = new TreeMap<>();
    for (var holder : (CompositeData[]) server.getAttribute(host, "Holders")) {
      bytes.merge(holder.get("scope"), (Long) holder.get("bytes"), Long::sum);
    }
    bytes.forEach((scope, size) -> IO.println("%s %s %d".formatted(when, scope, size)));
  }
}
