package dev.sluice.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** Runs {@code bin/sluice} in a mock checkout, with scripts in place of Maven and Java. */
@EnabledOnOs(value = OS.LINUX, disabledReason = "needs bash and flock")
class LauncherTest {
  private static final String SOURCE = "my checkout/cli/src/main/A.java";
  private static final String OPTIONS =
      " -Xmx64m  *\n-Da=\"2 GiB\"\t'-Db=\"x\" y' \"$(pwd) `pwd`\" -- -Dc=\\$HOME; -Dd=o'clock ";
  private static final List<String> WORDS =
      List.of(
          "-Xmx64m",
          "*",
          "-Da=2 GiB",
          "-Db=\"x\" y",
          "$(pwd) `pwd`",
          "--",
          "-Dc=\\$HOME;",
          "-Dd=o'clock");

  @TempDir Path folder;

  @BeforeEach
  void makeCheckout() throws IOException {
    write("my checkout/pom.xml", "");
    write(SOURCE, "good");
    write("my checkout/bin/java-home", "#!/bin/sh\necho '" + folder.resolve("tools") + "'");
    write("tools/bin/java", "#!/bin/sh\npwd; locale charmap; printf '%s\\n' \"$@\"");
    write(
        "tools/bin/mvn",
        """
        #!/bin/sh
        echo build >>"$BUILD_LOG"
        echo 'Maven talks'
        sleep 0.2
        grep -q good cli/src/main/A.java && mkdir -p cli/target/lib
        """);
    copy("bin/java-options.sh", "my checkout/bin");
    Path launcher = copy("bin/sluice", "my checkout/bin");
    Files.createSymbolicLink(folder.resolve("link"), folder.relativize(launcher));
  }

  private Path copy(String script, String into) throws IOException {
    Path source = Run.ROOT.resolve(script);
    Path target = folder.resolve(into).resolve(source.getFileName());
    return Files.copy(source, target, StandardCopyOption.COPY_ATTRIBUTES);
  }

  private void write(String path, String content) throws IOException {
    Path file = folder.resolve(path);
    Files.createDirectories(file.getParent());
    Files.writeString(file, content);
    Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("rwx------"));
  }

  private Process start() throws IOException {
    return start(OPTIONS, "../link", "load", "--", "two words");
  }

  private Process start(String options, String... command) throws IOException {
    ProcessBuilder builder = new ProcessBuilder(command);
    Map<String, String> environment =
        builder.directory(folder.resolve("tools").toFile()).environment();
    environment.put("PATH", folder.resolve("tools/bin") + ":" + environment.get("PATH"));
    environment.put("BUILD_LOG", folder.resolve("builds").toString());
    environment.put("SLUICE_JAVA_OPTS", options);
    environment.put("LC_ALL", "C");
    return builder.start();
  }

  private static Run finish(Process process) throws IOException, InterruptedException {
    String out = new String(process.getInputStream().readAllBytes(), UTF_8);
    String err = new String(process.getErrorStream().readAllBytes(), UTF_8);
    return new Run(process.waitFor(), out, err);
  }

  @Test
  void passesOnTheFolderTheOptionsAndTheArguments() throws Exception {
    Run run = finish(start());
    assertThat(run.status()).as(run.err()).isZero();
    assertThat(run.out().lines())
        .startsWith(folder.resolve("tools").toRealPath().toString(), "UTF-8")
        .containsSequence(WORDS)
        .endsWith(Main.class.getName(), "load", "--", "two words")
        .doesNotContain("Maven talks");
  }

  @Test
  void anOpenQuoteIsWrongUsage() throws Exception {
    Run run = finish(start("-Da=\"2 GiB", "../link", "devices"));
    assertThat(run.status()).isEqualTo(2);
    assertThat(run.out()).isEmpty();
    assertThat(run.err()).contains("SLUICE_JAVA_OPTS", "not closed");
  }

  @Test
  void theSoakAndTheBundleReadTheOptionsAlike() throws Exception {
    write("my checkout/stress/launch", "#!/bin/sh\nprintf '%s\\n' \"$@\"");
    Path soak = copy("bin/soak", "my checkout/bin");
    assertThat(finish(start(OPTIONS, soak.toString(), "1")).out().lines()).containsSequence(WORDS);

    write("bundle/runtime/bin/java", "#!/bin/sh\nprintf '%s\\n' \"$@\"");
    write("bundle/VERSION", "");
    copy("bin/java-options.sh", "bundle");
    Run run = finish(start(OPTIONS, copy("bin/bundled/run", "bundle").toString(), "../results"));
    assertThat(run.status()).as(run.err()).isZero();
    assertThat(run.out().lines()).containsSequence(WORDS).endsWith("../results");
  }

  @Test
  void buildsOncePerChangeEvenWhenTwoStartTogether() throws Exception {
    Process other = start();
    assertThat(finish(start()).status()).isZero();
    assertThat(finish(other).status()).isZero();
    write("my checkout/cli/target/classes/A.class", "");
    write("my checkout/cli/src/test/ATest.java", "");
    assertThat(finish(start()).err()).isEmpty();
    assertThat(folder.resolve("builds")).content().hasLineCount(1);
    write(SOURCE, "good again");
    finish(start());
    write("my checkout/cli/pom.xml", "");
    finish(start());
    assertThat(folder.resolve("builds")).content().hasLineCount(3);
  }

  @Test
  void theAgentIsBuiltOnceAndOnlyWithItsNativeLibrary() throws Exception {
    String build =
        """
        #!/bin/sh
        echo build >>"$BUILD_LOG"
        mkdir -p agent/target && cp agent/src/main/A.java agent/target/sluice-agent-1.jar
        """;
    write("my checkout/agent/src/main/A.java", "the agent");
    write("tools/bin/mvn", build);
    Run withoutCompiler = finish(start("", "../link", "agent"));
    assertThat(withoutCompiler.status()).isOne();
    assertThat(withoutCompiler.err()).contains("install g++");

    write(
        "tools/bin/mvn",
        build
            + """
            shims=integrations/engines/target/classes/dev/sluice/engines
            mkdir -p $shims && touch $shims/libsluice-$(uname -m).so
            """);
    String path = finish(start("", "../link", "agent")).out();
    assertThat(Path.of(path.strip())).isAbsolute().hasContent("the agent");
    write(SOURCE, "another command");
    assertThat(finish(start("", "../link", "agent"))).isEqualTo(new Run(0, path, ""));
    assertThat(folder.resolve("builds")).content().hasLineCount(2);
  }

  @Test
  void aFailedBuildIsShownAndRunsNothingStale() throws Exception {
    finish(start());
    write(SOURCE, "bad");
    Run run = finish(start());
    assertThat(run.status()).isOne();
    assertThat(run.out()).isEmpty();
    assertThat(run.err()).contains("Maven talks", "the build failed");
  }
}
