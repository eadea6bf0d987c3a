package dev.sluice.traces;

import static java.nio.charset.StandardCharsets.UTF_16LE;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import java.util.zip.GZIPOutputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class TraceTest {
  private static final Path ROOT = Path.of(System.getProperty("project.root"));
  private static final String PLAIN = "id,lower,upper,size\n0,5,9,30\n1,0,5,20\n2,0,9,1\n";

  @TempDir Path folder;

  @ParameterizedTest
  @ValueSource(
      strings = {
        PLAIN,
        "\uFEFFlower,upper,size\r\n5,9,30\r\n0,5,20\r\n0,9,1",
        "\uFEFF\"lower\",\"upper\",\"size\"\r\"5\",\"9\",\"30\"\r0,5,20\r0,9,1\r",
        "Size; ID; Upper; Lower\n30,0; a; 9; 5\n20; b; 5; 0\n1; c; 9; 0;\n",
        "A title, by size\n\nlower\tupper\tsize\n5\t9\t30\n\t\t\n\n0\t5\t20.0\n0\t9\t1\n",
        "note,lower,upper,size\n\"a,\n\"\"b\"\"\",5,9,30\n3\" disk,0,5,20\n,0,9,1\n",
        "A \"title\nnote, lower, upper, size\n \"a, b\" , \"5\",9,30\n\"a\" b,0,5,20\n,0,9,\u00a01\n",
        "lower,upper,size\n5,9,30\n3,3,1000\n-9000000000000,5,20\n0,9,1\n"
      })
  void readsEverySpellingAlike(String text) throws IOException {
    assertIsThePlainTrace(text.getBytes(UTF_8));
  }

  @Test
  void knowsGzipAndUtf16ByTheirContent() throws IOException {
    assertIsThePlainTrace(gzip(PLAIN));
    assertIsThePlainTrace(("\uFEFF" + PLAIN).getBytes(UTF_16LE));
  }

  @Test
  void aHeaderAloneIsAnEmptyTrace() throws IOException {
    Trace trace = Trace.read(write("lower,upper,size\n".getBytes(UTF_8)));
    assertThat(trace.operations()).isEmpty();
    assertThat(trace.peakLiveBytes()).isZero();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '#',
      quoteCharacter = '`',
      textBlock =
          """
          0,1,2 # no line names the columns lower, upper and size
          title/id,lower,size/0,1,2 # line 2: the header has no column upper
          size,lower,upper,size # line 1: the header has two columns named size
          lower,upper,size//0,1 # line 3: size is missing
          lower,upper,size/0,1,1,024 # line 2: there are 4 values for 3 columns
          lower,upper,size/0,1,1.000 # line 2: size is '1.000'; write a whole number
          id,lower,upper,size/a,0,1,2/b,1,2,3/Total,1,3,5 # line 4: this row adds up
          lower,upper,size/x,1,1 # line 2: lower is 'x'
          lower,upper,size/0,1,-1 # line 2: size is negative
          lower,upper,size/2,1,1 # line 2: upper (1) is before lower (2)
          lower,upper,size/0,1,"1/0,1,1 # line 2: a quote is never closed
          lower,upper,size/0,1,9223372036854775808 # line 2: size is '9223372036854775808', which
          lower,upper,size/0,1,9223372036854775807/0,1,1 # the buffers that live at one time exceed
          """)
  void namesTheFileTheLineAndTheCause(String lines, String cause) throws IOException {
    assertRefused(write(lines.replace("/", "\r\n").getBytes(UTF_8)), cause);
  }

  @Test
  void refusesWhatIsNoText() throws IOException {
    assertRefused(folder.resolve("absent"), "no such file");
    assertRefused(write(new byte[0]), "the file is empty");
    assertRefused(write(Arrays.copyOf(gzip(PLAIN), 30)), "the gzip data is cut short");
    assertRefused(write(new byte[100_000]), "line 1: it is longer than");
  }

  @Test
  void refusesAnEndlessRowAtItsFirstLine() throws IOException {
    String start = "lower,upper,size\n0,1,1\n";
    assertRefused(write((start + ",".repeat(200_000)).getBytes(UTF_8)), "line 3: it is longer");
    assertRefused(
        write((start + '"' + "0,1,1\n".repeat(50_000) + '"').getBytes(UTF_8)),
        "line 3: a quote is never closed");
  }

  @ParameterizedTest
  @CsvSource({
    "bert-serve, 5167, 297",
    "gpt2-train, 16545, 1884",
    "llama-decode, 40362, 339",
    "resnet-train, 12799, 1001",
    "detect-serve, 18270, 382",
    "speech-serve, 2853, 188"
  })
  void readsTheShippedTraces(String name, int buffers, long peakMebibytes) throws IOException {
    Trace trace = Trace.read(ROOT.resolve("traces/" + name + ".csv.gz"));
    assertThat(trace.sizes()).hasSize(buffers);
    assertThat(Math.round(trace.peakLiveBytes() / 0x1p20)).isEqualTo(peakMebibytes);
  }

  /** Each of these is a problem of fitting its buffers into 1 MiB. */
  @Test
  void readsTheTracesOfMiniMalloc() throws IOException {
    Path traces = ROOT.resolve("../shared/data/traces/public/minimalloc");
    assumeTrue(Files.isDirectory(traces), "there are no public traces at " + traces);
    try (Stream<Path> listing = Files.list(traces)) {
      List<Path> files = listing.toList();
      assertThat(files).isNotEmpty();
      for (Path file : files) {
        Trace trace = Trace.read(file);
        assertThat(trace.sizes()).hasSize(Files.readAllLines(file).size() - 1);
        assertThat(trace.peakLiveBytes()).isBetween(1L << 19, 1L << 20);
      }
    }
  }

  private void assertIsThePlainTrace(byte[] content) throws IOException {
    Trace trace = Trace.read(write(content));
    assertThat(trace.sizes()).containsExactly(30, 20, 1);
    assertThat(trace.operations()).containsExactly(1, 2, ~1, 0, ~0, ~2);
    assertThat(trace.peakLiveBytes()).isEqualTo(31);
  }

  private static void assertRefused(Path file, String cause) {
    assertThatIOException()
        .isThrownBy(() -> Trace.read(file))
        .withMessageStartingWith(file + ": " + cause);
  }

  private Path write(byte[] content) throws IOException {
    return Files.write(folder.resolve("trace.csv"), content);
  }

  private static byte[] gzip(String text) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (OutputStream out = new GZIPOutputStream(bytes)) {
      out.write(text.getBytes(UTF_8));
    }
    return bytes.toByteArray();
  }
}
