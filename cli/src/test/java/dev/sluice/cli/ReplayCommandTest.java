package dev.sluice.cli;

import static dev.sluice.cli.Records.ALLOCATE;
import static dev.sluice.cli.Records.DEVICE;
import static dev.sluice.cli.Records.LABEL;
import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.PoolStats;
import dev.sluice.ProcessMemory;
import dev.sluice.internal.Sizes;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.traces.RecordingListener;
import dev.sluice.traces.Trace;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

class ReplayCommandTest {
  /** The second buffer is freed as the third is allocated, and the last never lives. */
  private static final String ROWS =
      "0,9,5000000\n1,4,7000001\n4,6,6000000\n5,6,0\n2,2,999999999\n";

  @TempDir Path folder;

  private String trace(String rows) throws IOException {
    return Files.writeString(folder.resolve("trace.csv"), "lower,upper,size\n" + rows).toString();
  }

  /** Peaks count from the start of the process. */
  private static String inFreshJvm(String... args) throws IOException, InterruptedException {
    return String.join("\n", new ChildJvm().mergingErrors().run(Main.class, args));
  }

  private static double field(String json, String name) {
    return Double.parseDouble(json.replaceFirst("(?s).*\"" + name + "\":([0-9.]+).*", "$1"));
  }

  @Test
  void theCountsAreOfTheFirstPassOnAFreshDevice() throws Exception {
    String once = inFreshJvm("replay", trace(ROWS), "--json");
    assertThat(once).contains("\"device\":\"host:0\"", "\"operations\":8,");
    assertThat(field(once, "peakLiveBytes")).isEqualTo(12_000_001);
    assertThat(field(once, "reservedOverLive"))
        .isEqualTo(field(once, "peakReservedBytes") / 12_000_001)
        .isGreaterThan(1);
    String thrice = inFreshJvm("replay", trace(ROWS), "--json", "--passes", "3", "--touch");
    for (String name : List.of("peakLiveBytes", "peakReservedBytes", "driverAllocations")) {
      assertThat(field(thrice, name)).as(name).isPositive().isEqualTo(field(once, name));
    }
  }

  @Test
  void anEmptyTraceHasNoRatio() throws Exception {
    assertThat(inFreshJvm("replay", trace(""), "--json"))
        .contains("\"peakLiveBytes\":0,")
        .doesNotContain("ratio\"", "NaN", "Infinity");
  }

  @Test
  void printsATable() throws IOException {
    Run run = Run.of("replay", trace(ROWS), "--on", "disk", "--passes", "2");
    assertThat(run.status()).as(run.err()).isZero();
    assertThat(run.out())
        .containsPattern("DEVICE +disk:0\\Roperations +8\\R")
        .containsPattern("in pass 2 +[0-9,]+ ns");
  }

  @Test
  void aLimitThatIsTooLowLeavesNothingBehind() throws IOException {
    PoolStats before = Pool.HOST.device(0).stats();
    Run run = Run.of("replay", trace(ROWS), "--limit", "10M");
    assertThat(run.status()).isEqualTo(1);
    assertThat(run.out()).isEmpty();
    assertThat(run.err())
        .contains("host:0", "10 MiB")
        .containsPattern("\\R  Live ")
        .doesNotContain("\\n");
    PoolStats after = Pool.HOST.device(0).stats();
    assertThat(after.liveBytes()).isEqualTo(before.liveBytes());
    assertThat(after.limitBytes()).isEqualTo(before.limitBytes());
  }

  @Test
  void aLimitMayBeAShareOfTheDevice() throws IOException {
    long total = Pool.HOST.device(0).totalBytes();
    String file = trace("0,1," + (total / 2 + 1) + "\n");
    for (String half : List.of("50%", "0.5")) {
      Run run = Run.of("replay", file, "--limit", half);
      assertThat(run.status()).as(run.err()).isOne();
      assertThat(run.err()).contains("limit " + Sizes.format(total / 2));
    }
  }

  @Test
  void withoutTheOptionTheDeviceKeepsItsLimit() throws IOException {
    Device host = Pool.HOST.device(0);
    host.setLimit(10 << 20);
    try {
      assertThat(Run.of("replay", trace(ROWS)).err()).contains("limit 10 MiB");
      assertThat(Run.of("replay", trace(ROWS), "--limit", "64M").status()).isZero();
      assertThat(host.stats().limitBytes()).isEqualTo(10 << 20);
    } finally {
      host.setLimit(Long.MAX_VALUE);
    }
  }

