package dev.sluice.tests;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.KIB;
import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.testsupport.ChildJvm;
import java.io.IOException;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIf;
import org.junit.jupiter.api.io.TempDir;

/** A JVM aborts when it has no mappings or no addresses left, so the pools must leave it some. */
@EnabledIf(value = "dev.sluice.internal.Platform#usesLibc", disabledReason = "needs Linux")
class AddressSpaceTest {
  private static final long ADDRESS_BYTES = 2 * GIB;

  @TempDir Path folder;

  @Test
  void growingBuffersAndMappedFilesAreRefusedLongBeforeTheMappingsRunOut() throws Exception {
    assumeTrue(maxMappings() < 100_000, "vm.max_map_count is too high to reach quickly");
    new ChildJvm(folder).run(ManyMappings.class);
  }

  @Test
  void underAnAddressLimitThePoolsTakeLittleAheadAndGiveWhatFits() throws Exception {
    assumeTrue(Pool.HOST.device(0).freeBytes() > ADDRESS_BYTES, "too little free memory");
    assumeTrue(folder.toFile().getUsableSpace() > ADDRESS_BYTES, "too little room on the disk");
    new ChildJvm(folder)
        .option("-Xmx64m")
        .option("-XX:+UseSerialGC")
        .option("-XX:CompressedClassSpaceSize=64m")
        .option("-Dsluice.disk.dir=" + folder)
        .variable("MALLOC_ARENA_MAX", "1")
        .launchedBy("bash", "-c", "ulimit -v $0 && exec \"$@\"", "" + ADDRESS_BYTES / KIB)
        .run(FewAddresses.class);
  }

  private static int maxMappings() throws IOException {
    return Integer.parseInt(Files.readAllLines(Path.of("/proc/sys/vm/max_map_count")).getFirst());
  }

  static final class ManyMappings {
    private ManyMappings() {}

    static void main() throws IOException {
      Device host = Pool.HOST.device(0);
      Path file = Files.write(Path.of("file"), new byte[1]);
      int max = maxMappings();
      assertThat(host.canReserve()).isTrue();
      // None of these may keep its place in the count.
      Buffer.map(file).close();
      assertThatThrownBy(() -> Buffer.map(file, 0, 2))
          .isInstanceOf(IndexOutOfBoundsException.class);
      assertThatThrownBy(() -> host.reserve(1L << 59)).isInstanceOf(OutOfPoolMemoryException.class);

      List<Buffer> buffers = new ArrayList<>();
      assertThatThrownBy(
              () -> {
                while (buffers.size() < max * 3 / 4) {
                  buffers.add(host.reserve(MIB));
                }
              })
          .isInstanceOf(OutOfPoolMemoryException.class)
          .hasMessageContaining("vm.max_map_count");
      assertThat(buffers.size()).isEqualTo(max / 2);
      assertThatThrownBy(() -> Buffer.map(file))
          .isInstanceOf(FileSystemException.class)
          .hasMessageContainingAll("file", "vm.max_map_count");
      host.allocateZeroed(MIB).close();
      Pool.DISK.device(0).allocateZeroed(MIB).close();

      for (int i = 0; i < buffers.size(); i += 2) {
        buffers.get(i).close();
      }
      try (Buffer mapped = Buffer.map(file);
          Buffer growing = host.reserve(1)) {
        growing.commit(0, 1);
        mapped.copyTo(growing);
      }
      buffers.forEach(Buffer::close);
    }
  }

  static final class FewAddresses {
    private FewAddresses() {}

    static void main() throws IOException {
      for (Pool pool : List.of(Pool.HOST, Pool.DISK)) {
        Device device = pool.device(0);
        long before = addressesLeft();
        try (Buffer _ = device.allocate(1000)) {
          assertThat(before - addressesLeft()).as("taken by " + pool).isLessThan(before / 7);
          device.allocate(addressesLeft() - 160 * MIB).close();
        }
        try (Scope all = Scope.open("all")) {
          assertThatThrownBy(
                  () -> {
                    while (all.liveBytes() < ADDRESS_BYTES) {
                      all.allocate(device, 3 * MIB);
                    }
                  })
              .isInstanceOf(OutOfPoolMemoryException.class)
              .hasMessageContaining("ulimit -v");
          assertThat(all.liveBytes()).isGreaterThan(before * 3 / 4);
          assertThat(addressesLeft()).as("left for the JVM").isGreaterThan(100 * MIB);
        }
        device.allocate(before * 3 / 4).close();
        device.trim();
      }
    }

    private static long addressesLeft() throws IOException {
      return ADDRESS_BYTES - ProcessMemoryTest.status("VmSize:");
    }
  }
}
