package dev.sluice.core;

import dev.sluice.internal.Settings;
import java.util.HashMap;
import java.util.Map;
import javax.management.MBeanServerFactory;

/**
 * Which devices have an MXBean. Starting JMX costs time and memory, so housekeeping waits until
 * someone else has.
 */
final class Jmx {
  private static final boolean IS_ON =
      Settings.isOn("sluice.jmx", true)
          && ModuleLayer.boot().findModule("java.management").isPresent();

  /** How to unregister each. */
  private static final Map<CoreDevice, Runnable> REGISTERED = new HashMap<>();

  private Jmx() {}

  static synchronized void register(CoreDevice device) {
    // The first entry stays if registering fails, so that it is tried and logged once.
    if (IS_ON
        && !device.isPrivate
        && !device.context.isClosed()
        && !REGISTERED.containsKey(device)
        && !MBeanServerFactory.findMBeanServer(null).isEmpty()) {
      REGISTERED.put(device, () -> {});
      REGISTERED.put(device, new DeviceBean(device).register());
    }
  }

  static synchronized void unregister(CoreDevice device) {
    Runnable action = REGISTERED.remove(device);
    if (action != null) {
      action.run();
    }
  }
}
