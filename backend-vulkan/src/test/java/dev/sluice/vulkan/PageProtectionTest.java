package dev.sluice.vulkan;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.internal.Libc;
import dev.sluice.internal.Platform;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@Tag("any-mode")
class PageProtectionTest {
  private MemorySegment memory;

  @BeforeAll
  static void requireLinux() {
    assumeTrue(Platform.usesLibc(), "needs Linux");
  }

  /** Page 0 is a file's, 3 is read-only, 5 is inaccessible, and the others are anonymous. */
  @BeforeEach
  void map(@TempDir Path folder) throws IOException {
    memory = Libc.mapMemory(7 * Libc.PAGE_BYTES);
    Path file = Files.write(folder.resolve("two\rlines"), new byte[(int) Libc.PAGE_BYTES]);
    int descriptor = Libc.open(file, Libc.O_RDWR);
    Libc.mapFileOver(page(0), descriptor);
    Libc.close(descriptor);
    Libc.mprotect(page(3), Libc.PROT_READ);
    Libc.mprotect(page(5), Libc.PROT_NONE);
  }

  @AfterEach
  void unmap() throws IOException {
    Thread.interrupted();
    Libc.munmap(memory);
  }

  @ParameterizedTest
  @CsvSource({
    "0, 3, true",
    "4, 1, true",
    "6, 1, true",
    "0, 4, false",
    "2, 3, false",
    "3, 2, false",
    "4, 3, false"
  })
  void bothWaysKnowEveryPageEvenOnAnInterruptedThread(long first, long count, boolean isWritable)
      throws IOException {
    PageRange pages = new PageRange(page(first).address(), count * Libc.PAGE_BYTES);
    Thread.currentThread().interrupt();
    assertThat(PageProtection.isListedWritable(pages)).isEqualTo(isWritable);
    if (hasQuery()) {
      assertThat(PageProtection.isQueriedWritable(pages)).isEqualTo(isWritable);
    }
  }

  @Test
  void whatIsNotMappedIsNotWritable() throws IOException {
    PageRange nothing = new PageRange(0, Libc.PAGE_BYTES);
    assertThat(PageProtection.isListedWritable(nothing)).isFalse();
    assertThat(PageProtection.isQueriedWritable(nothing)).isFalse();
  }

  @Test
  void askingTouchesNoPage() throws IOException {
    PageProtection.requireWritable(new PageRange(page(1).address(), Libc.PAGE_BYTES));
    assertThat(Libc.isResident(page(1))).isFalse();
  }

  private MemorySegment page(long index) {
    return memory.asSlice(index * Libc.PAGE_BYTES, Libc.PAGE_BYTES);
  }

  private static boolean hasQuery() {
    String[] version = System.getProperty("os.version").split("\\D", -1);
    return 1000 * Integer.parseInt(version[0]) + Integer.parseInt(version[1]) >= 6011;
  }
}
