package dev.sluice.agent;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toMap;
import static org.assertj.core.api.Assertions.assertThat;

import ai.onnxruntime.OrtSession;
import dev.sluice.agent.programs.Container;
import dev.sluice.agent.programs.DjlModels;
import dev.sluice.agent.programs.Embeddings;
import dev.sluice.agent.programs.FakeCuda;
import dev.sluice.agent.programs.ManyModels;
import dev.sluice.agent.programs.NoEngine;
import dev.sluice.agent.programs.Sessions;
import dev.sluice.agent.programs.UsesSluice;
import dev.sluice.agent.programs.VirtualTurns;
import dev.sluice.agent.programs.Zeros;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.Outcome;
import dev.sluice.testsupport.TestDrivers;
import java.io.File;
import java.io.IOException;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.MethodModel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.spi.ToolProvider;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Starts programs with the agent's jar, as their users would. */
class AgentTest {
  private static final String AGENT = "-javaagent:" + System.getProperty("agent.jar");
  private static final String LIMIT = "-Dsluice.host.limit=64M";
  private static final String NATIVE_ACCESS = "--enable-native-access=ALL-UNNAMED";

  // Patterns for the entries of the tests' class path.
  private static final String PROGRAMS = "test-classes";
  private static final String ORT = "onnxruntime-[0-9].*";
  private static final String SLUICE = "sluice-(memory|backend).*|jspecify.*|eclipse-collections.*";

  /** This has its own copies of the libraries that the agent carries. */
  private static final String ALL_BUT_SLUICE = "(?!sluice-|classes).*";

  @TempDir Path folder;

  @BeforeAll
  static void needsTheShim() {
    if (ClassLoader.getSystemResource("dev/sluice/engines/libsluice-x86_64.so") == null) {
      TestDrivers.missing("the engines' native library was not built, for want of g++");
    }
  }

  @Test
  void langChain4jGivesTheSameEmbeddingsFromThePool() throws Exception {
    Output plain = run(Embeddings.class, ALL_BUT_SLUICE);
    Output hooked = run(Embeddings.class, ALL_BUT_SLUICE, AGENT, "-Dholders");

    assertThat(hooked.lines("output")).hasSize(3).isEqualTo(plain.lines("output"));
    assertThat(hooked.mebibytes("loaded").get("AllMiniLmL6V2EmbeddingModel")).isBetween(80L, 100L);
    assertThat(hooked.errors()).isEqualTo(plain.errors());
  }

  @Test
  void modelsThatDoNotFitTogetherTakeTurnsIfTheyMaySleep() throws Exception {
    String limit = "-Dsluice.host.limit=130M";
    Output awake = run(ManyModels.class, ALL_BUT_SLUICE, AGENT, limit);
    Output asleep =
        run(ManyModels.class, ALL_BUT_SLUICE, AGENT, limit, "-Dsluice.agent.sleep=true");

    assertThat(awake.lines("refused")).containsExactly("1");
    assertThat(asleep.lines("refused")).isEmpty();
    assertThat(asleep.lines("output")).hasSize(6).containsOnly(awake.lines("output").getFirst());
  }

  @Test
  void virtualThreadsTakeTurnsOnOneCarrierAndAFailedWakeIsTheEnginesException() throws Exception {
    Output output =
        run(
            VirtualTurns.class,
            PROGRAMS + "|" + ORT,
            AGENT,
            LIMIT,
            "-Dsluice.agent.sleep=true",
            "-Djdk.virtualThreadScheduler.parallelism=1");

    assertThat(output.lines("served")).hasSize(8);
    assertThat(output.lines("refused"))
        .singleElement()
        .asString()
        .contains("cannot wake", "limit 64 MiB");
  }

  @Test
  void djlGivesTheSameOutputsAndARefusalLeavesNothing() throws Exception {
    Output plain = run(DjlModels.class, ALL_BUT_SLUICE);
    Output hooked = run(DjlModels.class, ALL_BUT_SLUICE, AGENT, LIMIT, "-Dholders");

    assertThat(hooked.lines("output")).hasSize(4).isEqualTo(plain.lines("output"));
    assertThat(plain.lines("refused")).isEmpty();
    assertThat(hooked.lines("refused")).singleElement().asString().contains("limit 64 MiB");
    assertThat(hooked.mebibytes("open"))
        .containsAllEntriesOf(
            Map.of("encoder.pt", 1L, "streamed", 1L, "built", 2L, "zeros.onnx", 3L));
    // The engine holds the last input, which was made outside any model, and not the refused one.
    assertThat(hooked.mebibytes("reopened")).isEqualTo(Map.of("encoder.pt", 1L, "pytorch", 1L));
    assertThat(hooked.errors()).isEqualTo(plain.errors());
  }

