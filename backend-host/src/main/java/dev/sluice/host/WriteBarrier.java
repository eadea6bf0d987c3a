package dev.sluice.host;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.sluice.host.CallChain.Call;
import dev.sluice.internal.ErrnoException;
import dev.sluice.internal.ErrnoException.Errno;
import dev.sluice.internal.Libc;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * Replaces pages with a copy while other threads write to them. With {@code userfaultfd}'s write
 * protection, a thread that writes waits in the kernel, and then repeats its store on the copy.
 *
 * <p>A Java thread that waits so holds up every safepoint. If the thread that will release it
 * stopped for one, the JVM would hang. So protection begins and ends within one {@link CallChain}.
 */
final class WriteBarrier implements AutoCloseable {
  // From linux/userfaultfd.h.
  private static final int UFFD_USER_MODE_ONLY = 1;
  private static final long UFFD_API = 0xAA;
  private static final long UFFD_FEATURE_PAGEFAULT_FLAG_WP = 1;
  private static final long UFFDIO_API = 0xC018AA3FL;
  private static final long UFFDIO_REGISTER = 0xC020AA00L;
  private static final long UFFDIO_WAKE = 0x8010AA02L;
  private static final long UFFDIO_WRITEPROTECT = 0xC018AA06L;
  private static final long UFFDIO_REGISTER_MODE_WP = 2;
  private static final long UFFDIO_WRITEPROTECT_MODE_WP = 1;

  private final int fd;

  private WriteBarrier(int fd) {
    this.fd = fd;
  }

  static WriteBarrier open() throws IOException {
    if (!CallChain.isAvailable()) {
      throw new IOException("this C library has no makecontext");
    }
    WriteBarrier barrier = new WriteBarrier(openDescriptor());
    try (Arena arena = Arena.ofConfined()) {
      Libc.ioctl(barrier.fd, UFFDIO_API, words(arena, UFFD_API, UFFD_FEATURE_PAGEFAULT_FLAG_WP, 0));
      return barrier;
    } catch (ErrnoException e) {
      barrier.close();
      throw new IOException("this kernel's userfaultfd has no write protection", e);
    }
  }

  private static int openDescriptor() throws IOException {
    try {
      return Libc.userfaultfd(0);
    } catch (ErrnoException unprivileged) {
      try {
        // A system call that writes to protected pages now fails with EFAULT, and does not wait.
        return Libc.userfaultfd(UFFD_USER_MODE_ONLY);
      } catch (ErrnoException e) {
        throw new IOException("userfaultfd is not allowed: " + e.getMessage(), e);
      }
    }
  }

  /** Copies anonymous pages to a shared mapping, and maps that again in their place. */
  void replace(MemorySegment pages, MemorySegment shared) throws IOException {
    long start = pages.address();
    long bytes = pages.byteSize();
    Libc.populate(pages, false); // Protection passes over a page that was never touched.
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment protect = words(arena, start, bytes, UFFDIO_WRITEPROTECT_MODE_WP);
      MemorySegment unprotect = words(arena, start, bytes, 0);
      Libc.ioctl(fd, UFFDIO_REGISTER, words(arena, start, bytes, UFFDIO_REGISTER_MODE_WP, 0));
      // The chain cannot stop at a failure, so what could make protection fail must show here.
      Libc.ioctl(fd, UFFDIO_WRITEPROTECT, unprotect);
      boolean hasRun =
          CallChain.run(
              List.of(
                  Call.of("ioctl", fd, UFFDIO_WRITEPROTECT, protect.address()),
                  Call.of("memcpy", shared.address(), start, bytes),
                  Call.of("mremap", shared.address(), 0, bytes, Libc.MREMAP_MAYMOVE_FIXED, start),
                  Call.of("ioctl", fd, UFFDIO_WRITEPROTECT, unprotect.address()),
                  Call.of("ioctl", fd, UFFDIO_WAKE, unprotect.address())));
      if (!hasRun || isRegistered(unprotect)) {
        throw new IOException("the kernel would not map the file over the pages");
      }
    }
  }

  /** The registration goes with the old mapping. */
  private boolean isRegistered(MemorySegment unprotect) throws ErrnoException {
    try {
      Libc.ioctl(fd, UFFDIO_WRITEPROTECT, unprotect);
      return true;
    } catch (ErrnoException e) {
      if (e.errno() != Errno.ENOENT) {
        throw e;
      }
      return false;
    }
  }

  private static MemorySegment words(Arena arena, long... values) {
    return arena.allocateFrom(JAVA_LONG, values);
  }

  @Override
  public void close() {
    Libc.close(fd);
  }
}
