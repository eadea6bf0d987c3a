package dev.sluice.tests;

import static dev.sluice.MapOption.PRIVATE;
import static dev.sluice.MapOption.STABLE;
import static dev.sluice.MapOption.WRITABLE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.MapOption;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.testkit.FakeGpu;
import dev.sluice.testsupport.ChildJvm;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/**
 * The disk pool and mapped files on a small volume, which only the child JVM sees and which ends
 * with it.
 */
@EnabledOnOs(OS.LINUX)
class FullDiskTest {
  private static final int KIB = 1 << 10;
  private static final int MIB = 1 << 20;

  @TempDir Path folder;

  @Test
  @Tag("portable")
  void onTmpfs() throws Exception {
    fill("-rm", "mount -t tmpfs -o size=64m none volume");
  }

  /** Its page cache works in pieces that are larger than a page, and may reach into a hole. */
  @Test
  @Tag("portable")
  void onExt4() throws Exception {
    fill("-m", "mkfs.ext4 -qF -m0 -O ^has_journal image 64M && mount -o loop image volume");
  }

  private void fill(String namespaces, String mount) throws Exception {
    Files.createDirectory(folder.resolve("volume"));
    Process trial =
        new ProcessBuilder("sh", "-c", "unshare $0 sh -c \"$1\"", namespaces, mount)
            .directory(folder.toFile())
            .redirectErrorStream(true)
            .start();
    String complaint = trial.inputReader().readAllAsString();
    assumeTrue(trial.waitFor() == 0, "this user cannot mount a volume of its own: " + complaint);
    Files.deleteIfExists(folder.resolve("image"));

    new ChildJvm(folder)
        .option("-Dsluice.disk.dir=volume")
        .option("-Dsluice.portable=" + (Mode.current() == Mode.PORTABLE))
        .variable("LC_ALL", "C")
        .launchedBy("unshare", namespaces, "sh", "-c", mount + " && exec \"$@\"", "sh")
        .run(Fill.class);
  }

  static final class Fill {
    public static void main(String[] arguments) throws IOException {
      Device disk = Pool.DISK.device(0);
      Buffer early = disk.allocate(MIB);
      early.fill((byte) 1);
      List<Lease> untouched = allocateBetweenHoles(disk);
      long live = disk.stats().liveBytes();

      assertThatThrownBy(() -> disk.allocate(128 * MIB))
          .isInstanceOf(OutOfPoolMemoryException.class);
      disk.trim();
      Path neighbour = Path.of("volume", "neighbour");
      takeAllRoom(neighbour);
      assertThatThrownBy(() -> disk.allocate(12 * MIB))
          .isInstanceOf(OutOfPoolMemoryException.class)
          .hasMessageContainingAll("volume has no room", "sluice.disk.dir");
      assertThat(disk.stats().liveBytes()).isEqualTo(live);
      takeAllRoom(neighbour); // Whatever the pool gave back as it tried.

      untouched.forEach(lease -> lease.segment().fill((byte) 2));
      untouched.forEach(lease -> assertHolds(lease.segment(), 2));
      assertHolds(early, 1);

      Files.delete(neighbour);
      try (Buffer late = disk.allocateZeroed(12 * MIB)) {
        assertHolds(late, 0);
      }
      early.close();
      untouched.forEach(Lease::close);
      disk.trim();

      try (Scope scope = Scope.open("holes");
          FakeGpu gpu = FakeGpu.open(64 * MIB);
          Buffer onGpu = gpu.device().allocate(8 * MIB)) {
        accessHoles(neighbour, onGpu, scope);
      }
    }

