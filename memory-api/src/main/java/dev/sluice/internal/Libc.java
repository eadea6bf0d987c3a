package dev.sluice.internal;

import static java.lang.foreign.MemoryLayout.PathElement.groupElement;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.sluice.internal.ErrnoException.Errno;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.nio.channels.FileChannel.MapMode;
import java.nio.file.Path;
import java.util.HexFormat;

/**
 * Linux's memory and file calls, for use where {@link Platform#usesLibc} holds. A call that a
 * signal interrupts is repeated, and Java's interrupts are ignored.
 *
 * <p>Linking a signature costs milliseconds at start-up, so nearly all functions share one. Both
 * supported ABIs pass the first six integer or pointer arguments in registers, variadic or not, and
 * a function ignores those that it does not take.
 */
public final class Libc {
  public static final int PROT_NONE = 0;
  public static final int PROT_READ = 1;
  public static final int PROT_READ_WRITE = 3;

  public static final int MADV_WILLNEED = 3;
  public static final int MADV_DONTNEED = 4;
  public static final int MADV_HUGEPAGE = 14;
  public static final int MADV_NOHUGEPAGE = 15;
  public static final int MADV_PAGEOUT = 21;
  public static final int MADV_POPULATE_READ = 22;
  public static final int MADV_POPULATE_WRITE = 23;

  public static final int MREMAP_MAYMOVE_FIXED = 3;
  private static final int MREMAP_DONTUNMAP = 4;

  public static final long TMPFS_MAGIC = 0x01021994;
  public static final long OVERLAYFS_SUPER_MAGIC = 0x794c7630;

  public static final int O_RDONLY = 0;
  public static final int O_RDWR = 2;
  public static final int O_CREAT = 0x40;
  public static final int O_EXCL = 0x80;
  public static final int O_NOCTTY = 0x100;
  public static final int O_NONBLOCK = 0x800;

  // O_DIRECT and O_DIRECTORY, which O_TMPFILE includes, trade places between the two processors.
  private static final boolean IS_ARM = "aarch64".equals(System.getProperty("os.arch"));
  public static final int O_DIRECT = IS_ARM ? 0x10000 : 0x4000;
  public static final int O_TMPFILE = 0x400000 | (IS_ARM ? 0x4000 : 0x10000);

  private static final int O_CLOEXEC = 0x80000;
  private static final int OWNER_READ_WRITE = 0600;
  private static final int MAP_SHARED = 1;
  private static final int MAP_PRIVATE = 2;
  private static final int MAP_FIXED = 0x10;
  private static final int MAP_ANONYMOUS = 0x20;
  private static final int MAP_NORESERVE = 0x4000;
  private static final int MREMAP_MAYMOVE = 1;
  private static final int MADV_DONTDUMP = 16;
  private static final int SYS_USERFAULTFD = IS_ARM ? 282 : 323;
  private static final int MS_SYNC = 4;
  private static final int POSIX_FADV_DONTNEED = 4;
  private static final int SEEK_END = 2;
  private static final int SEEK_HOLE = 4;
  private static final long STATFS_BYTES = 120;
  private static final int FALLOC_FL_KEEP_SIZE = 1;
  private static final int FALLOC_FL_PUNCH_HOLE = 2;
  private static final long RESERVATION_ALIGNMENT = 2 * Sizes.MIB;
  private static final int RLIMIT_AS = 9;

  /** Under {@code ulimit -v} these addresses are left to the JVM, which aborts without any. */
  private static final long SPARE_ADDRESS_BYTES = 128 * Sizes.MIB;

  private static final MemoryLayout CALL_STATE = Linker.Option.captureStateLayout();
  private static final long ERRNO_OFFSET = CALL_STATE.byteOffset(groupElement("errno"));

  private static final MethodHandle INTEGERS =
      Linker.nativeLinker()
          .downcallHandle(
              FunctionDescriptor.of(
                  JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG),
              Linker.Option.captureCallState("errno"),
              Linker.Option.firstVariadicArg(2));

