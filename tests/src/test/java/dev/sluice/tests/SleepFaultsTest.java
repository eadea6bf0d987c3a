package dev.sluice.tests;

import static dev.sluice.internal.Sizes.MIB;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.SleepResult;
import dev.sluice.testsupport.ChildJvm;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.List;
import java.util.Random;
import java.util.concurrent.FutureTask;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** Fails each system call of a sleep and a wake in turn, with a seccomp filter on one thread. */
@EnabledOnOs(value = OS.LINUX, architectures = "amd64")
class SleepFaultsTest {
  @Test
  void noFailedSystemCallLosesAByteOrLeaksOne() throws Exception {
    List<String> outcomes =
        new ChildJvm()
            .mergingErrors().run(Faults.class).stream()
                .filter(line -> line.startsWith("= "))
                .toList();
    assumeTrue(outcomes.getFirst().contains("leased slept"), "this sandbox forbids userfaultfd");
    assertThat(outcomes)
        .containsExactly(
            "= NONE: leased slept, plain slept, woke",
            "= USERFAULTFD: leased stayed, plain slept, woke",
            "= UFFDIO_API: leased stayed, plain slept, woke",
            "= UFFDIO_REGISTER: leased threw, plain slept, woke",
            "= UFFDIO_WRITEPROTECT: leased threw, plain slept, woke",
            "= UFFDIO_WAKE: leased slept, plain slept, woke",
            "= SIGPROCMASK: leased threw, plain slept, woke",
            "= MREMAP_BESIDE: leased threw, plain threw, woke",
            "= MREMAP_OVER: leased threw, plain threw, woke",
            "= MUNMAP: leased slept, plain slept, woke",
            "= FALLOCATE: leased threw, plain threw, woke",
            "= POPULATE_WRITE: leased threw, plain threw, woke",
            "= POPULATE_READ: leased threw, plain slept, threw",
            "= DONTNEED: leased slept, plain slept, woke",
            "= MMAP_OVER: leased slept, plain slept, woke");
  }

  /** A system call of x86-64, and the value of one argument if only that is to fail. */
  private enum Fault {
    NONE(-2, -1, 0),
    USERFAULTFD(323, -1, 0),
    UFFDIO_API(16, 1, 0xC018AA3F),
    UFFDIO_REGISTER(16, 1, 0xC020AA00),
    UFFDIO_WRITEPROTECT(16, 1, 0xC018AA06),
    UFFDIO_WAKE(16, 1, 0x8010AA02),
    SIGPROCMASK(14, 1, 0),
    MREMAP_BESIDE(25, 3, 1),
    MREMAP_OVER(25, 3, 3),
    MUNMAP(11, 1, 3 << 20),
    FALLOCATE(285, -1, 0),
    POPULATE_WRITE(28, 2, 23),
    POPULATE_READ(28, 2, 22),
    DONTNEED(28, 2, 4),
    MMAP_OVER(9, 3, 0x4032);

    private static final int ENOMEM = 12;

    private final int call;
    private final int argument;
    private final int value;

    Fault(int call, int argument, int value) {
      this.call = call;
      this.argument = argument;
      this.value = value;
    }

    /** Runs a step on a new thread, on which this call fails. */
    <T> T during(Supplier<T> step) throws Exception {
      FutureTask<T> task =
          new FutureTask<>(
              () -> {
                install();
                return step.get();
              });
      Thread.ofPlatform().start(task);
      return task.get();
    }

    private void install() {
      MethodHandle prctl =
          Linker.nativeLinker()
              .downcallHandle(
                  Linker.nativeLinker().defaultLookup().findOrThrow("prctl"),
                  FunctionDescriptor.of(
                      JAVA_INT, JAVA_INT, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG));
      try (Arena arena = Arena.ofConfined()) {
        MemorySegment filter =
            arena.allocateFrom(
                JAVA_LONG,
                load(0),
                skipUnless(call, 3),
                load(argument < 0 ? 0 : 16 + 8 * argument),
                skipUnless(argument < 0 ? call : value, 1),
                verdict(0x0005_0000 | ENOMEM),
                verdict(0x7FFF_0000));
        MemorySegment program = arena.allocateFrom(JAVA_LONG, 6, filter.address());
        // PR_SET_NO_NEW_PRIVS, and then PR_SET_SECCOMP with a filter.
        assertThat((int) prctl.invokeExact(38, 1L, 0L, 0L, 0L)).isZero();
        assertThat((int) prctl.invokeExact(22, 2L, program.address(), 0L, 0L)).isZero();
      } catch (Throwable e) {
        throw new IllegalStateException(e);
      }
    }

    // Instructions of classic BPF.

    private static long load(int offset) {
      return 0x20 | (long) offset << 32;
    }

    private static long skipUnless(int wanted, int instructions) {
      return 0x15 | (long) instructions << 24 | (long) wanted << 32;
    }

    private static long verdict(int action) {
      return 0x06 | (long) action << 32;
    }
  }

  static final class Faults {
    private static final Device HOST = Pool.HOST.device(0);
    private static final Device DISK = Pool.DISK.device(0);

    private Faults() {}

    public static void main(String[] args) throws Exception {
      byte[] bytes = new byte[(int) (3 * MIB)];
      new Random(1).nextBytes(bytes);
      // Sluice's threads start from here, since they would inherit a filter.
      try (Buffer _ = HOST.allocate(4 * MIB);
          Buffer _ = DISK.allocate(1)) {
        for (Fault fault : Fault.values()) {
          IO.println("= " + fault + ": " + outcomeOf(fault, bytes));
          HOST.trim();
          DISK.trim();
          assertThat(HOST.stats().reservedBytes()).isEqualTo(4 * MIB);
          assertThat(DISK.stats().liveBytes()).isOne();
        }
      }
    }

    private static String outcomeOf(Fault fault, byte[] bytes) throws Exception {
      Scope leased = Scope.open("leased");
      Scope plain = Scope.open("plain");
      List<Buffer> buffers =
          List.of(leased.allocate(HOST, bytes.length), plain.allocate(HOST, bytes.length));
      buffers.forEach(buffer -> buffer.writeArray(0, bytes));
      String outcome;
      try (Lease lease = buffers.getFirst().lease()) {
        outcome =
            fault.during(
                () ->
                    "leased %s, plain %s, %s"
                        .formatted(
                            attempt(() -> nameOf(leased.sleep())),
                            attempt(() -> nameOf(plain.sleep())),
                            attempt(
                                () -> {
                                  plain.wake();
                                  return "woke";
                                })));
        lease.segment().set(JAVA_BYTE, 0, bytes[0]); // It would hang if it were still protected.
        for (Scope scope : List.of(leased, plain)) {
          scope.sleep();
          scope.wake();
        }
      }
      for (Buffer buffer : buffers) {
        byte[] actual = new byte[bytes.length];
        buffer.readArray(0, actual);
        assertThat(actual).isEqualTo(bytes);
      }
      return fault.during(
          () -> {
            leased.close();
            plain.close();
            return outcome;
          });
    }

    private static String nameOf(SleepResult result) {
      return result.stayedBytes() == 0 ? "slept" : "stayed";
    }

    private static String attempt(Supplier<String> step) {
      try {
        return step.get();
      } catch (DeviceException | OutOfPoolMemoryException | UncheckedIOException e) {
        return "threw";
      }
    }
  }
}
