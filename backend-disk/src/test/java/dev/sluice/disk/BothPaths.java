package dev.sluice.disk;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.internal.Platform;
import dev.sluice.spi.FileDriver;
import dev.sluice.testsupport.ChildJvm;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.ValueSource;

/** Runs a subclass's tests on Linux's own path and on the portable one. */
@ParameterizedClass(name = "portable: {0}")
@ValueSource(booleans = {false, true})
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
abstract class BothPaths {
  @Parameter boolean portable;
  @TempDir Path folder;
  FileDriver driver;

  @BeforeEach
  void open() {
    assumeTrue(portable || Platform.usesLibc(), "needs Linux");
    driver = driverOn(folder.toString());
  }

  FileDriver driverOn(String scratch) {
    return new DiskDriver(new ScratchFolder(scratch), !portable);
  }

  /** Starts a {@link Child} scenario after a shell command, in which $DIR is the folder. */
  Process start(List<String> launcher, String setUp, String scenario, String... jvmFlags)
      throws IOException {
    return new ChildJvm()
        .launchedBy(launcher.toArray(String[]::new))
        .launchedBy("sh", "-c", setUp + " && exec \"$@\"", "sh")
        .variable("DIR", folder.toString())
        .option(jvmFlags)
        .option("-XX:-UsePerfData", "-Dsluice.portable=" + portable, "-Dsluice.disk.dir=" + folder)
        .mergingErrors()
        .start(Child.class, scenario);
  }

  static String outputOf(Process process) throws IOException, InterruptedException {
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    if (process.waitFor() != 0) {
      throw new AssertionError("exit status " + process.exitValue() + ":\n" + output);
    }
    return output;
  }

  /** Returns this process's mappings and descriptors of files in the folder. */
  List<String> heldFiles() throws IOException {
    List<String> held = new ArrayList<>(mappings("self"));
    try (Stream<Path> descriptors = Files.list(Path.of("/proc/self/fd"))) {
      for (Path descriptor : descriptors.toList()) {
        try {
          if (Files.readSymbolicLink(descriptor).startsWith(folder.toRealPath())) {
            held.add(descriptor.toString());
          }
        } catch (NoSuchFileException expected) {
          // Closed since it was listed.
        }
      }
    }
    return held;
  }

  List<String> mappings(String process) throws IOException {
    String prefix = folder.toRealPath() + "/";
    return Files.readAllLines(Path.of("/proc", process, "maps"), StandardCharsets.ISO_8859_1)
        .stream()
        .filter(line -> line.contains(prefix))
        .toList();
  }
}
