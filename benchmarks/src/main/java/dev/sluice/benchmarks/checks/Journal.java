package dev.sluice.benchmarks.checks;

import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import dev.sluice.cli.terminal.Text;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * A file that gets a line before each case and one after it, so that it outlives the JVM and shows
 * where that died. One process writes at a time.
 */
public record Journal(Path file) {
  /** Stands for all that comes before the first case. */
  public static final String OPENING = "opening the devices";

  /**
   * What a journal says.
   *
   * @param planned the names of all cases
   * @param failed the causes, by name
   * @param running what has started and not ended
   */
  public record Contents(
      Set<String> planned,
      Set<String> passed,
      Map<String, String> failed,
      @Nullable String running) {
    boolean hasEnded(String name) {
      return passed.contains(name) || failed.containsKey(name);
    }

    public long notRun() {
      return planned.stream().filter(name -> !hasEnded(name)).count();
    }
  }

  void planned(String name) throws IOException {
    append("planned", name, "");
  }

  void started(String name) throws IOException {
    append("started", name, "");
  }

  void opened() throws IOException {
    append("opened", OPENING, "");
  }

  void passed(String name, long millis) throws IOException {
    append("passed", name, millis + " ms");
  }

  public void failed(String name, String cause) throws IOException {
    append("failed", name, cause);
  }

  private void append(String event, String name, String detail) throws IOException {
    Files.writeString(
        file, event + "\t" + name + "\t" + Text.escape(detail) + "\n", CREATE, APPEND);
  }

  public Contents read() throws IOException {
    Set<String> planned = new LinkedHashSet<>();
    Set<String> passed = new LinkedHashSet<>();
    Map<String, String> failed = new LinkedHashMap<>();
    String running = null;
    for (String line : (Files.exists(file) ? Files.readString(file) : "").lines().toList()) {
      String[] fields = line.split("\t", -1);
      if (fields.length == 3) { // A full disk may have cut the last line short.
        switch (fields[0]) {
          case "planned" -> planned.add(fields[1]);
          case "passed" -> passed.add(fields[1]);
          case "failed" -> failed.put(fields[1], fields[2]);
          default -> {}
        }
        running = fields[0].equals("started") ? fields[1] : null;
      }
    }
    passed.removeAll(failed.keySet()); // One that was given up may have ended before its JVM.
    return new Contents(planned, passed, failed, running);
  }
}
