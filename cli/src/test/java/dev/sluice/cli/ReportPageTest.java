package dev.sluice.cli;

import static dev.sluice.cli.Records.ALLOCATE;
import static dev.sluice.cli.Records.COPY;
import static dev.sluice.cli.Records.DEVICE;
import static dev.sluice.cli.Records.FREE;
import static dev.sluice.cli.Records.LABEL;
import static dev.sluice.cli.Records.REFUSED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import dev.sluice.testsupport.ChildJvm;
import dev.sluice.traces.RecordingListener;
import dev.sluice.traces.Trace;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** The page as a user meets it: in a browser, with a mouse, keys or a finger. */
@Timeout(value = 300, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class ReportPageTest {
  private static final String LEFT = "'button':'left','clickCount':1,'type':";

  @TempDir static Path folder;
  private static Browser browser;
  private static int pages;

  @BeforeAll
  static void start() throws IOException {
    browser = new Browser(folder);
    prefer("light");
  }

  @AfterAll
  static void stop() throws IOException, InterruptedException {
    if (browser != null) {
      browser.quit();
    }
  }

  @AfterEach
  void nothingWasThrownBlockedOrFetched() throws IOException {
    try {
      browser.call("Emulation.clearDeviceMetricsOverride", "");
      browser.call("Emulation.setTouchEmulationEnabled", "'enabled':false");
      prefer("light");
      assertThat(browser.complaints).isEmpty();
    } finally {
      browser.complaints.clear();
    }
  }

  @Test
  void showsTheCountsTheHoldersAndTheRoutes() throws IOException {
    open(Records.VERSION_1);
    assertThat(text("figures"))
        .isEqualTo(
            "Peak live 10 MiB Peak reserved 16 MiB Reserved over live 1.600"
                + " Limit at the peak 16 MiB Peak spilled 4 MiB Live at the end 4 MiB Refusals 1");
    assertThat(text("notes")).contains("does not say where spilled blocks went");
    assertThat(text("refusals"))
        .isEqualTo(
            "At 12 µs, cuda:0 refused 20 MiB (20,971,520 bytes) Limit 16 MiB. On the device:"
                + " live 6 MiB, reserved 16 MiB, spilled 4 MiB. Holders: unlabelled 6 MiB.");
    click("peak");
    assertThat(text("holders")).isEqualTo("unlabelled 1 6 MiB 60.0% model wéights 1 4 MiB 40.0%");
    assertThat(text("routes")).isEqualTo("host:0 → cuda:0 staged 1 4 MiB 500 µs 8.4");
    choose("grouping", "tag");
    assertThat(text("holders")).endsWith("% wéights 1 4 MiB 40.0%");
    choose("device", "host:0");
    assertThat(text("figures")).startsWith("Peak live 48 MiB Peak reserved 64 MiB");
  }

  /** The recording lasts 15 µs, and its chunk has 10 MiB. */
  @Test
  void hoverNamesWhatIsUnderThePointer() throws IOException {
    open(Records.VERSION_1);
    assertThat(hover("usage", 9 / 15.0, 0.5))
        .contains("Live 10 MiB (10,485,760 bytes)", "Reserved 16 MiB", "Limit 16 MiB")
        .doesNotContain("Refused");
    assertThat(hover("usage", 12 / 15.0, 0.5)).contains("Refused 20 MiB");
    assertThat(hover("blocks", 9 / 15.0, 0.8))
        .isEqualTo(
            "4 MiB (4,194,304 bytes) Scope model Tag wéights From 6 µs to 10 µs Chunk 0, offset 0");
    assertThat(hover("blocks", 10.5 / 15, 0.8)).as("spilled").isEqualTo("Unused in chunk 0");
    assertThat(hover("blocks", 12 / 15.0, 0.8)).as("compacted").startsWith("6 MiB");
    assertThat(hover("blocks", 14.5 / 15, 0.2)).contains("Tag wéights", "offset 6,291,456");
    assertThat(hover("traffic", 9 / 15.0, 0.5)).endsWith("staged 1 copy here, 4 MiB");
  }

  @Test
  void dragWheelAndKeysZoomAndAClickListsHolders() throws IOException {
    open(Records.VERSION_1);
    drag("blocks", 0.4, 0.1, 0.6, 0.5);
    assertRange(6000, 9000);
    assertThat(hover("blocks", 0.9, 0.95)).as("addresses are zoomed too").startsWith("6 MiB");
    browser.mouse("usage", 0.5, 0.5, "'type':'mouseWheel','deltaX':0,'deltaY':-250,'modifiers':2");
    assertRange(6750, 8250);
    drag("usage", 0.1, 0.5, 0.1, 0.5);
    assertThat(text("holders-title")).startsWith("Holders at 6.9");
    assertThat(text("holders")).isEqualTo("model wéights 1 4 MiB 100.0%");
    browser.press("ArrowRight");
    assertRange(7050, 8550);
    click("reset");
    assertThat(range()).containsExactly(0, 15001);
    assertThat(text("holders-title")).isEqualTo("Holders at the refusal (12 µs)");
  }

  @Test
  void aRefusalHasItsOwnTimeAndHoldersAtEveryZoom() throws IOException {
    open(refusalAt(7_500, 10_000));
    assertThat(text("holders-title")).isEqualTo("Holders at the refusal (7.5 s)");
    for (int zooms = 0; zooms < 3; zooms++) {
      assertThat(hover("usage", 0.752, 0.5))
          .startsWith("7.5 s Refused 60 MiB (62,914,560 bytes) Live 8 MiB");
      drag("usage", 0.1, 0.5, 0.1, 0.5);
      drag("usage", 0.748, 0.5, 0.748, 0.5);
      assertThat(text("holders")).isEqualTo("model 1 8 MiB 100.0%");
      browser.press("+");
    }
    browser.press(",");
    browser.press(",");
    assertThat(text("holders")).as("before the free").startsWith("batch 1 40 MiB");
  }

  @Test
  void anIdleHourMovesNoTime() throws IOException {
    open(refusalAt(3_607_512, 3_607_600));
    assertThat(text("refusals"))
        .startsWith("At 3607.512 s, cuda:0 refused 60 MiB")
        .endsWith("Limit 64 MiB. On the device: live 8 MiB. Holders: model 8 MiB.");
    assertThat(hover("usage", 0.999, 0.5)).startsWith("3607.512 s Refused");
    assertThat(hover("usage", 0.5, 0.5))
        .as("the pointer's time")
        .matches("180\\d\\.\\d+ s Live .*");
  }

  @Test
  void keysAloneReachEveryRefusalOnAnyDevice() throws IOException {
    Records records = new Records().add(DEVICE, 0, "host:0", 1000).add(DEVICE, 1, "cuda:0", 1000);
    records.add(ALLOCATE, 0, 900, 0, 0).add(ALLOCATE, 1, 64, 0, 0).add(LABEL, 0, "model", "");
    for (int i = 1; i <= 30; i++) {
      records.at(i * 1000L).add(REFUSED, i == 4 ? 1 : 0, 2000);
    }
    open(records.save(folder.resolve("many")));
    assertThat(text("refusals-title")).isEqualTo("30 refusals");
    for (int i = 0; i < 7; i++) { // Three menus, three links and the button for more.
      browser.press("Tab");
    }
    assertThat(browser.eval("document.activeElement.textContent")).isEqualTo("Show 20 more");
    click("more-refusals");
    browser.press("Enter");
    assertThat(text("holders-title")).isEqualTo("Holders at the refusal (4 s)");
    assertThat(text("holders")).isEqualTo("model 1 64 B 100.0%");
    assertThat(browser.eval("[location.hash, document.activeElement.id]"))
        .isEqualTo("#refusal-4,usage");
    assertThat(text("more-refusals")).isEqualTo("Show 7 more");
  }

  @Test
  void aRealProgramShowsItsSpillsOnTheDiskAndItsScopesLimit() throws Exception {
    Path file = folder.resolve("spills.rec");
    String diskPeak =
        new ChildJvm().option("-Dsluice.record=" + file).run(SpillingProgram.class).getFirst();
    assertThat(Trace.readAll(file, new RecordingListener() {}).getLast().peakLiveBytes())
        .isEqualTo(Long.parseLong(diskPeak));
    open(file.toString());
    assertThat(text("notes")).isEmpty();
    assertThat(text("refusals"))
        .contains("Refused by the limit of the scope request: open buffers", "Limit 3 MiB.")
        .endsWith("spilled 12 MiB. The scope's holders on host:0: request prompt 2 MiB.");
    choose("device", "disk:0");
    assertThat(text("figures")).startsWith("Peak live 12 MiB").contains("Live at the end 0 B");
    assertThat(text("holders")).startsWith("cache spilled 1 8 MiB 66.7% ");
  }

  @Test
  void keysNeedNoFocusAndTheTooltipFollowsThem() throws IOException {
    open(refusalAt(7_500, 10_000));
    assertThat(hover("usage", 0.6, 0.5)).contains("Live 48 MiB");
    browser.press("+");
    browser.press("+");
    assertRange(5.625e9, 8.125e9);
    assertThat(text("tip")).startsWith("7.12");
  }

  @Test
  void minusUndoesABoxAndTheWheelIsThePages() throws IOException {
    open(Records.VERSION_1);
    drag("blocks", 0.4, 0.1, 0.5, 0.3);
    browser.eval("addEventListener('wheel', it => window.trapped = it.defaultPrevented)");
    browser.mouse("usage", 0.5, 0.5, "'type':'mouseWheel','deltaX':0,'deltaY':-100");
    assertThat(await("window.trapped")).isEqualTo("false");
    browser.press("-");
    assertThat(range()).containsExactly(0, 15001);
    assertThat(hover("blocks", 9 / 15.0, 0.8)).as("all addresses").startsWith("4 MiB");
  }

  @Test
  void theMomentOutlivesAChangeOfAxis() throws IOException {
    open(refusalAt(7_500, 10_000));
    drag("usage", 0.3, 0.5, 0.3, 0.5);
    String holders = text("holders-title") + text("holders");
    assertThat(holders).matches("Holders at [23][.0-9]* smodel .*");
    for (String axis : new String[] {"events", "time"}) {
      choose("axis", axis);
      assertThat(text("holders-title") + text("holders")).isEqualTo(holders);
    }
  }

  @Test
  void aFingerWorksAt320Pixels() throws IOException {
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        "'width':320,'height':640,'deviceScaleFactor':1,'mobile':true");
    browser.call("Emulation.setTouchEmulationEnabled", "'enabled':true");
    open(Records.VERSION_1);
    assertThat(browser.eval("document.documentElement.scrollWidth")).isEqualTo("320");
    assertThat(browser.eval("document.querySelector('#routes td').offsetHeight < 30"))
        .as("a route takes one line")
        .isEqualTo("true");
    browser.tap("usage", 0.45, 0.5);
    assertThat(text("holders")).isEqualTo("model wéights 1 4 MiB 100.0%");
    assertThat(text("tip")).contains("Live 4 MiB");
    browser.tap("#refusals a");
    assertThat(await("location.hash || undefined")).isEqualTo("#refusal-1");
    assertThat(text("holders-title")).isEqualTo("Holders at the refusal (12 µs)");
  }

  @Test
  void everyHolderHasItsOwnColour() throws IOException {
    Records records = new Records().add(DEVICE, 0, "host:0", 1 << 20);
    for (int i = 0; i < 14; i++) {
      records.add(ALLOCATE, 0, 64, 0, 64 * i).add(LABEL, 0, "holder " + i, "");
    }
    open(records.save(folder.resolve("colours")));
    String colours = "[...document.querySelectorAll('.swatch')].map(it => it.style.background)";
    assertThat(browser.eval("new Set(" + colours + ").size")).isEqualTo("14");
  }

  @Test
  void thePageAndItsChartsFollowADarkTheme() throws IOException {
    open(Records.VERSION_1);
    String unusedRange =
        "(it => it.getContext('2d').getImageData(76 + (it.width - 84) * 0.7, 270, 1, 1).data[0])"
            + "(document.getElementById('blocks'))";
    browser.eval("window.theme = matchMedia('(prefers-color-scheme: dark)')");
    browser.eval("void (window.themed = new Promise(done => window.theme.onchange = done))");
    prefer("dark");
    browser.eval("window.themed"); // The page draws in the frame after this event.
    assertThat(browser.eval("getComputedStyle(document.body).backgroundColor"))
        .isEqualTo("rgb(18, 22, 27)");
    assertThat(Integer.parseInt(browser.eval(unusedRange))).isBetween(1, 60);
  }

  @Test
  void showsTheResidentSetWhereItWasRecorded() throws IOException {
    long mib = 1 << 20;
    Records records = new Records().add(DEVICE, 0, "host:0", 512 * mib);
    records.add(Records.PROCESS, 100 * mib, 512 * mib, 1, 10 * mib, 64 * mib, 20 * mib);
    records.add(Records.PROCESS, 400 * mib, 512 * mib, 1, 250 * mib, 80 * mib, 30 * mib);
    open(records.add(ALLOCATE, 0, 64, 0, 0).save(folder.resolve("resident")));
    assertThat(text("resident-peak"))
        .isEqualTo(
            "At most 400 MiB resident: host pool 250 MiB, outside Sluice 150 MiB,"
                + " Java heap up to 80 MiB, code and files 30 MiB, container's limit 512 MiB.");
    assertThat(hover("resident", 2.5 / 4, 0.5)).startsWith("100 MiB resident host pool 10 MiB");
    open(Records.VERSION_1);
    assertThat(browser.eval("document.getElementById('resident-section').hidden"))
        .isEqualTo("true");
  }

  @Test
  void listsTheScopesThatSlept() throws IOException {
    Records records = new Records().add(DEVICE, 0, "host:0", 1 << 30).add(ALLOCATE, 0, 64, 0, 0);
    records.add(Records.SLEEP, 0, "<b>idle", 1 << 20, 9_000_000);
    records.add(Records.SLEEP, 0, "busy", 3 << 20, 4_000_000);
    records.add(Records.WAKE, 0, "busy", 3 << 20, 1_000_000);
    open(records.add(Records.SLEEP, 0, "busy", 2 << 20, 2_000_000).save(folder.resolve("sleep")));
    assertThat(text("sleepers").replaceAll("\\s+", " "))
        .isEqualTo("busy 3 MiB 2 3 ms 1 1 ms <b>idle 1 MiB 1 9 ms 0 \u2013");
    open(Records.VERSION_1);
    assertThat(browser.eval("document.getElementById('sleepers-section').hidden"))
        .isEqualTo("true");
  }

  @Test
  void hostileNamesStayText() throws IOException {
    String markup = "</script><img src=x onerror=window.ran=1><!-- &amp; @DATA@ $1";
    Records records = new Records().add(DEVICE, 0, markup, 1 << 20).add(ALLOCATE, 0, 64, 0, 0);
    records.add(LABEL, 0, markup, "__proto__\u202e\n" + "x".repeat(5000));
    records.add(REFUSED, 0, 64).add(Records.DIAGNOSIS, "SCOPE", markup, 64, markup);
    open(records.add(COPY, 0, 0, 0, 64, 0).save(folder.resolve("<b>name")));
    assertThat(text("title")).isEqualTo("<b>name");
    assertThat(text("holders")).startsWith(markup + " __proto__\\u202e\\nxx").hasSizeLessThan(500);
    assertThat(text("refusals")).contains("scope " + markup + ": " + markup, markup + " __proto__");
    assertThat(text("routes")).startsWith(markup + " → " + markup);
    assertThat(hover("blocks", 0.7, 0.5)).contains("Scope " + markup);
    assertThat(browser.eval("[window.ran, document.querySelectorAll('img, b').length]"))
        .isEqualTo(",0");
    assertThat(browser.eval("document.body.scrollWidth <= innerWidth")).isEqualTo("true");
  }

  @Test
  void thePolicyLetsNoOtherScriptRun() throws IOException {
    open(Records.VERSION_1);
    browser.eval(
        "document.body.append(Object.assign(document.createElement('script'),"
            + " {textContent: 'window.ran = 1'}))");
    assertThat(browser.eval("window.ran")).isEqualTo("undefined");
    assertThat(browser.complaints).singleElement().asString().contains("Content Security Policy");
    browser.complaints.clear();
  }

  @Test
  void aCsvTraceIsPlacedByReplayingOrSaysThatItIsNot() throws IOException {
    open(csv("0,9,5000000\n1,4,70000001\n5,6,0\n"));
    assertThat(text("notes")).contains("from a replay on host:0");
    assertThat(text("holders")).startsWith("64 MiB to 128 MiB 1 66.76 MiB 93.3% 4 MiB to 8 MiB 1");
    assertThat(text("figures")).matches(".* Reserved over live 1\\.[0-9]+");
    assertThat(hover("blocks", 2.5 / 7, 0.5)).contains("70,000,001 bytes", "event 2 to event 3");
    open(csv("0,1," + (1L << 50)));
    assertThat(text("notes")).contains("too large to replay");
    assertThat(text("figures")).startsWith("Peak live 1 PiB Peak reserved –");
  }

  @Test
  void anEmptyRecordingDraws() throws IOException {
    open(new Records().save(folder.resolve("empty")));
    assertThat(text("holders")).isEqualTo("Nothing is live");
    assertThat(hover("usage", 0.5, 0.5)).contains("Live 0 B");
  }

  /** One block in the middle, far briefer than a pixel, makes the peak. */
  @Test
  void aMillionEventsKeepTheirPeakAndZoomDownToOneBlock() throws IOException {
    Records records = new Records().add(DEVICE, 0, "cuda:0", 1L << 40);
    int window = 1000;
    for (int i = 0; i < 500_000 + window / 2; i++) {
      boolean spike = i == 250_000 + window / 2;
      if (spike) {
        records.add(ALLOCATE, 0, 1 << 30, 1, 0).add(LABEL, 0, "spike", "").add(FREE, 0);
      }
      if (i >= window) {
        boolean spikeIsBetween = i >= 250_000 + window / 2 && i < 250_000 + window * 3 / 2;
        records.add(FREE, spikeIsBetween ? window : window - 1);
      }
      records.add(ALLOCATE, 0, 60_000 + i % 997, 0, (i % window) << 16);
    }
    open(records.save(folder.resolve("million")));
    assertThat(text("summary")).startsWith("1,000,002 events");
    assertThat(text("holders")).startsWith("spike 1 1 GiB").contains("unlabelled 1,000 ");
    assertThat(browser.eval("document.querySelectorAll('*').length < 200")).isEqualTo("true");
    assertThat(hover("blocks", 0.5, 0.3) + hover("blocks", 0.4995, 0.3)).contains("Scope spike");
    drag("usage", 0.1, 0.5, 0.1, 0.5);
    assertThat(text("holders")).doesNotContain("spike");
    click("peak");
    for (int i = 0; i < 14; i++) {
      browser.press("+");
    }
    assertThat(range()[1] - range()[0]).isCloseTo(1e9 / (1 << 14), withinPercentage(1));
    assertThat(hover("blocks", 0.51, 0.3)).contains("Scope spike");
    assertThat(hover("blocks", 0.4, 0.3)).isEmpty();
    assertThat(hover("blocks", 0.4, 0.99)).matches(".* \\(60,[0-9]{3} bytes\\) From .*");
  }

  /** A model holds 8 MiB. A batch holds 40 MiB from 5 s, and frees them just before a refusal. */
  private static String refusalAt(long millis, long endMillis) throws IOException {
    Records records = new Records().add(DEVICE, 0, "cuda:0", 64 << 20);
    records.add(ALLOCATE, 0, 8 << 20, 0, 0).add(LABEL, 0, "model", "");
    records.at(5000).add(ALLOCATE, 0, 40 << 20, 1, 0).add(LABEL, 0, "batch", "");
    records.at(millis - 1).add(FREE, 0).at(millis).add(REFUSED, 0, 60 << 20);
    return records.at(endMillis).add(FREE, 1).save(folder.resolve("refusal"));
  }

  private static void prefer(String theme) throws IOException {
    browser.call(
        "Emulation.setEmulatedMedia",
        "'features':[{'name':'prefers-color-scheme','value':'" + theme + "'}]");
  }

  /** Returns an expression's value once it has one. */
  private static String await(String expression) throws IOException {
    String value;
    do {
      value = browser.eval(expression);
    } while (value.equals("undefined"));
    return value;
  }

  private static void click(String id) throws IOException {
    browser.eval("document.getElementById('" + id + "').click()");
  }

  private static String csv(String rows) throws IOException {
    return Files.writeString(folder.resolve("trace.csv"), "lower,upper,size\n" + rows).toString();
  }

  private static void open(String trace) throws IOException {
    Path page = folder.resolve(pages++ + ".html");
    Run run = Run.of("report", trace, "--output", page.toString());
    assertThat(run.status()).as(run.err()).isZero();
    browser.open(page);
  }

  /** Returns the text of an element that is shown, with single spaces. */
  private static String text(String id) throws IOException {
    String shown = "(it => it.hidden ? '' : it.innerText)(document.getElementById('" + id + "'))";
    return browser.eval(shown).strip().replaceAll("\\s+", " ");
  }

  private static void choose(String id, String value) throws IOException {
    browser.eval(
        "Object.assign(document.getElementById('%s'), {value: '%s'})".formatted(id, value)
            + ".dispatchEvent(new Event('change'))");
  }

  private static String hover(String chart, double x, double y) throws IOException {
    browser.mouse(chart, x, y, "'type':'mouseMoved'");
    return text("tip");
  }

  private static void drag(String chart, double x, double y, double toX, double toY)
      throws IOException {
    browser.mouse(chart, x, y, LEFT + "'mousePressed'");
    browser.mouse(chart, toX, toY, "'button':'left','type':'mouseMoved'");
    browser.mouse(chart, toX, toY, LEFT + "'mouseReleased'");
  }

  private static double[] range() throws IOException {
    String range = browser.eval("document.body.dataset.range");
    return Arrays.stream(range.split(" ", -1)).mapToDouble(Double::parseDouble).toArray();
  }

  private static void assertRange(double fromNanos, double toNanos) throws IOException {
    assertThat(range()[0]).isCloseTo(fromNanos, withinPercentage(1));
    assertThat(range()[1]).isCloseTo(toNanos, withinPercentage(1));
  }
}
