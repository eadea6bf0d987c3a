package dev.sluice.cli.terminal;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.SerializableString;
import com.fasterxml.jackson.core.StreamWriteFeature;
import com.fasterxml.jackson.core.io.CharacterEscapes;
import com.fasterxml.jackson.core.io.SerializedString;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintWriter;
import org.jspecify.annotations.Nullable;

/** Where a command's results, errors and progress go. All of it is UTF-8, whatever the locale. */
public final class Terminal {
  /** Writes the fields of a JSON object. */
  public interface Fields {
    void write(JsonGenerator json) throws IOException;
  }

  private static final String INDENT = "  ";

  private final PrintWriter out;
  private final PrintWriter err;
  private final int columns;

  /** Creates one whose {@code err} is that many columns wide, or is no terminal if they are 0. */
  public Terminal(OutputStream out, OutputStream err, int columns) {
    this.out = new PrintWriter(out, false, UTF_8);
    this.err = new PrintWriter(err, true, UTF_8);
    this.columns = columns;
  }

  public PrintWriter out() {
    return out;
  }

  public PrintWriter err() {
    return err;
  }

  public void line(String text) {
    out.println(Text.escape(text));
  }

  /**
   * Prints a message. Only indented lines, as a diagnosis has, stay lines: none can pose as new.
   */
  public void error(String message) {
    out.flush();
    String prefix = "sluice: ";
    for (String line : message.split("\n" + INDENT, -1)) {
      err.println(prefix + Text.escape(line));
      prefix = INDENT;
    }
  }

  /** Prints one JSON object, on one line. */
  public void json(Fields fields) throws IOException {
    JsonFactory factory =
        JsonFactory.builder().disable(StreamWriteFeature.AUTO_CLOSE_TARGET).build();
    try (JsonGenerator json = factory.createGenerator(out)) {
      json.setCharacterEscapes(new ControlEscapes());
      json.writeStartObject();
      fields.write(json);
      json.writeEndObject();
    }
    out.println();
  }

  /** Returns a bar to close before anything else is printed. It shows only on a terminal. */
  public ProgressBar progressBar() {
    return new ProgressBar(err, columns);
  }

  /** JSON lets some characters through that a terminal obeys, such as the one-byte CSI. */
  private static final class ControlEscapes extends CharacterEscapes {
    private static final long serialVersionUID = 1;

    @Override
    public int[] getEscapeCodesForAscii() {
      int[] codes = standardAsciiEscapesForJSON();
      codes[0x7f] = ESCAPE_STANDARD;
      return codes;
    }

    @Override
    public @Nullable SerializableString getEscapeSequence(int c) {
      return Text.isControl(c) ? new SerializedString(Text.hex(c)) : null;
    }
  }
}
