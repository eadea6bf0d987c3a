package dev.sluice.engines;

import static java.util.Objects.requireNonNull;

import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** Loads the native shim, and has every method that it implements or calls. Thread-safe. */
final class Shim {
  /** Set once, before any engine is hooked. */
  private static volatile @Nullable EngineMemory memory;

  private Shim() {}

  /**
   * Loads the shim for an engine's hook, unless it is loaded.
   *
   * @throws UnsupportedOperationException if there is none for this machine
   */
  static synchronized void load(String engine) {
    if (memory != null) {
      return;
    }
    String resource =
        resourceFor(engine, System.getProperty("os.name"), System.getProperty("os.arch"));
    var _ = Pool.HOST.devices(); // A bad setting, or a missing flag, is reported in its own words.
    try (InputStream library = Shim.class.getResourceAsStream(resource)) {
      if (library == null) {
        throw unsupported(
            engine,
            "sluice-engines was built with no C++ compiler for this processor, and so lacks "
                + resource
                + "; install g++ and build it again");
      }
      link(library);
    } catch (IOException | UnsatisfiedLinkError e) {
      throw new UnsupportedOperationException(
          prefix(engine)
              + "its native library, which needs libstdc++ and a java.io.tmpdir that allows"
              + " execution, did not load: "
              + e,
          e);
    }
    start(4 * Runtime.getRuntime().availableProcessors());
    EngineMemory created = new EngineMemory();
    memory = created;
    created.register();
    try {
      Runtime.getRuntime()
          .addShutdownHook(
              Thread.ofPlatform().name("sluice-exit").daemon().unstarted(Shim::beginExit));
    } catch (IllegalStateException alreadyExiting) {
      beginExit();
    }
  }

  static String resourceFor(String engine, String system, String processor) {
    if (!system.equals("Linux") || !(processor.equals("amd64") || processor.equals("aarch64"))) {
      throw unsupported(
          engine,
          "that needs Linux on x86-64 or AArch64, and this is " + system + " on " + processor);
    }
    return "libsluice-" + (processor.equals("amd64") ? "x86_64" : processor) + ".so";
  }

  private static void link(InputStream library) throws IOException {
    Path file = Files.createTempFile("libsluice", ".so").toAbsolutePath();
    try {
      Files.write(file, library.readAllBytes());
      System.load(file.toString());
    } finally {
      Files.delete(file);
    }
  }

  static UnsupportedOperationException unsupported(String engine, String why) {
    return new UnsupportedOperationException(prefix(engine) + why);
  }

  private static String prefix(String engine) {
    return "Sluice cannot be the allocator of " + engine + ": ";
  }

  // What the shim calls. It turns whatever these throw into a refusal.

  static long allocate(int owner, long bytes) {
    var call = Carriers.begin();
    try {
      return requireNonNull(memory).allocate(owner, bytes);
    } finally {
      Carriers.end(call);
    }
  }

  static void free(long address) {
    var call = Carriers.begin();
    try {
      requireNonNull(memory).free(address);
    } finally {
      Carriers.end(call);
    }
  }

  /** Returns the thread's account or 0, plus 1 if the shim must ask again next time. */
  static long account() {
    var call = Carriers.begin();
    try {
      return requireNonNull(memory).accounts.current()
          + (Thread.currentThread().isVirtual() ? 1 : 0);
    } finally {
      Carriers.end(call);
    }
  }

  static long charge(long account, long bytes) {
    var call = Carriers.begin();
    try {
      return requireNonNull(memory).accounts.charge(account, bytes);
    } finally {
      Carriers.end(call);
    }
  }

  static void refund(long account, long bytes) {
    var call = Carriers.begin();
    try {
      requireNonNull(memory).accounts.refund(account, bytes);
    } finally {
      Carriers.end(call);
    }
  }

  static String describe(Throwable cause) {
    return cause instanceof OutOfPoolMemoryException
        ? "Sluice: " + cause.getMessage()
        : "Sluice cannot allocate: " + cause;
  }

  // What the shim implements.

  private static native void start(int heaps);

  /** Keeps the engines' workers out of Java from now on, and waits for those that are inside. */
  private static native void beginExit();

  /** Returns the version of the ONNX Runtime that the process has loaded, if any. */
  static native @Nullable String ortVersion();

  /** Returns why it could not, or null. */
  static native @Nullable String hookOrt();

  /** Returns why it could not, or null. */
  static native @Nullable String hookTorch();

  /** Returns whether it could. The callback is {@link FailedRuns}. */
  static native boolean wrapDjlRuns(Class<?> binding, Class<?> callback);

  /** Frees every empty slab. */
  static native void trim();

  /** Calls {@code malloc_trim}, where the C library has it. */
  static native void trimMalloc();

  /** Returns the address of a new account, or 0 if {@code malloc} fails. */
  static native long openAccount(boolean maySleep);

  static native void addCredit(long account, long bytes);

  /** Returns the unspent credit, and leaves none. A closed account refunds each block at once. */
  static native long takeCredit(long account, boolean staysOpen);

  static native void deleteAccount(long account);

  /** Makes this thread ask for its account at its next small block. */
  static native void forgetAccount();

  /**
   * For tests: refuses one allocation, counted from 1 on all threads, or none for 0. Returns what
   * was left of the last count, which is positive if that allocation never came.
   */
  static native long refuseAllocation(long number);
}
