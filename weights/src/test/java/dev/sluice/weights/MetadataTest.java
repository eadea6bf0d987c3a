package dev.sluice.weights;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.math.BigInteger;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;

class MetadataTest {
  private final Metadata metadata =
      new Metadata(
          Path.of("m.gguf"),
          Map.ofEntries(
              Map.entry("name", "llama"),
              Map.entry("flag", true),
              Map.entry("layers", 32L),
              Map.entry("wide", 1L << 31),
              Map.entry("huge", BigInteger.TWO.pow(63)),
              Map.entry("epsilon", 0.5f),
              Map.entry("tokens", List.of("a", "b")),
              Map.entry("types", List.of(1L, -2L)),
              Map.entry("sizes", List.of(1L, BigInteger.TWO.pow(63))),
              Map.entry("scores", List.of(0.25f))));

  @Test
  void eachGetterTakesWhatFits() {
    assertThat(metadata.contains("name") && !metadata.contains("other")).isTrue();
    assertThat(metadata.getString("name")).isEqualTo("llama");
    assertThat(metadata.getBoolean("flag")).isTrue();
    assertThat(metadata.getInt("layers")).isEqualTo(32);
    assertThat(metadata.getLong("wide")).isEqualTo(1L << 31);
    assertThat(metadata.getFloat("layers")).isEqualTo(32);
    assertThat(metadata.getDouble("epsilon")).isEqualTo(0.5);
    assertThat(metadata.getStrings("tokens")).containsExactly("a", "b");
    assertThat(metadata.getInts("types")).containsExactly(1, -2);
    assertThat(metadata.getFloats("scores")).containsExactly(0.25f);
  }

  @Test
  void aRefusalNamesTheKeyAndItsType() {
    assertRefused(() -> metadata.getInt("name"), "'name' is a string, not an int");
    assertRefused(() -> metadata.getInt("wide"), "'wide' is the integer 2147483648, not an int");
    assertRefused(() -> metadata.getLong("huge"), "'huge' is the integer 9223372036854775808");
    assertRefused(() -> metadata.getLong("epsilon"), "'epsilon' is the float 0.5, not a long");
    assertRefused(() -> metadata.getInts("tokens"), "'tokens' is an array that holds a string");
    assertRefused(() -> metadata.getInts("sizes"), "holds the integer 9223372036854775808");
    assertThatExceptionOfType(NoSuchElementException.class)
        .isThrownBy(() -> metadata.getFloat("other"))
        .withMessage("m.gguf: the metadata has no key 'other'");
  }

  private static void assertRefused(ThrowingCallable getter, String message) {
    assertThatIllegalArgumentException().isThrownBy(getter).withMessageContaining(message);
  }
}