  private static final Function MMAP = Function.named("mmap");
  private static final Function MUNMAP = Function.named("munmap");
  private static final Function MREMAP = Function.named("mremap");
  private static final Function IOCTL = Function.named("ioctl");
  private static final Function SYSCALL = Function.named("syscall");
  private static final Function MPROTECT = Function.named("mprotect");
  private static final Function MADVISE = Function.named("madvise");
  private static final Function MINCORE = Function.named("mincore");
  private static final Function MSYNC = Function.named("msync");
  private static final Function OPEN = Function.named("open");
  private static final Function CLOSE = Function.named("close");
  private static final Function LSEEK = Function.named("lseek");
  private static final Function FSTATFS = Function.named("fstatfs");
  private static final Function FTRUNCATE = Function.named("ftruncate");
  private static final Function FALLOCATE = Function.named("fallocate");
  private static final Function POSIX_FALLOCATE = Function.named("posix_fallocate");
  private static final Function POSIX_FADVISE = Function.named("posix_fadvise");
  private static final Function PREAD = Function.named("pread");
  private static final Function PWRITE = Function.named("pwrite");
  private static final Function GETRLIMIT = Function.named("getrlimit");
  private static final Function STRERROR = Function.named("strerror");

  public static final long PAGE_BYTES = (int) callUnchecked(Function.named("getpagesize"), 0, 0, 0);

  private record Function(String name, MemorySegment address) {
    static Function named(String name) {
      return new Function(name, Symbols.inLibc(name));
    }
  }

  /** Takes the buffer as a segment, so that its arena cannot close during the call. */
  private static final class Transfers {
    static final MethodHandle HANDLE =
        Linker.nativeLinker()
            .downcallHandle(
                FunctionDescriptor.of(JAVA_LONG, JAVA_INT, ADDRESS, JAVA_LONG, JAVA_LONG),
                Linker.Option.captureCallState("errno"));
  }

  private Libc() {}

  /**
   * Returns whether a pool may reserve this many addresses ahead of need: under {@code ulimit -v},
   * an eighth of what is left.
   */
  public static boolean canReserveAhead(long bytes) {
    return bytes <= addressBytesLeft() / 8;
  }

  /** Maps an inaccessible range, aligned to 2 MiB, that the kernel accounts no memory to. */
  public static MemorySegment reserve(long bytes) throws ErrnoException {
    return reserve(bytes, false);
  }

  /**
   * Maps such a range.
   *
   * @param isCharged whether a part counts against the commit limit once it is writable, as it
   *     always does if {@link #isOvercommitOff}
   */
  public static MemorySegment reserve(long bytes, boolean isCharged) throws ErrnoException {
    long pages = Sizes.alignUp(bytes, PAGE_BYTES);
    long padded = pages + RESERVATION_ALIGNMENT;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (isCharged ? 0 : MAP_NORESERVE);
    long start = mmap(padded, PROT_NONE, flags, -1, 0);
    long aligned = Sizes.alignUp(start, RESERVATION_ALIGNMENT);
    // Padding that cannot be unmapped wastes only addresses.
    if (aligned > start) {
      callUnchecked(MUNMAP, start, aligned - start, 0);
    }
    callUnchecked(MUNMAP, aligned + pages, start + padded - (aligned + pages), 0);
    return excludeFromDumps(segment(aligned, bytes));
  }

  /** Replaces a part of a charged range with an inaccessible one, which ends its charge. */
  public static void reserveOver(MemorySegment range) throws ErrnoException {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    call(MMAP, range.address(), range.byteSize(), PROT_NONE, flags, -1, 0);
    excludeFromDumps(range);
  }

  /** Returns whether {@code vm.overcommit_memory} is 2. */
  public static boolean isOvercommitOff() {
    return Mappings.firstNumberIn("/proc/sys/vm/overcommit_memory", 0) == 2;
  }

