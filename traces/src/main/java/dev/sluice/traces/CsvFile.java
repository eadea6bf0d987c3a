package dev.sluice.traces;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.sluice.traces.RowReader.RowTooLongException;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.Reader;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.nio.charset.Charset;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.commons.csv.CSVException;
import org.apache.commons.csv.CSVFormat;
import org.apache.commons.csv.CSVParser;
import org.apache.commons.csv.CSVRecord;
import org.apache.commons.io.ByteOrderMark;
import org.apache.commons.io.Charsets;
import org.apache.commons.io.input.BOMInputStream;
import org.eclipse.collections.api.list.primitive.MutableLongList;
import org.eclipse.collections.impl.list.mutable.primitive.LongArrayList;
import org.jspecify.annotations.Nullable;

/** Reads the rows of a trace, as programs write them and as spreadsheets save them. */
final class CsvFile {
  /** The buffers that live, with an entry each in every array. */
  @SuppressWarnings("ArrayRecordComponent") // Handed over once and never compared.
  record Columns(long[] lower, long[] upper, long[] size) {}

  private static final List<String> NAMES = List.of("lower", "upper", "size");
  private static final String SEPARATORS = ",;\t|";
  // Three zeros after the mark could be a group of thousands, and are refused.
  private static final Pattern WHOLE_NUMBER = Pattern.compile("([-+]?[0-9]+)(?:[.,]00?)?");
  private static final Pattern TOTAL = Pattern.compile("(?i)(grand )?totals?:?");

  private final RowReader limited;
  private final BufferedReader text;
  private char separator;
  private long line;

  private CsvFile(Reader decoded) {
    limited = new RowReader(decoded);
    text = new BufferedReader(limited);
  }

  /** Reads a stream, and leaves it open. */
  static Columns read(InputStream bytes) throws IOException {
    BOMInputStream marked =
        BOMInputStream.builder()
            .setInputStream(bytes)
            .setByteOrderMarks(ByteOrderMark.UTF_8, ByteOrderMark.UTF_16LE, ByteOrderMark.UTF_16BE)
            .get();
    Charset charset = Charsets.toCharset(marked.getBOMCharsetName(), UTF_8);
    return new CsvFile(new InputStreamReader(marked, charset)).columns();
  }

  private CSVParser parse(Reader rows) throws IOException {
    return CSVFormat.RFC4180
        .builder()
        .setDelimiter(separator)
        .setIgnoreSurroundingSpaces(true)
        .setTrailingData(true)
        .get()
        .parse(rows);
  }

  private Columns columns() throws IOException {
    List<String> header = header();
    long headerLine = line;
    CSVParser rows = parse(text);
    MutableLongList lowers = new LongArrayList();
    MutableLongList uppers = new LongArrayList();
    MutableLongList sizes = new LongArrayList();
    long sum = 0;
    for (List<String> row; (row = nextRow(rows, headerLine)) != null; ) {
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
    return new Columns(lowers.toArray(), uppers.toArray(), sizes.toArray());
  }

  /** Skips any title, and learns the separator from the first line that names the columns. */
  private List<String> header() throws IOException {
    IOException nearest = new IOException("no line names the columns lower, upper and size");
    int mostFound = 0;
    for (String candidate = nextLine(); candidate != null; candidate = nextLine()) {
      String lowerCase = candidate.toLowerCase(Locale.ROOT);
      if (NAMES.stream().noneMatch(lowerCase::contains)) {
        continue;
      }
      for (int i = 0; i < SEPARATORS.length(); i++) {
        separator = SEPARATORS.charAt(i);
        List<String> names = namesIn(lowerCase);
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
  private @Nullable List<String> nextRow(CSVParser rows, long headerLine) throws IOException {
    limited.startRow();
    line++;
    try {
      if (!rows.iterator().hasNext()) {
        return null;
      }
    } catch (UncheckedIOException e) {
      boolean spansLines = headerLine + rows.getCurrentLineNumber() > line;
      IOException cause = Objects.requireNonNull(e.getCause());
      throw switch (cause) {
        case RowTooLongException _ when !spansLines -> tooLong();
        case RowTooLongException _, CSVException _ -> bad("a quote is never closed");
        default -> cause;
      };
    }
    line = headerLine + rows.getCurrentLineNumber();
    List<String> values = valuesOf(rows.iterator().next());
    while (!values.isEmpty() && values.getLast().isEmpty()) {
      values.removeLast();
    }
    return values;
  }

  private List<String> namesIn(String candidate) throws IOException {
    try {
      return valuesOf(parse(new StringReader(candidate)).iterator().next());
    } catch (UncheckedIOException _) { // A title need not close its quotes.
      return List.of();
    }
  }

  private static List<String> valuesOf(CSVRecord row) {
    List<String> values = new ArrayList<>(row.toList());
    values.replaceAll(String::strip);
    return values;
  }

  private @Nullable String nextLine() throws IOException {
    limited.startRow();
    line++;
    try {
      return text.readLine();
    } catch (RowTooLongException _) {
      throw tooLong();
    }
  }

  private IOException tooLong() {
    return bad("it is longer than " + RowReader.MAX_ROW_CHARS + " characters, so this is no trace");
  }

  private IOException bad(String cause) {
    return new IOException("line " + line + ": " + cause);
  }
}
