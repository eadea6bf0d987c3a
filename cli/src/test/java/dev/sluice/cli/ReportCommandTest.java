package dev.sluice.cli;

import static dev.sluice.cli.Records.ALLOCATE;
import static dev.sluice.cli.Records.DEVICE;
import static dev.sluice.cli.Records.FREE;
import static dev.sluice.cli.Records.LABEL;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import dev.sluice.Pool;
import dev.sluice.cli.report.AddressAxis;
import dev.sluice.cli.report.CsvHistory;
import dev.sluice.cli.report.History;
import dev.sluice.cli.report.Timeline;
import dev.sluice.traces.Trace;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ReportCommandTest {
  private static final String PRINT_SNAPSHOT =
      """
      import pickle, sys
      snapshot = pickle.load(open(sys.argv[1], 'rb'))
      for event in snapshot['device_traces'][1]:
          print(event['action'], event.get('addr', 0) >> 20, event['size'] >> 20, ascii(event['frames']))
      for segment in snapshot['segments']:
          print(segment['device'], [(block['state'], block['size'] >> 20) for block in segment['blocks']])
      """;

  @TempDir Path folder;

  @Test
  void pythonReadsTheSnapshot() throws Exception {
    String python = Programs.require("python3");
    String snapshot = folder.resolve("snapshot.pickle").toString();
    Run run = Run.of("report", Records.VERSION_1, "--snapshot", snapshot);
    assertThat(run.out()).as(run.err()).contains("its device 1 is cuda:0");
    Process process =
        new ProcessBuilder(python, "-c", PRINT_SNAPSHOT, snapshot)
            .redirectErrorStream(true)
            .start();
    String out = new String(process.getInputStream().readAllBytes(), UTF_8);
    assertThat(process.waitFor()).as(out).isZero();
    assertThat(
            out.replace("[{'filename': 'model', 'line': 0, 'name': 'w\\xe9ights'}]", "labelled")
                .replace("[{'filename': 'no scope', 'line': 0, 'name': 'no tag'}]", "bare"))
        .isEqualToNormalizingNewlines(
            """
            segment_alloc 0 10 []
            alloc 0 4 labelled
            alloc 4 6 bare
            free_requested 0 4 labelled
            free_completed 0 4 labelled
            free_requested 4 6 bare
            free_completed 4 6 bare
            alloc 0 6 bare
            oom 0 20 []
            alloc 6 4 labelled
            free_requested 0 6 bare
            free_completed 0 6 bare
            1 [('inactive', 6), ('active_allocated', 4)]
            """);
  }

  @Test
  void aLabelCountsFromTheStartUnlessTheBlockChangesHands() throws IOException {
    Records records = new Records().add(DEVICE, 0, "d", 1000).add(ALLOCATE, 0, 64, 0, 0);
    records.add(LABEL, 0, "a", "").add(ALLOCATE, 0, 8, 0, 64).add(LABEL, 1, "a", "t");
    records.add(LABEL, 1, "b", "t").add(FREE, 0).add(FREE, 1);
    History history = new History();
    Trace.readAll(Path.of(records.save(folder.resolve("trace"))), history);
    Timeline timeline = history.timelines.getFirst();
    List<String> spans = new ArrayList<>();
    for (int i = 0; i < timeline.spans(); i++) {
      History.Label label = history.labels.get(timeline.label.get(i));
      spans.add(label.scope() + label.tag() + timeline.start.get(i) + timeline.endOf(i));
    }
    assertThat(spans).containsExactly("at13", "23", "bt34");
    assertThat(timeline.live.get(3)).isEqualTo(64);
  }

  @Test
  void chunksShareRoomButNeverOverlap() {
    Random random = new Random(1);
    Timeline timeline = new Timeline("d", 0);
    List<Integer> live = new ArrayList<>();
    for (int chunk = 0; chunk < 600; chunk++) {
      long bytes = random.nextInt(1, 1000);
      live.add(timeline.place(0, Timeline.NONE, bytes, chunk, random.nextInt(1 << 30), 0));
      if (live.size() > 10) {
        timeline.remove(0, live.remove(/* index */ random.nextInt(live.size())));
      }
    }
    assertThat(topWithoutOverlap(timeline)).isLessThan(20_000);
  }

  @Test
  void aCsvTraceGetsAddressesAndLeavesNothingLive() throws IOException {
    Random random = new Random(2);
    StringBuilder rows = new StringBuilder("lower,upper,size\n");
    for (int i = 0; i < 300; i++) {
      rows.append("%s,%s,%s\n".formatted(i, i + random.nextInt(1, 50), 3 << random.nextInt(22)));
    }
    Trace trace = Trace.read(Files.writeString(folder.resolve("trace"), rows));
    long before = Pool.HOST.device(0).stats().liveBytes();
    History history = new History();
    CsvHistory.fill(trace, Pool.HOST.device(0), history);
    assertThat(Pool.HOST.device(0).stats().liveBytes()).isEqualTo(before);
    assertThat(topWithoutOverlap(history.timelines.getFirst()))
        .isBetween(trace.peakLiveBytes(), 4 * trace.peakLiveBytes());
  }

  private static long topWithoutOverlap(Timeline timeline) {
    AddressAxis axis = new AddressAxis(timeline);
    long top = 0;
    for (int a = 0; a < timeline.spans(); a++) {
      long end = axis.addressOf(a) + timeline.bytes.get(a);
      top = Math.max(top, end);
      for (int b = a + 1; b < timeline.spans() && timeline.start.get(b) < timeline.endOf(a); b++) {
        long otherEnd = axis.addressOf(b) + timeline.bytes.get(b);
        assertThat(Math.min(end, otherEnd))
            .isLessThanOrEqualTo(Math.max(axis.addressOf(a), axis.addressOf(b)));
      }
    }
    return top;
  }

  @Test
  void refusesMoreEventsThanABrowserHolds() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> History.checkEvents(History.MAX_EVENTS + 1))
        .withMessageContaining("at most 10,000,000 events");
  }

  @Test
  void neverOverwritesTheTraceNorAnOldPageForABadTrace() throws IOException {
    String trace = Files.writeString(folder.resolve("trace"), "lower,upper,size\n0,x,1").toString();
    Path page = Files.writeString(folder.resolve("page"), "old");
    assertThat(Run.of("report", trace).status()).isEqualTo(2);
    assertThat(Run.of("report", trace, "-o", folder + "/./trace").err()).contains("overwrite");
    assertThat(Run.of("report", trace, "-o", page + "2", "--snapshot", page + "2").err())
        .contains("different files");
    Run run = Run.of("report", trace, "--output", page.toString());
    assertThat(run.status()).isEqualTo(1);
    assertThat(run.err()).contains("line 2: upper is 'x'");
    assertThat(page).hasContent("old");
  }

  @Test
  void saysWhyThePageCannotBeWritten() throws IOException {
    Path page = folder.resolve("absent/page.html");
    Run run = Run.of("report", Records.VERSION_1, "--output", page.toString());
    assertThat(run.status()).isEqualTo(1);
    assertThat(run.err()).contains("cannot write " + page + ": its folder does not exist");
  }
}
