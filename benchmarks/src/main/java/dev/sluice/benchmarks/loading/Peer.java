package dev.sluice.benchmarks.loading;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.machine.Folders;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/**
 * Another library's loader, in a process of its own. It prints its name when it is ready. For each
 * line of input it then loads the file, and prints the nanoseconds and the bytes.
 */
final class Peer implements AutoCloseable {
  static final String PYTHON_VARIABLE = "BENCH_PYTHON";
  static final String DJL_HEAP = "-Xmx4g";

  private static final Path SOURCES = Folders.ROOT.resolve("benchmarks/peers");

  private final Process process;
  private final Model model;
  final String name;

  private Peer(Model model, String... command) throws IOException {
    List<String> words = new ArrayList<>(List.of(command));
    words.add(model.file().toString());
    ProcessBuilder builder = new ProcessBuilder(words);
    this.model = model;
    process = builder.redirectError(ProcessBuilder.Redirect.INHERIT).start();
    name = answer();
  }

  static boolean hasPython() {
    return !System.getenv().getOrDefault(PYTHON_VARIABLE, "").isEmpty();
  }

  static Peer python(Model model) throws IOException {
    return python(model, "safetensors_load.py");
  }

  private static Peer python(Model model, String script) throws IOException {
    return new Peer(model, System.getenv(PYTHON_VARIABLE), SOURCES.resolve(script).toString());
  }

  static Peer pythonWidening(Model model) throws IOException {
    return python(model, "safetensors_float.py");
  }

  static Peer djl(Model model) throws IOException {
    return new Peer(
        model,
        Harness.JAVA,
        DJL_HEAP,
        "--enable-native-access=ALL-UNNAMED",
        "-cp",
        System.getProperty("java.class.path"),
        SOURCES.resolve("DjlLoad.java").toString());
  }

  /** Returns the nanoseconds that one load takes. */
  long timeLoad() throws IOException {
    process.getOutputStream().write('\n');
    process.getOutputStream().flush();
    String[] words = answer().split(" ", -1);
    if (Long.parseLong(words[1]) != model.bytes()) {
      throw new IOException("%s loaded %s of %d bytes".formatted(name, words[1], model.bytes()));
    }
    return Long.parseLong(words[0]);
  }

  private String answer() throws IOException {
    String line = process.inputReader(UTF_8).readLine();
    if (line == null) {
      throw new IOException("the peer ended with status " + process.onExit().join().exitValue());
    }
    return line;
  }

  @Override
  public void close() {
    process.destroy();
    process.onExit().join();
  }
}