  @Test
  void everySessionHasAScopeUntilItCloses() throws Exception {
    // The flag is given twice, as by a variable and by a script.
    Output output = run(Sessions.class, PROGRAMS + "|" + ORT, AGENT, AGENT, "-Dholders");

    assertThat(output.mebibytes("open"))
        .isEqualTo(
            Map.of(
                "zeros.onnx", 1L,
                "zeros.onnx#2", 2L,
                "e5:model.onnx", 3L,
                "Sessions", 4L,
                "Sessions#2", 5L));
    assertThat(output.mebibytes("reopened")).isEqualTo(Map.of("zeros.onnx", 7L));
    assertThat(output.lines("output")).containsExactly("0.0");
    assertThat(output.lines("failed"))
        .containsExactly("ORT_NO_SUCHFILE", "Trying to score a closed OrtSession.");
    assertThat(output.errors()).isEmpty();
  }

  @Test
  void hooksEachCopyOfAnEngineInIsolatedAndChildFirstLoaders() throws Exception {
    String path = path(PROGRAMS + "|" + ORT);
    Output output =
        java(
            AGENT,
            LIMIT,
            NATIVE_ACCESS,
            "-cp",
            path,
            Container.class.getName(),
            path,
            Zeros.class.getName(),
            "isolated",
            "child-first");

    assertOnlyTheOversizedFail(output, 2);
  }

  @Test
  void needsNoNativeAccessOfItsOwnOnTheModulePath() throws Exception {
    Output output =
        java(
            AGENT,
            LIMIT,
            "--illegal-native-access=deny",
            "--enable-native-access=com.microsoft.onnxruntime",
            "-p",
            path(ORT),
            "--add-modules=ALL-MODULE-PATH",
            "-cp",
            path(PROGRAMS),
            Zeros.class.getName());

    assertOnlyTheOversizedFail(output, 1);
    assertThat(output.errors()).noneMatch(line -> line.contains("WARNING"));
  }

  @Test
  void hooksAnEngineNestedInASpringBootJarWithNoOtherFlag() throws Exception {
    Path content = Files.createDirectories(folder.resolve("content/BOOT-INF/lib")).getParent();
    String program = Zeros.class.getName().replace('.', '/') + ".class";
    Files.createDirectories(content.resolve("classes/" + program).getParent());
    Files.copy(Path.of(path(PROGRAMS), program), content.resolve("classes/" + program));
    Files.copy(Path.of(path(ORT)), content.resolve("lib/onnxruntime.jar"));
    Path manifest =
        Files.writeString(
            folder.resolve("manifest"),
            """
            Main-Class: org.springframework.boot.loader.launch.JarLauncher
            Start-Class: %s
            """
                .formatted(Zeros.class.getName()));
    Path jar = Files.copy(Path.of(path("spring-boot-loader.*")), folder.resolve("app.jar"));
    String[] update = {"-u0fm", jar + "", manifest + "", "-C", content.getParent() + "", "."};
    assertThat(ToolProvider.findFirst("jar").orElseThrow().run(System.out, System.err, update))
        .isZero();

    Output output = java(AGENT, LIMIT, "-jar", jar.toString());

    assertOnlyTheOversizedFail(output, 1);
    // The JVM warns of the engine's own library, as it does without the agent.
    assertThat(output.errors())
        .filteredOn(line -> line.contains("WARNING"))
        .isNotEmpty()
        .noneMatch(line -> line.matches(".*(dev\\.sluice|Sluice).*"));
  }

  @Test
  void sharesThePoolsOfASluiceOnTheClassPath() throws Exception {
    String path = path(String.join("|", PROGRAMS, ORT, SLUICE)) + File.pathSeparator + fakeCuda();

    assertShares(java(AGENT, LIMIT, NATIVE_ACCESS, "-cp", path, UsesSluice.class.getName()));
  }

  @Test
  void sharesThePoolsOfASluiceBelowTheEnginesLoader() throws Exception {
    String child =
        path(String.join("|", PROGRAMS, SLUICE, "sluice-engines.*"))
            + File.pathSeparator
            + fakeCuda();

    assertShares(
        java(
            AGENT,
            LIMIT,
            NATIVE_ACCESS,
            "-cp",
            path(PROGRAMS + "|" + ORT),
            Container.class.getName(),
            child,
            UsesSluice.class.getName(),
            "child-first"));
  }

  @Test
  void sharesThePoolsOfASluiceOnTheModulePath() throws Exception {
    Output output =
        java(
            AGENT,
            LIMIT,
            "--enable-native-access=com.microsoft.onnxruntime,dev.sluice,dev.sluice.core,dev.sluice.host",
            "-p",
            path(ORT + "|" + SLUICE),
            "--add-modules=ALL-MODULE-PATH",
            "-cp",
            path(PROGRAMS) + File.pathSeparator + fakeCuda(),
            UsesSluice.class.getName());

    assertShares(output);
  }

  @Test
  void saysSoIfASecondSluiceLoadsLater() throws Exception {
    String child = path(PROGRAMS + "|" + SLUICE);
    Output output =
        java(
            AGENT,
            LIMIT,
            NATIVE_ACCESS,
            "-cp",
            path(PROGRAMS + "|" + ORT),
            Container.class.getName(),
            child,
            UsesSluice.class.getName(),
            "child-first",
            "child-first");

    assertThat(output.lines("shared")).containsExactly("refused", "served");
    assertThat(output.errors()).filteredOn(line -> line.contains("does not share")).hasSize(1);
  }

