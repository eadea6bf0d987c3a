package dev.sluice.vulkan;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.MapOption;
import dev.sluice.Pool;
import dev.sluice.Route;
import dev.sluice.Staging;
import dev.sluice.Transfer;
import dev.sluice.internal.Libc;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Random;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The {@link Spy} fails any test that imports such pages. */
@Tag("discrete-mode")
@ExtendWith(Lavapipe.class)
class ReadOnlyPagesTest {
  private static final int PAGE = (int) Libc.PAGE_BYTES;

  private final byte[] data = new byte[128 * PAGE];

  ReadOnlyPagesTest() {
    new Random(1).nextBytes(data);
  }

  @Test
  void aStableMappingIsImportedOnlyIfItIsWritable(@TempDir Path folder) throws IOException {
    Path file = Files.write(folder.resolve("weights"), data);
    try (Buffer readOnly = Buffer.map(file, MapOption.STABLE);
        Buffer writable = Buffer.map(file, MapOption.STABLE, MapOption.PRIVATE)) {
      assertThat(upload(readOnly).kind()).isEqualTo(Route.Kind.STAGED);
      assertThat(upload(writable).kind()).isEqualTo(Route.Kind.DIRECT);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 64, 127})
  void aWrappedSegmentIsStagedWhileOneOfItsPagesIsReadOnly(long index) throws IOException {
    MemorySegment memory = Libc.mapMemory(data.length).copyFrom(MemorySegment.ofArray(data));
    Libc.mprotect(memory.asSlice(index * PAGE, PAGE), Libc.PROT_READ);
    try (Buffer wrapped = Buffer.wrap(memory, () -> {})) {
      Route route = upload(wrapped);
      assertThat(route.kind()).isEqualTo(Route.Kind.STAGED);
      assertThat(route.via()).contains("not writable");
    }
    Libc.mprotect(memory, Libc.PROT_READ_WRITE);
    try (Buffer wrapped = Buffer.wrap(memory, () -> {})) {
      assertThat(upload(wrapped).kind()).isEqualTo(Route.Kind.DIRECT);
    }
    Libc.munmap(memory);
  }

  @Test
  void aSmallCopyIsImportedOnlyIfStagingIsForbidden() {
    try (Buffer source = Pool.HOST.device(0).allocateZeroed(PAGE);
        Buffer target = Pool.VULKAN.allocate(PAGE)) {
      assertThat(source.routeTo(target).via()).contains("staging", "importing less than 256 KiB");
      Transfer transfer = source.copyToAsync(target, Staging.FORBID);
      transfer.await();
      assertThat(transfer.route().via()).contains("imported");
    }
  }

  /** Checks that the bytes arrive, and returns how they did. */
  private Route upload(Buffer source) {
    try (Buffer target = Pool.VULKAN.device(0).allocateZeroed(data.length)) {
      Transfer transfer = source.copyToAsync(target);
      transfer.await();
      byte[] arrived = new byte[data.length];
      target.readArray(0, arrived);
      assertThat(arrived).isEqualTo(data);
      return transfer.route();
    }
  }
}
