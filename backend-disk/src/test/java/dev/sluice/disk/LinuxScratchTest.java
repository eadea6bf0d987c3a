package dev.sluice.disk;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeFalse;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.Libc;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIf;
import org.junit.jupiter.api.io.TempDir;

@EnabledIf(value = "dev.sluice.internal.Platform#usesLibc", disabledReason = "needs Linux")
class LinuxScratchTest {
  @TempDir Path folder;
  private int descriptor;

  @Test
  void aDecommitPunchesAHoleAndSparesItsNeighbours() {
    LinuxScratch range = LinuxScratch.reserve(new ScratchFolder(folder.toString()), 1024 * GIB);
    try {
      assertThat(range.address() % (2 * MIB)).isZero();
      assertThat(range.segment().scope()).isEqualTo(Arena.global().scope());
      long start = 5 * GIB;
      range.commit(start, 6 * MIB);
      range.segment().asSlice(start, 6 * MIB).fill((byte) -1);
      assumeTrue(range.decommit(start + 2 * MIB, 2 * MIB), "this file system has no holes");
      range.commit(start + 2 * MIB, 2 * MIB);
      assertThat(range.segment().get(JAVA_LONG, start + 2 * MIB - 8)).isEqualTo(-1);
      assertThat(range.segment().get(JAVA_LONG, start + 2 * MIB)).isZero();
      assertThat(range.segment().get(JAVA_LONG, start + 4 * MIB - 8)).isZero();
      assertThat(range.segment().get(JAVA_LONG, start + 4 * MIB)).isEqualTo(-1);
    } finally {
      range.release();
    }
  }

  @Test
  void withoutFallocateAClaimWritesItsRangeAndSparesItsNeighbours() throws IOException {
    LinuxScratch range = LinuxScratch.reserve(new ScratchFolder(folder.toString()), GIB);
    try {
      range.claim(0, 2 * MIB, LinuxScratchTest::lackFallocate);
      range.claim(4 * MIB, 2 * MIB + 5, LinuxScratchTest::lackFallocate);
      range.segment().asSlice(0, 2 * MIB).fill((byte) -1);
      range.segment().asSlice(4 * MIB, 2 * MIB + 5).fill((byte) -1);
      range.claim(
          2 * MIB,
          2 * MIB,
          (fd, offset, bytes) -> {
            descriptor = fd;
            lackFallocate(fd, offset, bytes);
          });
      assertThat(Libc.length(descriptor)).isEqualTo(6 * MIB + 5);
      assertThat(Libc.nextHole(descriptor, 0)).isEqualTo(6 * MIB + 5);
      assertThat(range.segment().get(JAVA_LONG, 2 * MIB - 8)).isEqualTo(-1);
      assertThat(range.segment().get(JAVA_LONG, 2 * MIB)).isZero();
      assertThat(range.segment().get(JAVA_LONG, 4 * MIB)).isEqualTo(-1);
    } finally {
      range.release();
    }
  }

  /** Fails as musl does on NFSv3, by asking a file system that has no such call. */
  static void lackFallocate(int fd, long offset, long bytes) throws ErrnoException {
    int other = Libc.open(Path.of("/proc/self/comm"), Libc.O_RDWR);
    try {
      Libc.punchHole(other, offset, bytes);
    } catch (ErrnoException e) {
      assertThat(e.errno()).isEqualTo(ErrnoException.Errno.EOPNOTSUPP);
      throw e;
    } finally {
      Libc.close(other);
    }
  }

  @Test
  void withoutTmpfileSupportAFileIsStillNamelessAndPrivate() throws IOException {
    int fd = LinuxScratch.createAndUnlink(folder.resolve("scratch"));
    try {
      assertThat(folder).isEmptyDirectory();
      assertThat(Files.getPosixFilePermissions(Path.of("/proc/self/fd/" + fd)))
          .isEqualTo(PosixFilePermissions.fromString("rw-------"));
    } finally {
      Libc.close(fd);
    }
  }

  @Test
  void theDefaultFolderAvoidsRam() throws IOException {
    String ram = "/dev/shm";
    String disk = folder.toString();
    assumeTrue(Files.getFileStore(Path.of(ram)).type().equals("tmpfs"), "needs a tmpfs");
    assumeFalse(Files.getFileStore(folder).type().equals("tmpfs"), "needs a disk");
    assertThat(ScratchFolder.preferDisk(ram, disk)).isEqualTo(disk);
    assertThat(ScratchFolder.preferDisk(disk, disk + "/.")).isEqualTo(disk);
    assertThat(ScratchFolder.preferDisk(ram, disk + "/missing")).isEqualTo(ram);
  }
}