  @Test
  void doesNothingWhereNoEngineLoads() throws Exception {
    Output plain = run(NoEngine.class, PROGRAMS);
    Output hooked = run(NoEngine.class, PROGRAMS, AGENT, LIMIT, "-Xlog:class+load:file=classes");

    assertThat(hooked).isEqualTo(plain);
    assertThat(Files.readAllLines(folder.resolve("classes")))
        .filteredOn(line -> line.contains("] dev.sluice."))
        .anyMatch(line -> line.contains("Premain"))
        .allMatch(line -> line.contains("] dev.sluice.agent."));
  }

  @Test
  void anInstallationThatFailsIsReportedOnceAndChangesNothing() throws Exception {
    assertRunsUnhooked(path(PROGRAMS + "|" + ORT), "-Dsluice.host.limit=lots", "sluice.host.limit");
  }

  @Test
  void aClassThatLacksAMethodIsReportedOnceAndLeftAlone() throws Exception {
    Path changed = Files.createDirectories(folder.resolve("changed/ai/onnxruntime"));
    try (var in = OrtSession.class.getResourceAsStream("OrtSession$SessionOptions.class")) {
      ClassTransform drop =
          ClassTransform.dropping(
              element ->
                  element instanceof MethodModel method
                      && method.methodName().equalsString("getConfigEntries"));
      Files.write(
          changed.resolve("OrtSession$SessionOptions.class"),
          ClassFile.of().transformClass(ClassFile.of().parse(in.readAllBytes()), drop));
    }
    String path = folder.resolve("changed") + File.pathSeparator + path(PROGRAMS + "|" + ORT);

    assertRunsUnhooked(path, LIMIT, "getConfigEntries");
  }

  /** Runs two copies of the engine. */
  private void assertRunsUnhooked(String path, String limit, String cause) throws Exception {
    Output output =
        java(
            AGENT,
            limit,
            NATIVE_ACCESS,
            "-cp",
            path,
            Container.class.getName(),
            path,
            Zeros.class.getName(),
            "isolated",
            "isolated");

    assertThat(output.lines("served")).containsExactly("256", "1", "256", "1");
    assertThat(output.errors())
        .filteredOn(line -> line.contains("cannot hook ONNX Runtime"))
        .singleElement()
        .asString()
        .contains(cause);
  }

  private static void assertOnlyTheOversizedFail(Output output, int runs) {
    assertThat(output.lines("served")).hasSize(runs).containsOnly("1");
    assertThat(output.lines("refused"))
        .hasSize(runs)
        .allSatisfy(text -> assertThat(text).contains("limit 64 MiB", "scope 'zeros.onnx'"));
  }

  private static void assertShares(Output output) {
    assertThat(output.mebibytes("held")).isEqualTo(Map.of("zeros.onnx", 4L));
    assertThat(output.out())
        .contains(
            "cuda says the application's backend",
            "shared refused",
            "alone served",
            "budget refused");
    assertThat(output.errors()).noneMatch(line -> line.contains("WARNING"));
  }

  /** Returns a folder that makes {@link FakeCuda} a service. */
  private Path fakeCuda() throws IOException {
    Path services = Files.createDirectories(folder.resolve("backend/META-INF/services"));
    Files.writeString(services.resolve("dev.sluice.spi.Backend"), FakeCuda.class.getName());
    return folder.resolve("backend");
  }

  /** Returns the entries of this JVM's class path whose names match a pattern. */
  private static String path(String pattern) {
    return Stream.of(System.getProperty("java.class.path").split(File.pathSeparator))
        .filter(entry -> new File(entry).getName().matches(pattern))
        .collect(joining(File.pathSeparator));
  }

  private Output run(Class<?> program, String jars, String... flags) throws Exception {
    return java(
        Stream.concat(
                Stream.of(flags), Stream.of(NATIVE_ACCESS, "-cp", path(jars), program.getName()))
            .toArray(String[]::new));
  }

  private Output java(String... arguments) throws Exception {
    Outcome outcome =
        new ChildJvm(folder)
            .withoutNativeAccess()
            .variable("OMP_NUM_THREADS", "1") // Threads that spin crawl on a busy machine.
            .outcomeOf(List.of(arguments));
    assertThat(outcome.status()).as("%s", outcome).isZero();
    return new Output(outcome.output().lines().toList(), outcome.errors().lines().toList());
  }

  private record Output(List<String> out, List<String> errors) {
    /** Returns the rest of the lines that start with a word. */
    List<String> lines(String word) {
      return out.stream()
          .filter(line -> line.startsWith(word + " "))
          .map(line -> line.substring(word.length() + 1))
          .toList();
    }

    /** Reads lines of a scope and its bytes, and leaves out those with less than a mebibyte. */
    Map<String, Long> mebibytes(String word) {
      return lines(word).stream()
          .map(line -> line.split(" (?=[0-9]+$)", -1))
          .map(parts -> Map.entry(parts[0], Long.parseLong(parts[1]) >> 20))
          .filter(entry -> entry.getValue() > 0)
          .collect(toMap(Map.Entry::getKey, Map.Entry::getValue));
    }
  }
}
