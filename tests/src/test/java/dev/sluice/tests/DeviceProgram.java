package dev.sluice.tests;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.TestDrivers;
import java.io.IOException;
import java.util.List;

/** A program for a JVM of its own, which is given one device after another. */
interface DeviceProgram {
  void run(Device device) throws Exception;

  /** Runs a program, in this JVM's mode, on the first device of each of the mode's own pools. */
  static List<String> runOnEachPool(ChildJvm jvm, Class<? extends DeviceProgram> program)
      throws IOException, InterruptedException {
    if (Mode.current() == Mode.DISCRETE) {
      jvm.discrete();
    }
    List<String> lines = jvm.run(DeviceProgram.class, program.getName());
    Mode.current().ownPools().forEach(TestDrivers::require);
    return lines;
  }

  static void main(String[] arguments) throws Exception {
    DeviceProgram program =
        Class.forName(arguments[0])
            .asSubclass(DeviceProgram.class)
            .getDeclaredConstructor()
            .newInstance();
    for (Pool pool : Mode.current().ownPools()) {
      System.out.println(pool);
      for (Device device : pool.devices().stream().limit(1).toList()) {
        program.run(device);
      }
    }
  }
}
