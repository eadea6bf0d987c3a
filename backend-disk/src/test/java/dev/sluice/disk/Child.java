package dev.sluice.disk;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.spi.Backend;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.FileChunk;
import dev.sluice.spi.FileDriver;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.net.URI;
import java.nio.channels.FileChannel.MapMode;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ServiceLoader;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;

/** Scenarios that need a process of their own: to be killed, limited, or given a small volume. */
final class Child {
  private final String folder = System.getProperty("sluice.disk.dir");
  private final FileDriver driver =
      (FileDriver) ServiceLoader.load(Backend.class).findFirst().orElseThrow().open().getFirst();

  public static void main(String[] arguments) throws IOException {
    new Child().run(arguments[0]);
  }

  private void run(String scenario) throws IOException {
    switch (scenario) {
      case "hold" -> hold();
      case "small volume" -> fillSmallVolume();
      case "file size limit" -> exceedFileSizeLimit();
      case "odd names" -> mapOddNames();
      case "no permission" -> lackPermission();
      default -> throw new IllegalArgumentException(scenario);
    }
    System.out.println("passed");
  }

  private void hold() throws IOException {
    driver.allocate(MIB).segment().fill((byte) 1);
    System.out.println("holding");
    System.in.readAllBytes();
  }

  /** The volume holds 16 MiB. */
  private void fillSmallVolume() {
    assertThat(driver.info().totalBytes()).isBetween(8 * MIB, 16 * MIB);
    MemorySegment early = driver.allocate(2 * MIB).segment().fill((byte) 5);
    long free = driver.freeBytes();
    assertNoRoom(() -> driver.allocate(16 * MIB));

    if (driver.reserve(GIB) instanceof LinuxScratch range) {
      assertNoRoom(() -> range.commit(0, 16 * MIB));
      // As when another process takes the room between the check and the claim.
      assertNoRoom(() -> range.claim(0, 16 * MIB));
      assertNoRoom(() -> range.claim(0, 16 * MIB, LinuxScratchTest::lackFallocate));
      range.commit(32 * MIB, 2 * MIB);
      assertNoRoom(() -> range.claim(0, 16 * MIB));
      assertThat(driver.freeBytes()).isBetween(free - 3 * MIB, free - 2 * MIB);
      range.release();
    }
    assertThat(driver.freeBytes()).isEqualTo(free);

    Chunk untouched = driver.allocate(2 * MIB);
    assertNoRoom(
        () -> {
          for (int i = 0; i < 64; i++) {
            driver.allocate(MIB / 4);
          }
        });
    untouched.segment().fill((byte) 5); // This would fault if its storage had not been claimed.
    assertThat(early.mismatch(untouched.segment())).isEqualTo(-1);
  }

  /** No file may pass 4 MiB. */
  private void exceedFileSizeLimit() {
    assertNoRoom(() -> driver.allocate(16 * MIB));
    if (driver.reserve(GIB) instanceof LinuxScratch range) {
      assertNoRoom(() -> range.commit(0, 16 * MIB));
      assertNoRoom(() -> range.claim(0, 16 * MIB, LinuxScratchTest::lackFallocate));
      range.commit(0, MIB);
      range.segment().asSlice(0, MIB).fill((byte) 1);
    }
    driver.allocate(MIB).segment().fill((byte) 1);
  }

  private void mapOddNames() throws IOException {
    for (String escaped : new String[] {"mod%C3%A8le%20%E6%A8%A1", "latin%E9", "100%25%3F%23+"}) {
      Path file = Path.of(URI.create(Path.of(folder).toUri() + escaped));
      Files.write(file, new byte[] {1, 2});
      FileChunk chunk = driver.map(file, MapMode.READ_WRITE, 0, 2);
      chunk.write(1, MemorySegment.ofArray(new byte[] {3}));
      chunk.release();
      assertThat(Files.readAllBytes(file)).containsExactly(1, 3);
    }
  }

  /** The folder and its file are read-only. */
  private void lackPermission() throws IOException {
    Path file = Path.of(folder, "file");
    assertThatExceptionOfType(DeviceException.class)
        .isThrownBy(() -> driver.allocate(MIB))
        .withMessageContainingAll(folder, "Permission denied", "sluice.disk.dir");
    assertThatExceptionOfType(AccessDeniedException.class)
        .isThrownBy(() -> driver.map(file, MapMode.READ_WRITE, 0, 1))
        .withMessage(file.toString());
    assertThat(driver.map(file, MapMode.READ_ONLY, 0, 1).segment().byteSize()).isEqualTo(1);
    if (Boolean.getBoolean("sluice.portable")) {
      assertThatExceptionOfType(AccessDeniedException.class)
          .isThrownBy(() -> driver.map(file, MapMode.PRIVATE, 0, 1))
          .withMessageContainingAll(file.toString(), "privately");
    } else {
      assertThat(driver.map(file, MapMode.PRIVATE, 0, 1).segment().isReadOnly()).isFalse();
    }
  }

  private void assertNoRoom(ThrowingCallable claim) {
    assertThatExceptionOfType(OutOfPoolMemoryException.class)
        .isThrownBy(claim)
        .withMessageContainingAll(folder, "sluice.disk.dir");
  }
}