  @Test
  void aRecordedProgramReplaysWithItsPeakAndItsRefusal() throws Exception {
    Path file = folder.resolve("run.rec");
    String peak =
        new ChildJvm().option("-Dsluice.record=" + file).run(RecordedProgram.class).getFirst();
    assertThat(Trace.read(file).peakLiveBytes())
        .isEqualTo(Long.parseLong(peak))
        .isEqualTo(5_100_000);
    List<ProcessMemory> measured = new ArrayList<>();
    Trace.readAll(
        file,
        new RecordingListener() {
          @Override
          public void measured(long nanos, ProcessMemory process) {
            measured.add(process);
          }
        });
    assertThat(measured.stream().anyMatch(process -> process.outsideBytes() > process.fileBytes()))
        .as("the process was measured, at the refusal if not before")
        .isEqualTo(OS.LINUX.isCurrentOs());
    assertThat(inFreshJvm("replay", file.toString(), "--limit", "64M", "--json"))
        .contains("\"recordedDevice\":\"host:0\"", "\"recordedRefusals\":1,\"refusedAgain\":0")
        .contains("\"peakLiveBytes\":" + (5_000_000 + (40 << 20)));
  }

  @Test
  void aRefusalNamesTheScopesAndTagsOfThatMoment() throws Exception {
    Records records = new Records().add(DEVICE, 0, "cuda:0", 1 << 30);
    records.add(ALLOCATE, 0, 4 << 20, 0, 0).add(LABEL, 0, "model/head", "back\u001b[2J\n");
    records.add(Records.SPILL, 0).add(Records.MOVE, 0, 0, 0);
    records.add(ALLOCATE, 0, 3 << 20, 1, 0).add(LABEL, 0, "giver", "given");
    records.add(ALLOCATE, 0, 2 << 20, 2, 0).add(LABEL, 0, "giver", "released");
    records.add(LABEL, 1, "taker", "given").add(LABEL, 0, "", "released");
    records.add(Records.REFUSED, 0, 30 << 20).add(LABEL, 1, "too late", "");
    String file = records.save(folder.resolve("labels"));
    Run run = Run.of("replay", file, "--on", "disk", "--limit", "32M", "--passes", "2");
    assertThat(run.out()).as(run.err()).containsPattern("again +1\\R");
    assertThat(run.err())
        .containsPattern("4 MiB in 1 \\(scope .model/head., tag .back.*\\); 3 MiB")
        .containsPattern("3 MiB in 1 \\(scope .taker., tag .given.\\)")
        .containsPattern("2 MiB in 1 \\(no scope, tag .released.\\)")
        .doesNotContain("\u001b");
    assertThat(Pool.DISK.device(0).stats().liveBytes()).isZero();
  }

  @Test
  void aRequestThatIsRefusedAgainFailsAfterTheResults() throws IOException {
    Run run = Run.of("replay", Records.VERSION_1, "--limit", "16M", "--passes", "2");
    assertThat(run.status()).isEqualTo(1);
    assertThat(run.out()).containsPattern("recorded on +cuda:0").containsPattern("again +1\\R");
    assertThat(run.err()).startsWith("sluice: host:0 cannot allocate 20 MiB");
  }

  @Test
  void anotherDeviceOfARecordingCanBeChosen() throws IOException {
    assertThat(Run.of("replay", Records.VERSION_1, "--recorded-on", "HOST").out())
        .containsPattern("recorded on +host:0\\Roperations +2\\R")
        .contains("--recorded-on chooses among host:0, cuda:0");
    assertThat(Run.of("replay", Records.VERSION_1, "--recorded-on", "cuda:1").err())
        .contains("has no device 'cuda:1', only host:0, cuda:0");
    assertThat(Run.of("replay", trace(ROWS), "--recorded-on", "host").err())
        .contains("names no device");
  }

  @Test
  void aRecordingThatIsCutShortReplaysAndSaysSo() throws IOException {
    byte[] whole = Files.readAllBytes(Path.of(Records.VERSION_1));
    Path cut = Files.write(folder.resolve("cut"), Arrays.copyOf(whole, whole.length - 1));
    Run run = Run.of("replay", cut.toString());
    assertThat(run.status()).as(run.err()).isZero();
    assertThat(run.err()).contains("ends inside a record");
  }

  @Test
  void aBadRowIsNamedAndStaysText() throws IOException {
    String file = trace("0,1,\u001b[2J\n");
    Run run = Run.of("replay", file);
    assertThat(run.status()).isEqualTo(1);
    assertThat(run.err()).contains(file + ": line 2: size is").doesNotContain("\u001b");
  }

  @Test
  void badOptionsAreWrongUsage() throws IOException {
    for (String option :
        List.of("--passes=0", "--limit=lots", "--limit=0%", "--limit=1.5", "--on=gpu")) {
      assertThat(Run.of("replay", trace(ROWS), option).status()).as(option).isEqualTo(2);
    }
  }
}
