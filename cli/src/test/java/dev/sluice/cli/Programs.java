package dev.sluice.cli;

import dev.sluice.testsupport.TestDrivers;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Optional;
import java.util.stream.Stream;

/** Finds the programs that tests need. */
final class Programs {
  private Programs() {}

  /** Returns the first of these that is on the PATH, or ends the test. */
  static String require(String... names) {
    Optional<Path> found =
        Stream.of(names).flatMap(Programs::candidates).filter(Files::isExecutable).findFirst();
    if (found.isEmpty()) {
      TestDrivers.missing(names[0] + " is not on the PATH");
    }
    return found.orElseThrow().toString();
  }

  private static Stream<Path> candidates(String name) {
    return Arrays.stream(System.getenv("PATH").split(File.pathSeparator, -1))
        .map(folder -> Path.of(folder, name));
  }
}
