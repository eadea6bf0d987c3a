package dev.sluice.disk;

import static dev.sluice.internal.Sizes.GIB;
import static dev.sluice.internal.Sizes.MIB;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.channels.FileChannel.MapMode.PRIVATE;
import static java.nio.channels.FileChannel.MapMode.READ_ONLY;
import static java.nio.channels.FileChannel.MapMode.READ_WRITE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.junit.jupiter.api.Assumptions.assumeFalse;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.internal.Libc;
import dev.sluice.spi.FileChunk;
import dev.sluice.spi.FileDriver;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.channels.FileChannel.MapMode;
import java.nio.file.FileSystem;
import java.nio.file.FileSystemException;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class MappedFileTest extends BothPaths {
  private static final int SIZE = 700_001;

  private final byte[] content = randomBytes(1, SIZE);
  private final List<FileChunk> mapped = new ArrayList<>();
  private Path file;

  enum Memory {
    BYTE_ARRAY,
    LONG_ARRAY,
    CONFINED;

    MemorySegment allocate(Arena arena, int bytes) {
      return switch (this) {
        case BYTE_ARRAY -> MemorySegment.ofArray(new byte[bytes]);
        case LONG_ARRAY -> MemorySegment.ofArray(new long[bytes / 8 + 2]).asSlice(3, bytes);
        case CONFINED -> arena.allocate(bytes);
      };
    }
  }

  @BeforeEach
  void createFile() throws IOException {
    file = Files.write(folder.resolve("weights.bin"), content);
  }

  @AfterEach
  void release() {
    mapped.forEach(FileChunk::release);
    mapped.clear();
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void mapsTheWholeFile(boolean writable) throws IOException {
    FileChunk chunk = map(file, writable);
    assertThat(chunk.path()).isEqualTo(file);
    assertThat(chunk.address() % driver.info().alignment()).isZero();
    assertThat(chunk.segment().isReadOnly()).isEqualTo(!writable);
    chunk.force(1, 5000);
    assertThat(chunk.segment().toArray(JAVA_BYTE)).isEqualTo(content);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void mapsAnEmptyFileAndLeavesItEmpty(boolean writable) throws IOException {
    FileChunk chunk = map(Files.createFile(folder.resolve("empty")), writable);
    assertThat(chunk.segment().byteSize()).isZero();
    assertThat(chunk.segment().isReadOnly()).isEqualTo(!writable);
    assertThat(chunk.path()).isEmptyFile();
  }

  @Test
  void readsAndWritesEveryKindOfSegment() throws IOException {
    FileChunk chunk = map(file, true);
    for (Memory kind : Memory.values()) {
      for (int bytes : new int[] {1, 65_536, 600_003}) {
        try (Arena arena = Arena.ofConfined()) {
          int offset = SIZE - bytes - 7;
          MemorySegment memory = kind.allocate(arena, bytes);
          chunk.read(offset, memory);
          assertThat(memory.toArray(JAVA_BYTE))
              .isEqualTo(Arrays.copyOfRange(content, offset, SIZE - 7));

          byte[] fresh = randomBytes(bytes + kind.name().hashCode(), bytes);
          chunk.write(offset, memory.copyFrom(MemorySegment.ofArray(fresh)).asReadOnly());
          System.arraycopy(fresh, 0, content, offset, bytes);
          assertThat(chunk.segment().toArray(JAVA_BYTE)).isEqualTo(content);
        }
      }
    }
    assertThat(file).hasBinaryContent(content);
  }

  @Test
  void storesIntoTheMappingReachTheFile() throws IOException {
    FileChunk chunk = map(file, true);
    chunk.segment().set(JAVA_BYTE, SIZE - 1, ++content[SIZE - 1]);
    chunk.force(SIZE - 1, 1);
    assertThat(file).hasBinaryContent(content);
  }

  @Test
  void mapsAnyRangeInAnyMode() throws IOException {
    int[][] ranges = {
      {0, 1}, {1, 4095}, {4095, 2}, {70_001, 600_000}, {SIZE - 1, 1}, {SIZE, 0}, {8192, 0}
    };
    for (MapMode mode : List.of(READ_ONLY, READ_WRITE, PRIVATE)) {
      for (int[] range : ranges) {
        FileChunk chunk = map(file, mode, range[0], range[1]);
        byte[] expected = Arrays.copyOfRange(content, range[0], range[0] + range[1]);
        assertThat(chunk.segment().isReadOnly()).isEqualTo(mode == READ_ONLY);
        assertHolds(chunk, expected);
        if (mode != READ_ONLY && range[1] > 0) {
          expected[range[1] - 1]++;
          chunk.write(range[1] - 1, MemorySegment.ofArray(expected).asSlice(range[1] - 1));
          chunk.segment().set(JAVA_BYTE, 0, ++expected[0]);
          chunk.force(0, range[1]);
          assertHolds(chunk, expected);
        }
        if (mode == READ_WRITE) {
          System.arraycopy(expected, 0, content, range[0], range[1]);
        }
      }
      release();
      assertThat(file).hasBinaryContent(content);
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void refusesARangePastTheEndAndLeavesTheFileAlone() throws IOException {
    long[][] ranges = {{0, SIZE + 1}, {SIZE + 1, 0}, {SIZE, 1}, {1, Long.MAX_VALUE}};
    for (MapMode mode : List.of(READ_ONLY, READ_WRITE, PRIVATE)) {
      for (long[] range : ranges) {
        assertThatExceptionOfType(IndexOutOfBoundsException.class)
            .isThrownBy(() -> map(file, mode, range[0], range[1]))
            .withMessageContainingAll(file.toString(), "has 700001");
      }
    }
    assertThat(file).hasBinaryContent(content);
    assertThat(heldFiles()).isEmpty();
  }

  @Test
  void aPrivateMappingMayBeLargerThanMemory() throws IOException {
    assumeFalse(portable, "the JDK asks the system to account for all of it");
    setLength(1024 * GIB);
    FileChunk chunk = map(file, PRIVATE, 3, FileDriver.TO_END);
    chunk.write(1000 * GIB, MemorySegment.ofArray(new byte[] {7}));
    assertThat(chunk.segment().get(JAVA_BYTE, 1000 * GIB)).isEqualTo((byte) 7);
  }

  @Test
  void prefaultingChangesNoByte() throws IOException {
    for (MapMode mode : List.of(READ_ONLY, READ_WRITE, PRIVATE)) {
      FileChunk chunk = map(file, mode, 5, SIZE - 5);
      chunk.prefault(0, SIZE - 5, false);
      chunk.prefault(0, SIZE - 5, mode != READ_ONLY);
      assertHolds(chunk, Arrays.copyOfRange(content, 5, SIZE));
    }
  }

  /** A hole stands in for what a copy-on-write file system makes of a page that it has written. */
  @Test
  void storageIsClaimedAgainOncePagesAreWrittenBack() throws IOException {
    assumeFalse(portable, "it would have to store into the page");
    assumeTrue(Libc.madvise(MemorySegment.NULL, Libc.MADV_POPULATE_WRITE), "needs Linux 5.14");
    FileChunk chunk = map(file, true);
    int fd = Libc.open(file, Libc.O_RDWR);
    try {
      chunk.prefault(0, SIZE, true);
      for (Runnable writeBack :
          List.<Runnable>of(() -> chunk.force(0, SIZE), () -> chunk.dropPages(0, SIZE))) {
        Libc.punchHole(fd, 0, MIB);
        assertThat(Libc.nextHole(fd, 0)).isZero();
        writeBack.run();
        chunk.prefault(0, SIZE, true);
        assertThat(Libc.nextHole(fd, 0)).isEqualTo(SIZE);
      }
    } finally {
      Libc.close(fd);
    }
  }

  @Test
  void droppingPagesLosesNoWrite() throws IOException {
    for (MapMode mode : List.of(PRIVATE, READ_WRITE)) {
      FileChunk chunk = map(file, mode, 5, SIZE - 5);
      byte[] fresh = randomBytes(2, SIZE - 5);
      chunk.segment().copyFrom(MemorySegment.ofArray(fresh));
      chunk.dropPages(0, SIZE - 5);
      assertHolds(chunk, fresh);
      chunk.preloadPages(1, SIZE - 6);
      assertHolds(chunk, fresh);
      assertThat(Arrays.equals(Files.readAllBytes(file), content)).isEqualTo(mode == PRIVATE);
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void adviceMovesPagesOutOfMemoryAndBack() throws IOException {
    assumeFalse(portable, "the JDK cannot empty the page cache");
    assumeFalse(Files.getFileStore(folder).type().equals("tmpfs"), "its pages have no other home");
    Files.write(file, new byte[40 << 20]);
    try (FileChannel channel = FileChannel.open(file, StandardOpenOption.WRITE)) {
      channel.force(true);
    }
    for (MapMode mode : List.of(READ_ONLY, PRIVATE)) {
      FileChunk chunk = map(file, mode, MIB, FileDriver.TO_END);
      chunk.preloadPages(0, 39 * MIB);
      chunk.dropPages(5 * MIB, 32 * MIB);
      assertThat(Libc.isResident(chunk.segment().asSlice(2 * MIB))).isTrue();
      assertThat(Libc.isResident(chunk.segment().asSlice(34 * MIB))).isFalse();
      chunk.preloadPages(5 * MIB + 1, 30 * MIB);
      assertThat(Libc.isResident(chunk.segment().asSlice(34 * MIB))).isTrue();
      release();
    }
  }

  @Test
  @EnabledOnOs({OS.LINUX, OS.MAC})
  void aShrunkenFileUnderAPrivateMappingIsAnException() throws IOException {
    FileChunk chunk = map(file, PRIVATE, 1000, SIZE - 1000);
    FileChunk other = map(Files.write(folder.resolve("other"), content), false);
    MemorySegment all = MemorySegment.ofArray(new byte[SIZE - 1000]);
    chunk.write(0, all);
    setLength(400_000);
    assertShrunk(() -> chunk.read(0, all));
    assertShrunk(() -> chunk.write(0, all));
    assertShrunk(() -> chunk.read(399_000, all.asSlice(0, 1)));
    assertShrunk(() -> chunk.preloadPages(0, SIZE - 1000));
    assertThatExceptionOfType(UncheckedIOException.class)
        .isThrownBy(() -> other.read(0, chunk.segment()));
    chunk.dropPages(0, SIZE - 1000);
    chunk.read(0, all.asSlice(0, 399_000));
  }

  @ParameterizedTest
  @ValueSource(ints = {8, SIZE})
  @EnabledOnOs(OS.LINUX)
  void aFileThatShrinksDuringAPrivateAccessIsAnExceptionToo(int bytes) throws Exception {
    FileChunk chunk = map(file, PRIVATE, 0, SIZE);
    MemorySegment memory = MemorySegment.ofArray(new byte[bytes]);
    CompletableFuture<Integer> refusals =
        CompletableFuture.supplyAsync(
            () -> {
              int count = 0;
              for (int i = 0; count < 2000; i++) {
                try {
                  if (i % 2 == 0) {
                    chunk.read(SIZE - bytes, memory);
                  } else {
                    chunk.write(SIZE - bytes, memory);
                  }
                } catch (UncheckedIOException e) {
                  count++;
                }
              }
              return count;
            });
    while (!refusals.isDone()) {
      setLength(0);
      setLength(SIZE);
    }
    assertThat(refusals.get()).isEqualTo(2000);
  }

  @Test
  void refusesASegmentThatItMayNotFill() throws IOException {
    FileChunk chunk = map(file, false);
    MemorySegment closed;
    try (Arena arena = Arena.ofConfined()) {
      closed = arena.allocate(8);
      assertThatIllegalArgumentException().isThrownBy(() -> chunk.read(0, closed.asReadOnly()));
    }
    assertThatIllegalStateException().isThrownBy(() -> chunk.read(0, closed));
  }

  @Test
  void reachesPastFourGibibytes() throws IOException {
    setLength(5 * GIB);
    FileChunk chunk = map(file, true);
    chunk.write(5 * GIB - SIZE, MemorySegment.ofArray(content));
    byte[] back = new byte[SIZE];
    chunk.read(5 * GIB - SIZE, MemorySegment.ofArray(back));
    assertThat(back).isEqualTo(content);
    assertThat(chunk.segment().asSlice(5 * GIB - SIZE).toArray(JAVA_BYTE)).isEqualTo(content);
  }

  @Test
  void interruptedThreadsMapReadAndWriteAtOnce() throws Exception {
    Thread.currentThread().interrupt();
    FileChunk chunk = map(file, true);
    assertThat(Thread.interrupted()).isTrue();

    int part = SIZE / 16;
    List<Callable<Boolean>> tasks = new ArrayList<>();
    for (int i = 0; i < 16; i++) {
      int offset = i * part;
      tasks.add(
          () -> {
            Thread.currentThread().interrupt();
            byte[] bytes = new byte[part];
            chunk.read(offset, MemorySegment.ofArray(bytes));
            bytes[0]++;
            content[offset]++;
            chunk.write(offset, MemorySegment.ofArray(bytes));
            chunk.force(offset, part);
            return Thread.interrupted();
          });
    }
    try (ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor()) {
      for (Future<Boolean> stillInterrupted : threads.invokeAll(tasks)) {
        assertThat(stillInterrupted.get()).isTrue();
      }
    }
    assertThat(file).hasBinaryContent(content);
  }

  @Test
  @EnabledOnOs({OS.LINUX, OS.MAC})
  void aShrunkenFileIsAnExceptionAndStaysShort() throws IOException {
    FileChunk chunk = map(file, true);
    setLength(400_000);
    try (Arena arena = Arena.ofConfined()) {
      for (Memory kind : Memory.values()) {
        MemorySegment all = kind.allocate(arena, SIZE);
        assertShrunk(() -> chunk.write(0, all));
        assertShrunk(() -> chunk.read(0, all));
        assertShrunk(() -> chunk.read(500_000, all.asSlice(0, 1)));
        chunk.read(0, all.asSlice(0, 400_000));
      }
    }
    assertShrunk(() -> chunk.force(0, SIZE));
    assertShrunk(() -> chunk.prefault(0, SIZE, true));
    assertThat(file).hasBinaryContent(Arrays.copyOf(content, 400_000));
  }

  @Test
  @EnabledOnOs({OS.LINUX, OS.MAC})
  void followsARelativeLinkAndOutlivesTheName() throws IOException {
    Path link = Files.createSymbolicLink(folder.resolve("link"), file.getFileName());
    FileChunk chunk = map(Path.of("").toAbsolutePath().relativize(link), false);
    Files.delete(file);
    byte[] back = new byte[SIZE];
    chunk.read(0, MemorySegment.ofArray(back));
    assertThat(back).isEqualTo(content);
    assertThatExceptionOfType(NoSuchFileException.class)
        .isThrownBy(() -> map(link, true))
        .withMessage(link.toString());
    assertThat(file).doesNotExist();
  }

  @ParameterizedTest
  @ValueSource(strings = {"C", "C.UTF-8"})
  @EnabledOnOs(OS.LINUX)
  void anyNameWorksInAnyLocale(String locale) throws Exception {
    String log =
        outputOf(start(List.of(), "export LC_ALL=" + locale, "odd names", "-verbose:class"));
    assertThat(log).contains("\npassed\n");
    assertThat(log.contains("dev.sluice.internal.Libc ")).as("Libc loaded").isEqualTo(!portable);
  }

  @Test
  void refusesADirectoryAndAForeignFileSystem() throws IOException {
    assertRefused(folder, "directory");
    try (FileSystem zip =
        FileSystems.newFileSystem(folder.resolve("a.zip"), Map.of("create", "true"))) {
      assertRefused(Files.write(zip.getPath("member"), new byte[1]), "default file system");
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void refusesAPipeWithoutWaitingForAWriter() throws Exception {
    Path pipe = folder.resolve("pipe");
    outputOf(new ProcessBuilder("mkfifo", pipe.toString()).start());
    assertRefused(pipe, "not a regular file");
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void aReleaseUnmapsAndCloses() throws IOException {
    map(file, true);
    map(Files.createFile(folder.resolve("empty")), false);
    assertThat(heldFiles()).isNotEmpty();
    release();
    assertThat(heldFiles()).isEmpty();
  }

  private FileChunk map(Path path, boolean writable) throws IOException {
    return map(path, writable ? READ_WRITE : READ_ONLY, 0, FileDriver.TO_END);
  }

  private FileChunk map(Path path, MapMode mode, long offset, long bytes) throws IOException {
    FileChunk chunk = driver.map(path, mode, offset, bytes);
    mapped.add(chunk);
    return chunk;
  }

  private static void assertHolds(FileChunk chunk, byte[] expected) {
    assertThat(chunk.segment().toArray(JAVA_BYTE)).isEqualTo(expected);
    for (Memory kind : Memory.values()) {
      try (Arena arena = Arena.ofConfined()) {
        MemorySegment memory = kind.allocate(arena, expected.length);
        chunk.read(0, memory);
        assertThat(memory.toArray(JAVA_BYTE)).isEqualTo(expected);
      }
    }
  }

  private void setLength(long bytes) throws IOException {
    try (RandomAccessFile open = new RandomAccessFile(file.toFile(), "rw")) {
      open.setLength(bytes);
    }
  }

  private void assertShrunk(ThrowingCallable access) {
    assertThatExceptionOfType(UncheckedIOException.class)
        .isThrownBy(access)
        .withMessageContainingAll(file.toString(), "from 700001 to 400000 bytes");
  }

  private void assertRefused(Path path, String reason) {
    assertThatExceptionOfType(FileSystemException.class)
        .isThrownBy(() -> map(path, false))
        .withMessageContainingAll(path.toString(), reason);
  }

  private static byte[] randomBytes(long seed, int count) {
    byte[] bytes = new byte[count];
    new Random(seed).nextBytes(bytes);
    return bytes;
  }
}