    private static void accessHoles(Path neighbour, Buffer onGpu, Scope scope) throws IOException {
      Path file = Path.of("volume", "sparse");
      try (RandomAccessFile sparse = new RandomAccessFile(file.toFile(), "rw")) {
        sparse.setLength(1024 * MIB); // Far more than the volume holds.
      }
      Buffer stable = scope.take(Buffer.map(file, WRITABLE, STABLE));
      Buffer written = scope.take(stable.slice(900 * MIB + 1, 5000));
      long room = file.toFile().getUsableSpace();
      written.fill((byte) 3);
      assertThat(room - file.toFile().getUsableSpace()).as("claimed").isBetween(1L, 2L * MIB);
      takeAllRoom(neighbour);
      written.fill((byte) 4);

      boolean readsTakeRoom = Files.getFileStore(file).type().equals("tmpfs");
      Buffer memory = scope.take(Pool.HOST.allocate(onGpu.size()));
      MapOption[][] mappings = {
        {WRITABLE, STABLE}, {PRIVATE, STABLE}, {STABLE}, {WRITABLE}, {PRIVATE}
      };
      for (MapOption[] options : mappings) {
        List<MapOption> chosen = List.of(options);
        try (Buffer holes = Buffer.map(file, 100 * MIB + 3, memory.size(), options)) {
          if (!holes.isReadOnly()) {
            boolean fails = readsTakeRoom || chosen.contains(WRITABLE);
            assertFailsIf(fails, file, () -> holes.fill((byte) 5));
            assertFailsIf(fails, file, () -> holes.writeArray(0, new byte[4 * MIB]));
            assertFailsIf(fails, file, () -> memory.copyTo(holes));
            assertFailsIf(fails, file, () -> onGpu.copyToAsync(holes).await());
          }
          boolean fails = readsTakeRoom && (chosen.contains(STABLE) || chosen.contains(PRIVATE));
          assertFailsIf(fails, file, () -> holes.readArray(0, new byte[4 * MIB]));
          assertFailsIf(fails, file, () -> holes.copyTo(memory));
          assertFailsIf(fails, file, () -> holes.copyTo(onGpu));
          assertFailsIf(
              readsTakeRoom && Mode.current() == Mode.PORTABLE, file, holes::preloadPages);
        }
      }
      try (Buffer source = Buffer.map(neighbour, 0, 4 * MIB);
          Buffer holes = Buffer.map(file, 200 * MIB, 4 * MIB, WRITABLE)) {
        assertThatThrownBy(() -> source.copyTo(holes))
            .isInstanceOf(UncheckedIOException.class)
            .hasMessageContaining("volume or quota is full");
      }

      Files.delete(neighbour);
      assertHolds(written, 4);
      Buffer refused = scope.take(stable.slice(100 * MIB, 8 * MIB));
      refused.fill((byte) 6);
      assertHolds(refused, 6);
    }

    private static void assertFailsIf(boolean fails, Path file, Runnable access) {
      if (fails) {
        assertThatThrownBy(access::run)
            .isInstanceOf(UncheckedIOException.class)
            .hasMessageContaining(file.toString())
            .hasMessageFindingMatch("volume or quota is full|No space left");
      } else {
        access.run();
      }
    }

    /** Returns leases, which keep compaction from closing the holes. */
    private static List<Lease> allocateBetweenHoles(Device disk) {
      List<Lease> kept = new ArrayList<>();
      List<Buffer> holes = new ArrayList<>();
      for (int i = 0; i < 12; i++) {
        holes.add(disk.allocate(i == 11 ? 5 * MIB : 128 * KIB));
        try (Buffer buffer = disk.allocate(2 * MIB)) {
          kept.add(buffer.lease());
        }
      }
      holes.forEach(Buffer::close);
      return kept;
    }

    private static void takeAllRoom(Path file) throws IOException {
      try (OutputStream out = new FileOutputStream(file.toFile(), true)) {
        for (byte[] bytes : List.of(new byte[MIB], new byte[KIB])) {
          assertThatThrownBy(
                  () -> {
                    for (int i = 0; i < 4096; i++) {
                      out.write(bytes);
                    }
                  })
              .isInstanceOf(IOException.class);
        }
      }
    }

    private static void assertHolds(Buffer buffer, int value) {
      try (Lease lease = buffer.lease()) {
        assertHolds(lease.segment(), value);
      }
    }

    private static void assertHolds(MemorySegment bytes, int value) {
      MemorySegment expected = Arena.ofAuto().allocate(bytes.byteSize()).fill((byte) value);
      assertThat(bytes.mismatch(expected)).as("the first wrong byte").isEqualTo(-1);
    }
  }
}
