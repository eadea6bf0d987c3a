package dev.sluice.stress;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.SortedSet;
import java.util.TreeMap;
import org.openjdk.jcstress.JCStress;
import org.openjdk.jcstress.Options;
import org.openjdk.jcstress.infra.collectors.DiskReadCollector;
import org.openjdk.jcstress.infra.collectors.InProcessCollector;
import org.openjdk.jcstress.infra.collectors.TestResult;
import org.openjdk.jcstress.infra.grading.ReportUtils;

/** Runs jcstress, and fails also if a race took no sample, which jcstress itself lets pass. */
final class StressCommand {
  /** The strides are short because each state holds native memory. */
  private static final Map<String, String> DEFAULTS =
      Map.of(
          "-m", "quick",
          "-sc", "false",
          "-strideSize", "16",
          "-strideCount", "8",
          "-jvmArgsPrepend",
              "--enable-native-access=ALL-UNNAMED --sun-misc-unsafe-memory-access=allow"
                  + " -Dsluice.jmx=false");

  private StressCommand() {}

  public static void main(String[] args) throws Exception {
    List<String> arguments = new ArrayList<>(Arrays.asList(args));
    DEFAULTS.forEach(
        (option, value) -> {
          if (Arrays.stream(args)
              .noneMatch(given -> given.equals(option) || given.startsWith(option + "="))) {
            arguments.addAll(List.of(option, value));
          }
        });
    Options options = new Options(arguments.toArray(String[]::new));
    if (!options.parse()) {
      System.exit(arguments.contains("-h") ? 0 : 2);
    }
    JCStress jcstress = new JCStress(options);
    SortedSet<String> races = jcstress.getTests();
    if (races.isEmpty()) {
      System.err.println("stress: no race matches " + options.getTestFilter());
      System.exit(2);
    }
    if (options.shouldList()) {
      races.forEach(System.out::println);
      return;
    }
    if (options.shouldParse()) {
      jcstress.parseResults();
    } else {
      jcstress.run();
    }
    System.exit(judge(races, options.getResultFile()) ? 0 : 1);
  }

  private static boolean judge(SortedSet<String> races, String resultFile) throws Exception {
    InProcessCollector results = new InProcessCollector();
    if (Files.exists(Path.of(resultFile))) {
      DiskReadCollector reader = new DiskReadCollector(resultFile, results);
      reader.dump();
      reader.close();
    }
    Map<String, TestResult> byName = new TreeMap<>();
    ReportUtils.mergedByName(results.getTestResults())
        .forEach(result -> byName.put(result.getName(), result));
    boolean allPassed = true;
    for (String race : races) {
      TestResult result = byName.get(race);
      long samples = result == null ? 0 : result.getTotalCount();
      boolean hasPassed = result != null && samples > 0 && ReportUtils.statusToPassed(result);
      System.out.printf("%s %s: %,d samples%n", hasPassed ? "PASSED" : "FAILED", race, samples);
      if (result != null) {
        result
            .getStateKeys()
            .forEach(
                outcome -> System.out.printf("  %,14d %s%n", result.getCount(outcome), outcome));
      }
      allPassed &= hasPassed;
    }
    return allPassed;
  }
}
