package dev.sluice.traces;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;

import dev.sluice.ProcessMemory;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import java.util.zip.GZIPOutputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RecordingFileTest {
  /** Every later release must read this file as it is. Never write it again. */
  private static final Path VERSION_1 =
      Path.of(System.getProperty("project.root"), "traces/version-1.rec");

  private static final List<String> RECORDS =
      List.of(
          "started[1798185600000]",
          "device[host:0, 8589934592]",
          "reserved[2000, 0, 67108864, 9223372036854775807]",
          "allocated[3000, 0, 50331648, 7, 0]",
          "device[cuda:0, 4294967296]",
          "reserved[5000, 1, 16777216, 16777216]",
          "allocated[6000, 1, 4194304, -1, 0]",
          "labelled[1, model, wéights]",
          "allocated[8000, 1, 6291456, -1, 4194304]",
          "copied[9000, 0, 1, true, 4194304, 500000]",
          "spilled[10000, 1]",
          "moved[11000, 2, -1, 0]",
          "refused[12000, 1, 20971520]",
          "freed[13000, 0]",
          "moved[14000, 1, -1, 6291456]",
          "freed[15000, 2]");
  private static final String CUT = "cutShort";

  /** Version 1 from the time 0, the device "d", and an allocation of 5 bytes: 22 bytes in all. */
  private static final String START = "0100 010000016409 020000050000";

  @TempDir Path folder;

  @Test
  void readsEveryRecordOfVersion1() throws IOException {
    assertThat(heard(VERSION_1)).isEqualTo(RECORDS);
    assertThat(heard(write(gzip(Files.readAllBytes(VERSION_1))))).isEqualTo(RECORDS);
  }

  @Test
  void eachDeviceIsATraceAndOneWithARefusalIsTheBusiest() throws IOException {
    List<Trace> traces = Trace.readAll(VERSION_1, new RecordingListener() {});
    assertThat(traces).extracting(Trace::peakLiveBytes).containsExactly(48L << 20, 10L << 20);
    Trace trace = Trace.read(VERSION_1);
    assertThat(trace.device()).contains("cuda:0");
    assertThat(trace.sizes()).containsExactly(4 << 20, 6 << 20, 20 << 20, 4 << 20);
    assertThat(trace.operations()).containsExactly(0, 1, ~0, 2, ~2, 3, ~1, ~3);
    assertThat(trace.refused().stream()).containsExactly(2);
  }

  @Test
  void withoutARefusalTheHighestPeakIsTheBusiestAndTwinsGetNumbers() throws IOException {
    Trace trace = Trace.read(recording(START + "010001016409 020001060000"));
    assertThat(trace.device()).contains("d#2");
    assertThat(trace.sizes()).containsExactly(6);
  }

  @Test
  void aFileCutAnywhereGivesTheRecordsBeforeTheCut() throws IOException {
    byte[] whole = Files.readAllBytes(VERSION_1);
    int records = 0;
    for (int length = 15; length <= whole.length; length++) {
      List<String> heard = heard(write(Arrays.copyOf(whole, length)));
      records += heard.remove(CUT) ? 0 : 1;
      assertThat(heard).as("%d bytes", length).isEqualTo(RECORDS.subList(0, records));
    }
    assertThat(records).isEqualTo(RECORDS.size());
    for (int length = 8; length < 15; length++) {
      Path file = write(Arrays.copyOf(whole, length));
      assertThat(heard(file)).containsExactly("started[0]", CUT);
      assertThat(Trace.read(file).operations()).isEmpty();
    }
  }

  @Test
  void gzipDataThatIsCutKeepsItsRecords() throws IOException {
    byte[] whole = gzip(Files.readAllBytes(VERSION_1));
    assertThat(heard(write(Arrays.copyOf(whole, whole.length - 4))))
        .startsWith(RECORDS.toArray(String[]::new))
        .endsWith(CUT);
  }

  @Test
  void whatRacesWithTheLastCloseIsIgnored() throws IOException {
    assertThat(heard(recording(START + "030000 0400000000 050000 060000016100")))
        .endsWith("freed[0, 0]");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '#',
      textBlock =
          """
          0000 # byte 22: no record has the type 0
          0a00 # byte 22: no record has the type 10
          010005016409 # byte 22: device 5 is declared where 1 is next
          020001050000 # byte 22: device 1 has not been declared
          030001 # byte 22: the age is 1, but only 1 allocations precede it
          030000 030000 # byte 25: allocation 1 is freed twice
          050000 050000 # byte 25: allocation 1 is spilled twice
          08000000020101 # byte 22: no copy has the kind 2
          060000ffffffff0f # byte 22: a text has 4294967295 bytes
          090000ffffffffffffffffff01 # byte 22: the size exceeds 2^63
          090000ffffffffffffffffff02 # byte 22: a number has more than 64 bits
          04000000ffffffffffffffff7f # byte 22: the block ends past 2^63 bytes
          020000ffffffffffffffff7f0000 # byte 22: the buffers that live at one time exceed
          09ffffffffffffffff7f0001 09010001 # byte 34: the time exceeds
          """)
  void namesTheFileTheByteAndTheCause(String records, String cause) throws IOException {
    Path file = recording(START + records);
    assertThatIOException()
        .isThrownBy(() -> Trace.read(file))
        .withMessageStartingWith(file + ": " + cause);
  }

  @Test
  void readsTheProcessRecordOfVersion2() throws IOException {
    assertThat(heard(recording("0200 0a07 64780128 1e0a")))
        .containsExactly(
            "started[0]", "measured[7, " + new ProcessMemory(100, 120, true, 40, 60, 30, 10) + "]");
    Path impossible = recording("0200 0a07 64780165 1e0a");
    assertThatIOException()
        .isThrownBy(() -> Trace.read(impossible))
        .withMessageContaining("byte 10: the pool has more");
  }

  @Test
  void aDiagnosisIsOfVersion3AndFollowsItsRefusal() throws IOException {
    String device = "00 010000016409";
    String diagnosis = "0d00 0141 0142 07 0143";
    assertThat(heard(recording("03" + device + "09000005" + diagnosis)))
        .endsWith("refused[0, 0, 5]", "diagnosed[A, B, 7, C]");
    Path alone = recording("03" + device + diagnosis);
    assertThatIOException()
        .isThrownBy(() -> Trace.read(alone))
        .withMessageContaining("byte 16: a diagnosis follows no refusal");
    Path early = recording("02" + device + "09000005" + diagnosis);
    assertThatIOException()
        .isThrownBy(() -> Trace.read(early))
        .withMessageContaining("no record has the type 13");
  }

  @Test
  void aBufferKeepsItsLabelThroughASpill() throws IOException {
    assertThat(Trace.read(VERSION_1).labels())
        .containsExactly(
            new Trace.Label(1, 0, "model", "wéights"), new Trace.Label(6, 3, "model", "wéights"));
  }

  @Test
  void refusesANewerVersion() throws IOException {
    Path file = recording("04");
    assertThatIOException()
        .isThrownBy(() -> Trace.read(file))
        .withMessageContainingAll("byte 8: the recording has version 4", "use a newer one");
  }

  @Test
  void damageAnywhereGivesABalancedTraceOrNamesAByte() throws IOException {
    byte[] whole = Files.readAllBytes(VERSION_1);
    Random random = new Random(1);
    for (int round = 0; round < 1000; round++) {
      byte[] damaged = whole.clone();
      damaged[random.nextInt(8, whole.length)] = (byte) random.nextInt();
      try {
        Trace trace = Trace.read(write(damaged));
        assertThat(trace.operations()).hasSize(2 * trace.sizes().length).doesNotHaveDuplicates();
      } catch (IOException e) {
        assertThat(e).hasMessageMatching(".*: byte [0-9]+: .+");
      }
    }
  }

  private static List<String> heard(Path file) throws IOException {
    List<String> calls = new ArrayList<>();
    Object listener =
        Proxy.newProxyInstance(
            RecordingListener.class.getClassLoader(),
            new Class<?>[] {RecordingListener.class},
            (_, method, arguments) -> {
              calls.add(method.getName() + (arguments == null ? "" : Arrays.toString(arguments)));
              return null;
            });
    Trace.readAll(file, (RecordingListener) listener);
    return calls;
  }

  private Path recording(String hex) throws IOException {
    HexFormat format = HexFormat.of();
    String magic = format.formatHex("SLUICERC".getBytes(US_ASCII));
    return write(format.parseHex(magic + hex.replace(" ", "")));
  }

  private Path write(byte[] content) throws IOException {
    return Files.write(folder.resolve("trace"), content);
  }

  private static byte[] gzip(byte[] content) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (OutputStream out = new GZIPOutputStream(bytes)) {
      out.write(content);
    }
    return bytes.toByteArray();
  }
}
