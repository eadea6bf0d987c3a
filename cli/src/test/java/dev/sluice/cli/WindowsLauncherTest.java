package dev.sluice.cli;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.Outcome;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.jar.Attributes;
import java.util.jar.JarOutputStream;
import java.util.jar.Manifest;
import java.util.stream.Collectors;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** Runs {@code bin/sluice.cmd} as installed, with one jar that names the tests' class path. */
@EnabledOnOs(value = OS.WINDOWS, disabledReason = "needs cmd.exe")
class WindowsLauncherTest {
  private static final String JAVA_HOME = System.getProperty("java.home");
  private static final String OPTIONS =
      "-XX:TieredStopAtLevel=1 " + String.join(" ", ChildJvm.PLATFORM_OPTIONS);

  @TempDir Path folder;
  private Path home;
  private final Map<String, String> variables =
      new HashMap<>(Map.of("JAVA_HOME", JAVA_HOME, "SLUICE_JAVA_OPTS", OPTIONS));

  @BeforeEach
  void install() throws IOException {
    home = folder.resolve("my tools (x64)");
    Files.createDirectories(home.resolve("bin"));
    Files.createDirectories(home.resolve("lib"));
    Files.copy(Run.ROOT.resolve("bin/sluice.cmd"), home.resolve("bin/sluice.cmd"));
    Files.copy(Run.ROOT.resolve("samples/tiny-mlp.safetensors"), folder.resolve("my model"));
    Manifest manifest = new Manifest();
    manifest.getMainAttributes().put(Attributes.Name.MANIFEST_VERSION, "1.0");
    manifest
        .getMainAttributes()
        .put(
            Attributes.Name.CLASS_PATH,
            Arrays.stream(System.getProperty("java.class.path").split(File.pathSeparator))
                .map(entry -> Path.of(entry).toUri().toString())
                .collect(Collectors.joining(" ")));
    new JarOutputStream(Files.newOutputStream(home.resolve("lib/all.jar")), manifest).close();
  }

  /** Goes through a script, which spares the arguments Java's quoting. */
  private Outcome sluice(String arguments) throws Exception {
    List<String> lines = new ArrayList<>(List.of("@echo off", "cd /d \"" + folder + "\""));
    variables.forEach((name, value) -> lines.add("set " + name + "=" + value));
    lines.add("call \"%s\" %s".formatted(home.resolve("bin/sluice.cmd"), arguments));
    lines.add("exit /b %ERRORLEVEL%");
    Path script = Files.write(folder.resolve("run.cmd"), lines);
    return Outcome.of(Map.of(), List.of("cmd.exe", "/c", script.toString()));
  }

  @Test
  void loadsAModelFromAPathWithASpace() throws Exception {
    Outcome outcome = sluice("load \"my model\" --to host:0");
    assertThat(outcome.errors()).isEmpty();
    assertThat(outcome.status()).isZero();
    assertThat(outcome.output()).contains("host:0");
  }

  @Test
  void takesJavaFromThePathAndPassesOptionsAndTheStatusOn() throws Exception {
    variables.put("JAVA_HOME", folder.resolve("gone").toString());
    variables.put("PATH", Path.of(JAVA_HOME, "bin").toString());
    variables.put("SLUICE_JAVA_OPTS", OPTIONS + " \"-Dsluice.host.limit=two words\"");
    Outcome outcome = sluice("load \"my model\" --to host:0");
    assertThat(outcome.errors()).contains("sluice.host.limit", "two words");
    assertThat(outcome.status()).isOne();
  }

  @Test
  void refusesAnOldJava() throws Exception {
    Files.createFile(Files.createDirectories(folder.resolve("old/bin")).resolve("java.exe"));
    Files.writeString(folder.resolve("old/release"), "A=\"b\"\r\nJAVA_VERSION=\"21.0.4\"\r\n");
    variables.put("JAVA_HOME", folder.resolve("old").toString());
    assertFails("devices", "no Java 22 or later");
  }

  @Test
  void saysHowToBuildACheckout() throws Exception {
    Files.createFile(home.resolve("pom.xml"));
    assertFails("devices", "mvn -Plauncher");
  }

  @Test
  void hasNoAgent() throws Exception {
    assertFails("agent", "the agent needs Linux");
  }

  private void assertFails(String arguments, String cause) throws Exception {
    Outcome outcome = sluice(arguments);
    assertThat(outcome.errors()).contains(cause);
    assertThat(outcome.output()).isEmpty();
    assertThat(outcome.status()).isOne();
  }
}
