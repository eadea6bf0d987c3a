package dev.sluice.core;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Device;
import java.util.Arrays;
import java.util.SplittableRandom;

/** Bytes in and out of buffers, for tests. */
public final class Contents {
  private Contents() {}

  public static byte[] random(long seed, long size) {
    byte[] bytes = new byte[(int) size];
    new SplittableRandom(seed).nextBytes(bytes);
    return bytes;
  }

  public static Buffer holding(Device device, byte[] bytes) {
    Buffer buffer = device.allocate(bytes.length);
    buffer.writeArray(0, bytes);
    return buffer;
  }

  public static void assertHolds(Buffer buffer, byte[] expected) {
    byte[] actual = new byte[(int) buffer.size()];
    buffer.readArray(0, actual);
    assertThat(Arrays.mismatch(actual, expected))
        .as("first wrong byte of %s", buffer)
        .isEqualTo(-1);
  }
}
