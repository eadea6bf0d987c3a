package dev.sluice.internal;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import dev.sluice.Pool;
import dev.sluice.Sluice;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.logging.Logger;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A value set in code stays, so a test that sets one has that key to itself. */
class SettingsTest {
  private static final List<String> LIMITS =
      Stream.of(Pool.values()).map(pool -> "sluice." + pool.id() + ".limit").toList();
  private static final List<String> SHARES =
      List.of(
          "sluice.pressure.threshold",
          "sluice.fragmentation.threshold",
          "sluice.compaction.max",
          "sluice.register.cap",
          "sluice.cuda.threshold");

  private final Logger logger = Logger.getLogger("dev.sluice");
  private final List<String> warnings = new ArrayList<>();
  private final List<String> properties = new ArrayList<>();

  @BeforeEach
  void listen() {
    logger.setFilter(entry -> !warnings.add(entry.getMessage()));
  }

  @AfterEach
  void clear() {
    logger.setFilter(null);
    properties.forEach(System::clearProperty);
  }

  private void setProperty(String key, String value) {
    properties.add(key);
    System.setProperty(key, value);
  }

  private long amountOf1000(String key, String value) {
    setProperty(key, value);
    return Settings.amount(key, "100%").applyAsLong(1000);
  }

  /** Without core, every use of a pool is a first one. */
  private static void start() {
    assertThat(Pool.HOST.isAvailable()).isFalse();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      512M   | 536870912  | 536870912
      2 GiB  | 2147483648 | 2147483648
      1,5g   | 1610612736 | 1610612736
      4096   | 4096       | 4096
      4096.0 | 4096       | 4096
      85B    | 85         | 85
      80 %   | 800        | 800
      12,5%  | 125        | 125
      0.5%   | 5          | 5
      0.8    | 800        | 800
      0.57   | 570        | 570
      .8     | 800        | 800
      0,8    | 800        | 800
      0,850  | 850        | 850
      1.0    | 1000       | 1000
      0      | 0          | 0
      1      | 1          | 1000
      2      | 2          | 20
      85     | 85         | 850
      100    | 100        | 1000
      101    | 101        | 101
      """)
  void amountsReadAsPeopleTypeThem(String value, long asLimit, long asShare) {
    LIMITS.forEach(key -> assertThat(amountOf1000(key, value)).as(key).isEqualTo(asLimit));
    SHARES.forEach(key -> assertThat(amountOf1000(key, value)).as(key).isEqualTo(asShare));
  }

  @Test
  void aPercentageWithoutItsSignMayHaveAFraction() {
    assertThat(amountOf1000("sluice.pressure.threshold", "87.5")).isEqualTo(875);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
      sluice.host.limt          | 1G     | did you mean sluice.host.limit?
      SLUICE_HOST_LIMIT         | 1G     | did you mean sluice.host.limit?
      sluice.leaks.watch        | lrage  | did you mean 'large'?
      sluice.portable           | ture   | did you mean 'true'?
      sluice.host.limit         | 180%   | 0% to 100%
      sluice.host.limit         | lots   | 64M
      sluice.host.limit         | -0.8   | 80%
      sluice.host.limit         | 1.5    | fraction of a byte
      sluice.host.limit         | 87.5   | fraction of a byte
      sluice.host.limit         | 0.5B   | fraction of a byte
      sluice.pressure.threshold | 1.5    | fraction of a byte
      sluice.pressure.threshold | 100.5  | fraction of a byte
      sluice.cuda.limit         | 1,500M | 1500M or 1.500M
      sluice.cuda.limit         | 1,000  | 1000 or 1.000
      sluice.idle.time          | soon   | 30s
      """)
  void aMistakeNamesItselfAndWhatIsValid(String key, String value, String advice) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Sluice.configure(key, value))
        .withMessageContainingAll(key, advice);
  }

  @ParameterizedTest
  @CsvSource({
    "sluice.debug,enabled",
    "sluice.debug,y",
    "sluice.debug,of",
    "sluice.debug,untrue",
    "sluice.leaks.watch,on",
    "sluice.leaks.watch,small",
    "sluice.gpu.limit,1G",
    "sluice.colour,red"
  })
  void nothingFarOrDoubtfulIsSuggested(String key, String value) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Sluice.configure(key, value))
        .withMessageContaining(key)
        .withMessageNotContaining("did you mean");
  }

  @Test
  void codeWinsOverAProperty() {
    setProperty("sluice.idle.time", "5m");
    assertThat(Settings.time("sluice.idle.time", "30s")).isEqualTo(Duration.ofMinutes(5));
    Sluice.configure("sluice.idle.time", "250ms");
    assertThat(Settings.time("sluice.idle.time", "30s")).isEqualTo(Duration.ofMillis(250));
  }

  @Test
  void onlyAChangeAfterTheReadingIsLate() {
    start();
    Sluice.configure("sluice.cuda.allocator", "chunks");
    assertThat(Settings.word("sluice.cuda.allocator", "range")).isEqualTo("chunks");
    Sluice.configure("sluice.cuda.allocator", "chunks");
    assertThat(warnings).isEmpty();
    Sluice.configure("sluice.cuda.allocator", "native");
    assertThat(warnings).singleElement().asString().contains("sluice.cuda.allocator", "too late");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "sluice.hots.limit",
        "sluice.host.Limit",
        "Sluice.Host.Limit",
        "SLUICE_HOST_LIMIT",
        "sluice-host-limit"
      })
  void aMistypedPropertyIsLoggedOnce(String key) {
    setProperty(key, "1G");
    start();
    start();
    assertThat(warnings)
        .containsExactly("there is no setting '" + key + "'; did you mean sluice.host.limit?");
  }

  @Test
  void namesThatAreNotMeantAsSettingsPass() {
    setProperty("sluice.cli.columns", "80");
    setProperty("sluice_version", "1");
    start();
    assertThat(warnings).isEmpty();
  }

  @Test
  void aBadValueIsLoggedAsTextEvenIfNothingReadsIt() {
    setProperty("sluice.disk.limit", "a\n\u001b[2Jlot");
    start();
    assertThat(warnings)
        .singleElement()
        .asString()
        .contains("sluice.disk.limit", "'a??[2Jlot'")
        .doesNotContain("\n", "\u001b");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Settings.text("sluice.disk.limit"))
        .withMessage(warnings.getFirst());
  }

  @Test
  void aValueThatGoesBadAfterTheStartCannotBreakAClassInitializer() {
    setProperty("sluice.leaks.track", "most");
    assertThat(Settings.word("sluice.leaks.track", "sampled")).isEqualTo("sampled");
    assertThat(warnings).singleElement().asString().contains("sluice.leaks.track", "'most'");
  }

  @Test
  void theManualListsEverySetting() throws IOException {
    String page =
        Files.readString(Path.of(System.getProperty("project.root"), "docs", "settings.md"));
    assertThat(page).contains(Stream.of(Setting.values()).map(it -> "`" + it.key() + "`").toList());
  }
}
