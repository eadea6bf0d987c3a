package dev.sluice.tests;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Pool;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.Outcome;
import dev.sluice.testsupport.TestDrivers;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.spi.ToolProvider;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;

/** Compiles and runs the Java code of the README and the manual, from the project's root. */
class DocsTest {
  private static final Path ROOT = Path.of(System.getProperty("project.root"));
  private static final String CLASS_PATH = System.getProperty("java.class.path");
  private static final Pattern CODE =
      Pattern.compile("(?<! -->\n)```java\n(.*?)```", Pattern.DOTALL);

  /** Code that needs more than this module has is quoted from a file that its own module runs. */
  private static final Pattern QUOTATION =
      Pattern.compile("<!-- from (\\S+) -->\n```\\w+\n(.*?)```", Pattern.DOTALL);

  private static final Pattern IMPORT = Pattern.compile("^(import [^;]*;).*\n", Pattern.MULTILINE);

  private static final Pattern LINK = Pattern.compile("]\\((?!https?:)([^)#]+)");

  private static final String PROGRAM =
      """
      import dev.sluice.*;
      import dev.sluice.weights.*;
      import java.lang.foreign.*;
      import java.nio.file.*;
      import java.util.*;
      IMPORTS

      class NAME {
        void main() throws Exception {
      EXAMPLES
          assert Sluice.findLeaks().isEmpty() : "the example leaks";
        }
      }
      """;

  private static List<Path> pages() throws IOException {
    try (Stream<Path> manual = Files.list(ROOT.resolve("docs"))) {
      return Stream.concat(
              Stream.of(ROOT.resolve("README.md")),
              manual.filter(page -> page.toString().endsWith(".md")).sorted())
          .toList();
    }
  }

  @TestFactory
  List<DynamicTest> everyExampleRuns(@TempDir Path folder) throws IOException {
    List<DynamicTest> tests = new ArrayList<>();
    List<Path> sources = new ArrayList<>();
    for (Path page : pages()) {
      String blocks =
          CODE.matcher(Files.readString(page))
              .results()
              .map(example -> "{\n" + example.group(1) + "}\n")
              .collect(Collectors.joining());
      if (!blocks.isEmpty()) {
        String name = page.getFileName().toString().replaceAll("\\W", "_");
        String imports =
            IMPORT.matcher(blocks).results().map(MatchResult::group).collect(Collectors.joining());
        String program =
            PROGRAM
                .replace("NAME", name)
                .replace("IMPORTS", imports)
                .replace("EXAMPLES", IMPORT.matcher(blocks).replaceAll(""));
        sources.add(Files.writeString(folder.resolve(name + ".java"), program));
        tests.add(DynamicTest.dynamicTest(name, () -> run(name, blocks, folder)));
      }
    }
    assertThat(tests).isNotEmpty();
    compile(sources);
    return tests;
  }

  private static void compile(List<Path> sources) {
    String[] arguments =
        Stream.concat(Stream.of("-cp", CLASS_PATH), sources.stream().map(Path::toString))
            .toArray(String[]::new);
    StringWriter output = new StringWriter();
    PrintWriter writer = new PrintWriter(output);
    int status = ToolProvider.findFirst("javac").orElseThrow().run(writer, writer, arguments);
    assertThat(status).as("%s", output).isZero();
  }

  /** Each page gets a JVM, since an example may change limits or shut Sluice down. */
  private static void run(String name, String blocks, Path folder) throws Exception {
    if (blocks.contains("Pool.OPENCL.device")) {
      TestDrivers.require(Pool.OPENCL);
    }
    Outcome java =
        new ChildJvm()
            .in(ROOT)
            .withClasses(folder)
            .mergingErrors()
            .option("-ea", "-XX:+UseSerialGC", "-Dsluice.leaks.watch=all")
            .outcomeOf(name);
    assertThat(java.status()).as("%s: %s", name, java.output()).isZero();
  }

  @Test
  void everyLinkLeadsToAFile() throws IOException {
    for (Path page : pages()) {
      LINK.matcher(Files.readString(page))
          .results()
          .forEach(link -> assertThat(page.resolveSibling(link.group(1))).exists());
    }
  }

  @Test
  void everyQuotationIsInItsFile() throws IOException {
    for (Path page : pages()) {
      for (var quotation : QUOTATION.matcher(Files.readString(page)).results().toList()) {
        String code = quotation.group(2);
        String[] parts =
            Stream.concat(
                    IMPORT.matcher(code).results().map(line -> line.group(1)),
                    Stream.of(IMPORT.matcher(code).replaceAll("")))
                .toArray(String[]::new);
        assertThat(Files.readString(ROOT.resolve(quotation.group(1))))
            .as("%s quotes %s", page.getFileName(), quotation.group(1))
            .containsIgnoringWhitespaces(parts);
      }
    }
  }
}
