package dev.sluice.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.sluice.cli.terminal.Terminal;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;

/** What one run of the command gave. */
record Run(int status, String out, String err) {
  static final Path ROOT = Path.of(System.getProperty("project.root"));
  static final String SAMPLE = ROOT.resolve("samples/tiny-mlp.safetensors").toString();

  interface Body {
    int run(Terminal terminal) throws IOException;
  }

  static Run of(String... args) throws IOException {
    return on(0, terminal -> Main.run(terminal, args));
  }

  static Run on(int columns, Body body) throws IOException {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    ByteArrayOutputStream err = new ByteArrayOutputStream();
    Terminal terminal = new Terminal(out, err, columns);
    int status = body.run(terminal);
    terminal.out().flush();
    return new Run(status, out.toString(UTF_8), err.toString(UTF_8));
  }

  /** Writes a model of one tensor, whose bytes are "abc". */
  static String model(Path file, String jsonName, String dtype) throws IOException {
    byte[] header =
        "{\"%s\":{\"dtype\":\"%s\",\"shape\":[1,3],\"data_offsets\":[0,3]}}"
            .formatted(jsonName, dtype)
            .getBytes(UTF_8);
    ByteBuffer bytes = ByteBuffer.allocate(8 + header.length + 3).order(ByteOrder.LITTLE_ENDIAN);
    bytes.putLong(header.length).put(header).put("abc".getBytes(UTF_8));
    return Files.write(file, bytes.array()).toString();
  }
}