  /** Maps zeroed memory for reading and writing. */
  public static MemorySegment mapMemory(long bytes) throws ErrnoException {
    return segment(mmap(bytes, PROT_READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes);
  }

  /** Maps a file from the start of a page on. */
  public static MemorySegment mapFile(int fd, MapMode mode, long offset, long bytes)
      throws ErrnoException {
    int protection = mode == MapMode.READ_ONLY ? PROT_READ : PROT_READ_WRITE;
    // Or the kernel would refuse a private mapping larger than memory, however little is written.
    int flags = mode == MapMode.PRIVATE ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED;
    return segment(mmap(bytes, protection, flags, fd, offset), bytes);
  }

  /** Replaces a reserved range with a shared, writable mapping of the start of a file. */
  public static void mapFileOver(MemorySegment range, int fd) throws ErrnoException {
    call(MMAP, range.address(), range.byteSize(), PROT_READ_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
    excludeFromDumps(range);
  }

  /** Replaces a range with zeroed memory, of the kind that {@link #reserve} maps. */
  public static void mapMemoryOver(MemorySegment range) throws ErrnoException {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    call(MMAP, range.address(), range.byteSize(), PROT_READ_WRITE, flags, -1, 0);
    excludeFromDumps(range);
  }

  /** Returns a second mapping of pages that are mapped shared. */
  public static MemorySegment mapAgain(MemorySegment shared) throws ErrnoException {
    long bytes = shared.byteSize();
    return segment(call(MREMAP, shared.address(), 0, bytes, MREMAP_MAYMOVE, 0, 0), bytes);
  }

  /** Replaces a range, in one step, with a second mapping of pages that are mapped shared. */
  public static void mapAgainOver(MemorySegment range, MemorySegment shared) throws ErrnoException {
    call(MREMAP, shared.address(), 0, range.byteSize(), MREMAP_MAYMOVE_FIXED, range.address(), 0);
  }

  /**
   * Moves the pages of a private mapping over a range, and leaves the first mapped and empty. If
   * this fails, the target may be unmapped. Before Linux 5.7 it fails with {@code EINVAL}.
   */
  public static void movePages(MemorySegment from, MemorySegment to) throws ErrnoException {
    long bytes = from.byteSize();
    call(
        MREMAP,
        from.address(),
        bytes,
        bytes,
        MREMAP_MAYMOVE_FIXED | MREMAP_DONTUNMAP,
        to.address(),
        0);
  }

  /** Moves all or a part of one mapping over a range. */
  public static void moveMapping(MemorySegment from, MemorySegment to) throws ErrnoException {
    long bytes = from.byteSize();
    call(MREMAP, from.address(), bytes, bytes, MREMAP_MAYMOVE_FIXED, to.address(), 0);
  }

  /** Opens a descriptor that no child process inherits. */
  public static int userfaultfd(int flags) throws ErrnoException {
    return callInt(SYSCALL, SYS_USERFAULTFD, flags | O_CLOEXEC, 0, 0);
  }

  public static void ioctl(int fd, long request, MemorySegment argument) throws ErrnoException {
    callInt(IOCTL, fd, request, argument.address(), 0);
  }

  public static void munmap(MemorySegment pages) throws ErrnoException {
    callInt(MUNMAP, pages.address(), pages.byteSize(), 0, 0);
  }

  public static void mprotect(MemorySegment pages, int protection) throws ErrnoException {
    callInt(MPROTECT, pages.address(), pages.byteSize(), protection, 0);
  }

  /** Returns whether the kernel took the advice. */
  public static boolean madvise(MemorySegment pages, int advice) {
    return (int) callUnchecked(MADVISE, pages.address(), pages.byteSize(), advice) == 0;
  }

  /**
   * Takes the page faults that reading or writing any range would, and fails with {@code EFAULT}
   * where the access would raise {@code SIGBUS}. Before Linux 5.14 it fails with {@code EINVAL}.
   */
  public static void populate(MemorySegment range, boolean forWriting) throws ErrnoException {
    long start = Sizes.alignDown(range.address(), PAGE_BYTES);
    int advice = forWriting ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    callInt(MADVISE, start, range.address() + range.byteSize() - start, advice, 0);
  }

  /** Writes any range of a file's mapping to storage, with what {@link #pwrite} put there. */
  public static void msync(MemorySegment range) throws ErrnoException {
    long start = Sizes.alignDown(range.address(), PAGE_BYTES);
    callInt(MSYNC, start, range.address() + range.byteSize() - start, MS_SYNC, 0);
  }

  /**
   * Opens a path of the default file system. No child process inherits the descriptor, and a new
   * file is its owner's alone.
   */
  public static int open(Path path, int flags) throws ErrnoException {
    try (Arena arena = Arena.ofConfined()) {
      return callInt(OPEN, nameOf(path, arena).address(), flags | O_CLOEXEC, OWNER_READ_WRITE, 0);
    }
  }

  /** Closes a descriptor. Linux frees it whatever it reports, so the call is never repeated. */
  public static void close(int fd) {
    callUnchecked(CLOSE, fd, 0, 0);
  }

  /** Returns a file's length now. It moves the position, which nothing here uses. */
  public static long length(int fd) throws ErrnoException {
    return call(LSEEK, fd, 0, SEEK_END, 0, 0, 0);
  }

  /** Returns where a file's next hole starts. Its end counts as one. */
  public static long nextHole(int fd, long offset) throws ErrnoException {
    return call(LSEEK, fd, offset, SEEK_HOLE, 0, 0, 0);
  }

  /** Returns the magic number of the file system that holds a file. */
  public static long fileSystemType(int fd) throws ErrnoException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment statfs = arena.allocate(STATFS_BYTES, Long.BYTES);
      callInt(FSTATFS, fd, statfs.address(), 0, 0);
      return statfs.get(JAVA_LONG, 0);
    }
  }

