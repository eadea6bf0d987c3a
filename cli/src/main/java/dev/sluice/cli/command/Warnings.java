package dev.sluice.cli.command;

import com.fasterxml.jackson.core.JsonGenerator;
import dev.sluice.cli.terminal.Terminal;
import dev.sluice.cli.terminal.Text;
import java.io.IOException;
import java.util.List;

/** A model's warnings, which go to standard error and also into the JSON. */
record Warnings(List<String> texts) {
  void print(Terminal terminal) {
    // Escaped here, or a name with a line break and an indent would start a line of its own.
    texts.forEach(text -> terminal.error("warning: " + Text.escape(text)));
  }

  void writeJson(JsonGenerator out) throws IOException {
    out.writeFieldName("warnings");
    out.writeArray(texts.toArray(String[]::new), 0, texts.size());
  }
}
