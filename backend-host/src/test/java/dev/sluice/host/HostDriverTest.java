package dev.sluice.host;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.internal.Platform;
import dev.sluice.internal.Sizes;
import dev.sluice.spi.Backend;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.Driver;
import dev.sluice.spi.SparseChunk;
import java.nio.file.Path;
import java.util.List;
import java.util.ServiceLoader;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@ParameterizedClass(name = "portable: {0}")
@ValueSource(booleans = {false, true})
class HostDriverTest {
  @Parameter boolean portable;
  private Driver driver;

  @BeforeEach
  void open() {
    System.setProperty("sluice.portable", Boolean.toString(portable));
    assumeTrue(portable || Platform.usesLibc(), "needs Linux");
    Backend backend = ServiceLoader.load(Backend.class).findFirst().orElseThrow();
    assertThat(backend.pool()).isEqualTo(Pool.HOST);
    driver = backend.open().getFirst();
  }

  @AfterEach
  void clearSetting() {
    System.clearProperty("sluice.portable");
  }

  @ParameterizedTest
  @ValueSource(longs = {1, 4097, 5 * Sizes.MIB + 3})
  void aChunkIsAlignedAndCrossesThreads(long bytes) {
    Chunk chunk = driver.allocate(bytes);
    assertThat(chunk.segment().byteSize()).isEqualTo(bytes);
    assertThat(chunk.address()).isEqualTo(chunk.segment().address());
    assertThat(chunk.address() % driver.info().alignment()).isZero();
    CompletableFuture.runAsync(() -> chunk.segment().fill((byte) 7)).join();
    assertThat(chunk.segment().get(JAVA_BYTE, bytes - 1)).isEqualTo((byte) 7);
    CompletableFuture.runAsync(chunk::release).join();
  }

  @Test
  void anImpossibleSizeIsAnException() {
    assertThatExceptionOfType(OutOfPoolMemoryException.class)
        .isThrownBy(() -> driver.allocate(1L << 60))
        .withMessageContaining("1 EiB of RAM");
    assertThat(driver.reserve(1L << 60)).isNull();
  }

  /** What the C library kept would count as others' memory, and the pool would be refused. */
  @Test
  @EnabledOnOs(OS.LINUX)
  void aReleasedChunkGoesBackToTheSystem() {
    driver.allocate(24 * Sizes.MIB).release(); // From now on glibc keeps smaller blocks.
    List<Chunk> chunks = Stream.generate(() -> driver.allocate(8 * Sizes.MIB)).limit(12).toList();
    chunks.forEach(chunk -> chunk.segment().fill((byte) 1));
    LinuxCapacity system = LinuxCapacity.read(Path.of("/"));
    long before = system.processBytes();
    IntStream.range(0, 6).forEach(i -> chunks.get(2 * i).release());
    long returned = before - system.processBytes();
    IntStream.range(0, 6).forEach(i -> chunks.get(2 * i + 1).release());
    assertThat(returned).isGreaterThan(24 * Sizes.MIB);
  }

  @Test
  void onlyLinuxReservesAddresses() {
    SparseChunk range = driver.reserve(Sizes.GIB);
    assertThat(range == null).isEqualTo(portable);
    if (range != null) {
      range.release();
    }
  }

  @Test
  void freeBytesAreKnownEvenToAnInterruptedThread() {
    Thread.currentThread().interrupt();
    long free = driver.freeBytes();
    assertThat(Thread.interrupted()).isTrue();
    assertThat(free).isBetween(1L, driver.info().totalBytes());
  }
}
