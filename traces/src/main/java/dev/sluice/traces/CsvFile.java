package dev.sluice.traces;

import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.nio.charset.Charset;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** Reads the rows of a trace, as programs write them and as spreadsheets save them. */
final class CsvFile {
  /** The buffers that live, with an entry each in every array. */
  @SuppressWarnings("ArrayRecordComponent") // Handed over once and never compared.
  record Columns(long[] lower, long[] upper, long[] size) {}

  private static final List<String> NAMES = List.of("lower", "upper", "size");
  private static final String SEPARATORS = ",;\t|";
  private static final int MAX_ROW_CHARS = 1 << 16;
  // Three zeros after the mark could be a group of thousands, and are refused.
  private static final Pattern WHOLE_NUMBER = Pattern.compile("([-+]?[0-9]+)(?:[.,]00?)?");
  private static final Pattern TOTAL = Pattern.compile("(?i)(grand )?totals?:?");

  private final BufferedReader text;
  private char separator;
  private int line;

  private CsvFile(BufferedReader text) {
    this.text = text;
  }

  /** Reads a stream that supports marks, and leaves it open. */
  static Columns read(InputStream bytes) throws IOException {
    int mark = firstTwoBytes(bytes);
    Charset charset = mark == 0xfffe || mark == 0xfeff ? UTF_16 : UTF_8;
    return new CsvFile(new BufferedReader(new InputStreamReader(bytes, charset))).columns();
  }

  static int firstTwoBytes(InputStream bytes) throws IOException {
    bytes.mark(2);
    int magic = bytes.read() << 8 | bytes.read();
    bytes.reset();
    return magic;
  }

  private Columns columns() throws IOException {
    List<String> header = header();
    LongStream.Builder lowers = LongStream.builder();
    LongStream.Builder uppers = LongStream.builder();
    LongStream.Builder sizes = LongStream.builder();
    long sum = 0;
    for (List<String> row = nextRow(); row != null; row = nextRow()) {
      if (row.isEmpty()) {
        continue;
      }
      if (row.size() > header.size()) {
        throw bad("there are %d values for %d columns".formatted(row.size(), header.size()));
      }
      long size = number(row, header, "size");
      if (size == sum && row.stream().anyMatch(TOTAL.asMatchPredicate())) {
        throw bad("this row adds up those above it and is no buffer; remove it");
      }
      sum += size;
      long lower = number(row, header, "lower");
      long upper = number(row, header, "upper");
      if (size < 0) {
        throw bad("size is negative (%d)".formatted(size));
      }
      if (upper < lower) {
        throw bad("upper (%d) is before lower (%d)".formatted(upper, lower));
      }
      if (upper > lower) {
        lowers.add(lower);
        uppers.add(upper);
        sizes.add(size);
      }
    }
    return new Columns(lowers.build().toArray(), uppers.build().toArray(), sizes.build().toArray());
  }

  /** Skips any title, and learns the separator from the first line that names the columns. */
  private List<String> header() throws IOException {
    IOException nearest = new IOException("no line names the columns lower, upper and size");
    int mostFound = 0;
    for (String candidate = nextLine(); candidate != null; candidate = nextLine()) {
      for (int i = 0; i < SEPARATORS.length(); i++) {
        separator = SEPARATORS.charAt(i);
        List<String> names = split(candidate.toLowerCase(Locale.ROOT));
        if (names == null) {
          continue;
        }
        List<String> missing = NAMES.stream().filter(name -> !names.contains(name)).toList();
        if (missing.isEmpty()) {
          return withoutTwins(names);
        }
        if (NAMES.size() - missing.size() > mostFound) {
          mostFound = NAMES.size() - missing.size();
          nearest = bad("the header has no column " + String.join(" or ", missing));
        }
      }
    }
    throw line == 1 ? new IOException("the file is empty") : nearest;
  }

  private List<String> withoutTwins(List<String> header) throws IOException {
    for (String name : NAMES) {
      if (header.indexOf(name) != header.lastIndexOf(name)) {
        throw bad("the header has two columns named " + name);
      }
    }
    return header;
  }

  private long number(List<String> row, List<String> header, String name) throws IOException {
    int column = header.indexOf(name);
    String value = column < row.size() ? row.get(column) : "";
    if (value.isEmpty()) {
      throw bad(name + " is missing");
    }
    Matcher number = WHOLE_NUMBER.matcher(value);
    if (!number.matches()) {
      throw bad("%s is '%.40s'; write a whole number in plain digits".formatted(name, value));
    }
    try {
      return Long.parseLong(number.group(1));
    } catch (NumberFormatException _) {
      throw bad("%s is '%.40s', which does not fit in 64 bits".formatted(name, value));
    }
  }

  /** Returns the next row up to its last value, or null at the end. Quotes may span lines. */
  private @Nullable List<String> nextRow() throws IOException {
    String first = nextLine();
    if (first == null) {
      return null;
    }
    int firstLine = line;
    StringBuilder row = new StringBuilder(first);
    List<String> values = split(row);
    while (values == null) {
      String more = nextLine();
      if (more == null || row.length() > MAX_ROW_CHARS) {
        line = firstLine;
        throw bad("a quote is never closed");
      }
      row.append('\n').append(more);
      values = more.contains("\"") ? split(row) : null;
    }
    while (!values.isEmpty() && values.getLast().isEmpty()) {
      values.removeLast();
    }
    return values;
  }

  /** Returns a row's values, or null if it ends inside quotes. */
  private @Nullable List<String> split(CharSequence row) {
    List<String> values = new ArrayList<>();
    StringBuilder value = new StringBuilder();
    boolean quoted = false;
    boolean started = false;
    for (int i = 0; i < row.length(); i++) {
      char c = row.charAt(i);
      if (c == '"' && quoted && i + 1 < row.length() && row.charAt(i + 1) == '"') {
        value.append(row.charAt(++i));
      } else if (c == '"' && (quoted || !started)) {
        quoted = !quoted;
      } else if (c == separator && !quoted) {
        values.add(value.toString().strip());
        value.setLength(0);
        started = false;
      } else {
        // A byte order mark and a no-break space are padding, like a plain space.
        boolean padding = c == '\uFEFF' || Character.isSpaceChar(c);
        value.append(padding ? ' ' : c);
        started |= !padding;
      }
    }
    values.add(value.toString().strip());
    return quoted ? null : values;
  }

  /** Reads a line as {@link BufferedReader#readLine} does, but only one of a sane length. */
  private @Nullable String nextLine() throws IOException {
    line++;
    StringBuilder chars = new StringBuilder();
    int c = text.read();
    for (; c >= 0 && c != '\n' && c != '\r'; c = text.read()) {
      if (chars.length() == MAX_ROW_CHARS) {
        throw bad("it is longer than " + MAX_ROW_CHARS + " characters, so this is no trace");
      }
      chars.append((char) c);
    }
    if (c == '\r') {
      text.mark(1);
      if (text.read() != '\n') {
        text.reset();
      }
    }
    return c < 0 && chars.isEmpty() ? null : chars.toString();
  }

  private IOException bad(String cause) {
    return new IOException("line " + line + ": " + cause);
  }
}