  public static void ftruncate(int fd, long length) throws ErrnoException {
    callInt(FTRUNCATE, fd, length, 0, 0);
  }

  /** Claims storage for a range, extending the file if need be. A failure may leave a part. */
  public static void posixFallocate(int fd, long offset, long bytes) throws ErrnoException {
    int errno;
    while ((errno = (int) callUnchecked(POSIX_FALLOCATE, fd, offset, bytes)) != 0) {
      throwUnlessInterrupted(POSIX_FALLOCATE, errno);
    }
  }

  /** Advises the kernel to drop a range's cached pages. Dirty and mapped ones stay. */
  public static void dropCachedPages(int fd, long offset, long bytes) {
    try (Arena arena = Arena.ofConfined()) {
      invoke(
          POSIX_FADVISE, arena.allocate(CALL_STATE), fd, offset, bytes, POSIX_FADV_DONTNEED, 0, 0);
    }
  }

  /** Frees the storage of a range, which then reads as zeros. */
  public static void punchHole(int fd, long offset, long bytes) throws ErrnoException {
    callInt(FALLOCATE, fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
  }

  /**
   * Returns whether the mapped page at which a segment starts is in memory. The kernel says yes for
   * any file that the process neither owns nor may write.
   */
  public static boolean isResident(MemorySegment page) throws ErrnoException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment answer = arena.allocate(1);
      mincore(page.asSlice(0, 1), answer);
      return (answer.get(JAVA_BYTE, 0) & 1) != 0;
    }
  }

  /**
   * Writes a byte for each page to a native segment, with the lowest bit set if it is in memory.
   */
  public static void mincore(MemorySegment pages, MemorySegment answers) throws ErrnoException {
    MemorySegment checked = answers.asSlice(0, Math.ceilDiv(pages.byteSize(), PAGE_BYTES));
    callInt(MINCORE, pages.address(), pages.byteSize(), checked.address(), 0);
  }

  /** Reads into a native segment, and returns the count: perhaps short, and 0 at the end. */
  public static long pread(int fd, MemorySegment into, long offset) throws ErrnoException {
    return transfer(PREAD, fd, into, offset);
  }

  /** Writes from a native segment, and returns the count, which may be short. */
  public static long pwrite(int fd, MemorySegment from, long offset) throws ErrnoException {
    return transfer(PWRITE, fd, from, offset);
  }

  private static long mmap(long bytes, int protection, int flags, int fd, long offset)
      throws ErrnoException {
    long left = addressBytesLeft();
    if (bytes > left) {
      throw new ErrnoException(
          MMAP.name(),
          Errno.ENOMEM.number,
          "ulimit -v leaves " + Sizes.format(left) + " of addresses");
    }
    return call(MMAP, 0, bytes, protection, flags, fd, offset);
  }

  private static long addressBytesLeft() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment limits = arena.allocate(2 * Long.BYTES, Long.BYTES);
      boolean isKnown = (int) callUnchecked(GETRLIMIT, RLIMIT_AS, limits.address(), 0) == 0;
      long limit = limits.get(JAVA_LONG, 0);
      if (!isKnown || limit < 0) { // RLIM_INFINITY has every bit set.
        return Long.MAX_VALUE;
      }
      long used = Mappings.firstNumberIn("/proc/self/statm", 0) * PAGE_BYTES;
      return Math.max(0, limit - used - SPARE_ADDRESS_BYTES);
    }
  }

  /** A path's string loses the bytes that the locale cannot decode; its URI keeps them all. */
  private static MemorySegment nameOf(Path path, Arena arena) {
    String escaped = path.toUri().getRawPath();
    MemorySegment name = arena.allocate(escaped.length() + 1L);
    long length = 0;
    int next = 0;
    while (next < escaped.length()) {
      int value = escaped.charAt(next++);
      if (value == '%') {
        value = HexFormat.fromHexDigits(escaped, next, next + 2);
        next += 2;
      }
      name.set(JAVA_BYTE, length++, (byte) value);
    }
    return name;
  }

  /** A core dump would otherwise hold the whole range, a terabyte of zeros perhaps. */
  private static MemorySegment excludeFromDumps(MemorySegment range) {
    madvise(range, MADV_DONTDUMP);
    return range;
  }

  private static MemorySegment segment(long address, long bytes) {
    return MemorySegment.ofAddress(address).reinterpret(bytes);
  }

  private static long transfer(Function function, int fd, MemorySegment buffer, long offset)
      throws ErrnoException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment state = arena.allocate(CALL_STATE);
      long count;
      while ((count = invokeTransfer(function, state, fd, buffer, offset)) == -1) {
        throwUnlessInterrupted(function, state.get(JAVA_INT, ERRNO_OFFSET));
      }
      return count;
    }
  }

  /** Calls a function whose result has 64 bits, and is -1 on failure. */
  private static long call(Function function, long a, long b, long c, long d, long e, long f)
      throws ErrnoException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment state = arena.allocate(CALL_STATE);
      long result;
      while ((result = invoke(function, state, a, b, c, d, e, f)) == -1) {
        throwUnlessInterrupted(function, state.get(JAVA_INT, ERRNO_OFFSET));
      }
      return result;
    }
  }

  /** Likewise for an {@code int}, which leaves the upper half of its register undefined. */
  private static int callInt(Function function, long a, long b, long c, long d)
      throws ErrnoException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment state = arena.allocate(CALL_STATE);
      int result;
      while ((result = (int) invoke(function, state, a, b, c, d, 0, 0)) == -1) {
        throwUnlessInterrupted(function, state.get(JAVA_INT, ERRNO_OFFSET));
      }
      return result;
    }
  }

  private static long callUnchecked(Function function, long a, long b, long c) {
    try (Arena arena = Arena.ofConfined()) {
      return invoke(function, arena.allocate(CALL_STATE), a, b, c, 0, 0, 0);
    }
  }

  private static void throwUnlessInterrupted(Function function, int errno) throws ErrnoException {
    if (errno != Errno.EINTR.number) {
      MemorySegment text = segment(callUnchecked(STRERROR, errno, 0, 0), Integer.MAX_VALUE);
      throw new ErrnoException(function.name(), errno, text.getString(0));
    }
  }

  private static long invoke(
      Function function, MemorySegment state, long a, long b, long c, long d, long e, long f) {
    try {
      return (long) INTEGERS.invokeExact(function.address(), state, a, b, c, d, e, f);
    } catch (RuntimeException | Error unchecked) {
      throw unchecked;
    } catch (Throwable impossible) {
      throw new AssertionError(impossible);
    }
  }

  private static long invokeTransfer(
      Function function, MemorySegment state, int fd, MemorySegment buffer, long offset) {
    try {
      return (long)
          Transfers.HANDLE.invokeExact(
              function.address(), state, fd, buffer, buffer.byteSize(), offset);
    } catch (RuntimeException | Error unchecked) {
      throw unchecked;
    } catch (Throwable impossible) {
      throw new AssertionError(impossible);
    }
  }
}
