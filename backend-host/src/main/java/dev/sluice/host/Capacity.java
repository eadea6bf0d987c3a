package dev.sluice.host;

import java.nio.file.Path;

/** How much RAM this process may use, within its container's limit. */
interface Capacity {
  /** On another system, a folder named proc is anyone's. */
  static Capacity ofThisMachine() {
    return "Linux".equals(System.getProperty("os.name")) ? of(Path.of("/")) : new JvmCapacity();
  }

  /** Reads Linux's own figures under a root folder, or asks the JVM where there are none. */
  static Capacity of(Path root) {
    Capacity linux = LinuxCapacity.read(root);
    return linux != null ? linux : new JvmCapacity();
  }

  long totalBytes();

  /** Returns what could still be had, or -1 if that is unknown. */
  long freeBytes();
}
