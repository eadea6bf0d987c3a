package dev.sluice.internal;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SizesTest {
  @ParameterizedTest
  @CsvSource({
    "0,0",
    "4096,4096",
    "12B,12",
    "64M,67108864",
    "2 GiB,2147483648",
    "1.5k,1536",
    ".5k,512",
    "'1,5k',1536",
    "'0,125k',128",
    "2\u00a0k,2048"
  })
  void parsesWhatPeopleType(String text, long bytes) {
    assertThat(Sizes.parse(text)).isEqualTo(bytes);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        "M",
        "-1",
        "1,500M",
        "1,000,000",
        "1.5",
        "0.8",
        "50%",
        "12 parsecs",
        "9999999999T"
      })
  void refusesOtherTextByName(String text) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Sizes.parse(text))
        .withMessageContaining("'" + text + "'");
  }

  @ParameterizedTest
  @CsvSource({"0,0 B", "1023,1023 B", "65536,64 KiB", "1509296,1.44 MiB", "5368709120,5 GiB"})
  void formatsInBinaryUnits(long bytes, String text) {
    assertThat(Sizes.format(bytes)).isEqualTo(text);
  }
}
