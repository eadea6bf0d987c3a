package dev.sluice.cli.report;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import java.io.BufferedOutputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.IntToLongFunction;
import java.util.zip.GZIPOutputStream;
import org.eclipse.collections.api.list.primitive.IntList;
import org.eclipse.collections.api.list.primitive.LongList;

/**
 * Writes the HTML page. All data goes in as one gzipped blob in base64, so no name is ever markup:
 * a line of JSON, and then columns of numbers in the order in which report-data.js reads them.
 */
public final class ReportPage {
  private static final String DATA = "@DATA@";

  /** They are joined into one module, in this order. */
  private static final List<String> SCRIPTS =
      List.of("data", "colors", "charts", "view", "tables", "refusals", "tips", "controls");

  private ReportPage() {}

  public static void write(History history, String title, int firstDevice, OutputStream out)
      throws IOException {
    String style = resource("report.css");
    String script = script();
    String page =
        resource("report.html")
            .replace("@STYLE_HASH@", hash(style))
            .replace("@SCRIPT_HASH@", hash(script))
            .replace("@STYLE@", style)
            .replace("@SCRIPT@", script);
    ByteArrayOutputStream blob = new ByteArrayOutputStream();
    try (OutputStream data = new BufferedOutputStream(new GZIPOutputStream(blob))) {
      data.write(description(history, title, firstDevice));
      data.write('\n');
      writeColumns(history, data);
    }
    int at = page.indexOf(DATA);
    out.write(page.substring(0, at).getBytes(UTF_8));
    out.write(Base64.getEncoder().encode(blob.toByteArray()));
    out.write(page.substring(at + DATA.length()).getBytes(UTF_8));
  }

  private static byte[] description(History history, String title, int firstDevice)
      throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (JsonGenerator json = new JsonFactory().createGenerator(bytes)) {
      json.writeStartObject();
      json.writeStringField("title", History.shown(title));
      json.writeBooleanField("recorded", history.isRecorded());
      json.writeNumberField("epochMillis", history.epochMillis());
      json.writeNumberField("endNanos", history.endNanos());
      json.writeNumberField("events", history.events());
      json.writeNumberField("firstDevice", firstDevice);
      json.writeArrayFieldStart("notes");
      for (String note : history.notes) {
        json.writeString(note);
      }
      json.writeEndArray();
      json.writeArrayFieldStart("labels");
      for (History.Label label : history.labels) {
        json.writeArray(new String[] {label.scope(), label.tag()}, 0, 2);
      }
      json.writeEndArray();
      json.writeArrayFieldStart("reasons");
      for (History.Reason reason : history.reasons.keySet()) {
        json.writeArray(new String[] {reason.refusedBy(), reason.cause(), reason.scope()}, 0, 3);
      }
      json.writeEndArray();
      json.writeArrayFieldStart("devices");
      for (Timeline timeline : history.timelines) {
        json.writeStartObject();
        json.writeStringField("id", timeline.id);
        json.writeNumberField("capacity", timeline.capacityBytes);
        json.writeEndObject();
      }
      json.writeEndArray();
      json.writeArrayFieldStart("routes");
      for (Map.Entry<History.Route, History.Copies> route : history.routes.entrySet()) {
        json.writeStartObject();
        json.writeNumberField("source", route.getKey().source());
        json.writeNumberField("target", route.getKey().target());
        json.writeBooleanField("staged", route.getKey().staged());
        json.writeNumberField("totalNanos", route.getValue().totalNanos);
        json.writeEndObject();
      }
      json.writeEndArray();
      writeSleepers(history, json);
      json.writeEndObject();
    }
    return bytes.toByteArray();
  }

  private static void writeSleepers(History history, JsonGenerator json) throws IOException {
    json.writeArrayFieldStart("sleepers");
    for (Map.Entry<History.Sleeper, History.Sleeps> sleeper : history.sleepers.entrySet()) {
      History.Sleeps own = sleeper.getValue();
      json.writeStartObject();
      json.writeNumberField("device", sleeper.getKey().device());
      json.writeStringField("scope", sleeper.getKey().scope());
      json.writeNumberField("bytes", own.bytes);
      json.writeNumberField("sleeps", own.sleeps);
      json.writeNumberField("sleepNanos", own.sleepNanos);
      json.writeNumberField("wakes", own.wakes);
      json.writeNumberField("wakeNanos", own.wakeNanos);
      json.writeEndObject();
    }
    json.writeEndArray();
  }

  private static void writeColumns(History history, OutputStream out) throws IOException {
    for (Timeline device : history.timelines) {
      AddressAxis chunks = new AddressAxis(device);
      write(out, device.nanos, device.live, device.reserved, device.limit, device.spilled);
      write(out, device.start, device.end, device.chunk);
      write(out, device.offset, device.bytes);
      write(out, device.label);
      write(out, chunks.start, chunks.end);
      write(out, chunks.base, chunks.bytes, chunks.lowestOffset);
      write(out, device.refusalEvent, device.refusalReason);
      write(out, device.refusalBytes, device.refusalLimit);
    }
    for (History.Copies copies : history.routes.values()) {
      write(out, copies.endNanos, copies.bytes);
    }
    History.Resident resident = history.resident;
    write(out, resident.nanos, resident.bytes, resident.pool);
    write(out, resident.heap, resident.files, resident.limit);
  }

  private static void write(OutputStream out, LongList... columns) throws IOException {
    for (LongList column : columns) {
      writeColumn(out, column.size(), column::get);
    }
  }

  private static void write(OutputStream out, IntList... columns) throws IOException {
    for (IntList column : columns) {
      writeColumn(out, column.size(), column::get);
    }
  }

  /** Writes the length and then the zigzagged differences, all in LEB128. */
  private static void writeColumn(OutputStream out, int size, IntToLongFunction column)
      throws IOException {
    writeNumber(out, size);
    long previous = 0;
    for (int i = 0; i < size; i++) {
      // JavaScript sums exactly only up to 2^53. One absurd value must not spoil the later ones.
      long value = Math.min(column.applyAsLong(i), (1L << 52) - 1);
      long difference = value - previous;
      writeNumber(out, (difference << 1) ^ (difference >> 63));
      previous = value;
    }
  }

  private static void writeNumber(OutputStream out, long number) throws IOException {
    long rest = number;
    for (; rest >= 0x80; rest >>>= 7) {
      out.write((int) rest | 0x80);
    }
    out.write((int) rest);
  }

  private static String script() throws IOException {
    StringBuilder script = new StringBuilder();
    for (String part : SCRIPTS) {
      script.append(resource("report-" + part + ".js"));
    }
    return script.append(resource("report.js")).toString();
  }

  /** A browser turns CRLF into LF before it checks a hash, and a checkout may have CRLF. */
  private static String resource(String name) throws IOException {
    try (InputStream in = Objects.requireNonNull(ReportPage.class.getResourceAsStream(name))) {
      return new String(in.readAllBytes(), UTF_8).replace("\r\n", "\n");
    }
  }

  private static String hash(String text) {
    try {
      byte[] digest = MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8));
      return "sha256-" + Base64.getEncoder().encodeToString(digest);
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every JVM has SHA-256", e);
    }
  }
}
