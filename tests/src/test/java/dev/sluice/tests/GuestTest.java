package dev.sluice.tests;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.Sluice;
import dev.sluice.Transfer;
import dev.sluice.testsupport.ChildJvm;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Sluice as a guest in someone else's JVM. */
@EnabledOnOs(value = OS.LINUX, disabledReason = "reads /proc")
class GuestTest {
  @TempDir Path folder;

  @ParameterizedTest
  @ValueSource(strings = {"return", "exit"})
  void theJvmEndsQuietlyWithWorkInFlight(String how) throws Exception {
    assertThat(new ChildJvm(folder).discrete().run(LeaveBusy.class, how))
        .containsExactly("leaving");
  }

  @Test
  void aShutdownLeavesNoThreadOrMemoryAndSluiceStartsAgain() throws Exception {
    new ChildJvm(folder)
        .discrete()
        .option("-Dsluice.record=" + folder.resolve("recording"))
        .run(Restart.class);
  }

  @Test
  void twoClassLoadersHaveTheirOwnPoolsAndCanBeCollected() throws Exception {
    new ChildJvm(folder).run(TwoLoaders.class);
  }

  @ParameterizedTest
  @ValueSource(strings = {"ro", "noexec"})
  void aHostileTemporaryFolderCostsOnlyThePoolsThatNeedItAndTheySayWhy(String option)
      throws Exception {
    assumeTrue(
        new ProcessBuilder("sh", "-c", "unshare -rm mount -t tmpfs none " + folder)
                .start()
                .waitFor()
            == 0,
        "needs a mount namespace of its own");
    Path temporary = Files.createDirectory(folder.resolve("temporary"));
    String[] available =
        Stream.of(Pool.values()).filter(Pool::isAvailable).map(Pool::name).toArray(String[]::new);
    List<String> lines =
        new ChildJvm(folder)
            .option("-Djava.io.tmpdir=" + temporary)
            .option("-XX:-UsePerfData")
            .launchedBy(
                "unshare",
                "-rm",
                "sh",
                "-c",
                "mount -t tmpfs -o $0 none temporary && exec \"$@\"",
                option)
            .run(TryEachPool.class, available);
    assertThat(lines)
        .contains("HOST works")
        .hasSameSizeAs(available)
        .allMatch(
            line -> line.matches(".* works|.*(tmpdir|sluice.disk.dir).*"),
            "works, or names the setting");
  }

  @Test
  void aKillLeavesNoScratchFile() throws Exception {
    for (String portable : List.of("false", "true")) {
      Path scratch = Files.createDirectory(folder.resolve(portable));
      List<String> lines =
          new ChildJvm(folder)
              .option("-Dsluice.disk.dir=" + scratch)
              .option("-Dsluice.portable=" + portable)
              .launchedBy("sh", "-c", " (\"$@\"; echo $?) 2>/dev/null", "sh")
              .run(DieWithScratch.class, scratch.toRealPath().toString());
      assertThat(lines).containsExactly("mapped", "137");
      assertThat(scratch).isEmptyDirectory();
    }
  }

  /** Starts copies round all pools, and returns the buffers. */
  private static List<Buffer> startCopies(int laps) {
    List<Buffer> ring =
        Stream.of(Pool.values())
            .filter(Pool::isAvailable)
            .map(pool -> pool.allocate(16 * MIB))
            .toList();
    Stamps.write(ring.getFirst(), 1);
    for (int i = 0; i < laps * ring.size(); i++) {
      ring.get(i % ring.size()).copyToAsync(ring.get((i + 1) % ring.size()));
    }
    return ring;
  }

  static final class LeaveBusy {
    private LeaveBusy() {}

    static void main(String[] how) throws InterruptedException {
      List<Buffer> ring = startCopies(2000);
      Thread.sleep(200);
      Transfer last = ring.getFirst().copyToAsync(ring.getLast());
      System.out.println(last.isDone() ? "too late" : "leaving");
      if (how[0].equals("exit")) {
        System.exit(0);
      }
    }
  }

  static final class Restart {
    private Restart() {}

    static void main() {
      for (int life = 0; life < 2; life++) {
        List<Buffer> ring = startCopies(2);
        ring.subList(1, ring.size()).forEach(Buffer::close);
        Sluice.shutdown();
        Stamps.assertHolds(ring.getFirst(), 1);
        ring.getFirst().close();
        Sluice.shutdown();
        assertThat(Thread.getAllStackTraces().keySet())
            .noneMatch(thread -> thread.getName().startsWith("sluice"));
        assertThat(Sluice.devicesInUse())
            .hasSameSizeAs(ring)
            .map(Device::stats)
            .allMatch(stats -> stats.reservedBytes() + stats.stagingBytes() == 0);
      }
      shutDownDuringATick();
    }

    private static void shutDownDuringATick() {
      Device host = Pool.HOST.device(0);
      host.setLimit(8 * MIB);
      Thread main = Thread.currentThread();
      Semaphore inTick = new Semaphore(0);
      AtomicBoolean isShuttingDown = new AtomicBoolean();
      host.onPressure(
          _ -> {
            inTick.release();
            while (!isShuttingDown.get() || main.getState() != Thread.State.TIMED_WAITING) {
              Thread.onSpinWait();
            }
          });
      try (Buffer _ = host.allocate(8 * MIB)) {
        inTick.acquireUninterruptibly();
        isShuttingDown.set(true);
        Sluice.shutdown();
        assertThat(Thread.getAllStackTraces().keySet())
            .noneMatch(thread -> thread.getName().startsWith("sluice"));
      }
    }
  }

  static final class TryEachPool {
    private TryEachPool() {}

    static void main(String[] pools) {
      for (String pool : pools) {
        try (Buffer buffer = Pool.valueOf(pool).allocate(MIB)) {
          Stamps.assertHolds(Stamps.write(buffer, 1), 1);
          System.out.println(pool + " works");
        } catch (PoolUnavailableException | DeviceException e) {
          System.out.println(e.getMessage().replace('\n', ' '));
        }
      }
    }
  }

  static final class DieWithScratch {
    private DieWithScratch() {}

    static void main(String[] scratch) throws Exception {
      Pool.DISK.device(0).allocateZeroed(MIB).lease();
      System.out.println(
          Files.readString(Path.of("/proc/self/maps")).contains(scratch[0])
              ? "mapped"
              : "not mapped");
      new ProcessBuilder("sh", "-c", "kill -9 " + ProcessHandle.current().pid()).start().waitFor();
    }
  }

  /** What each class loader runs: it keeps a buffer on every pool until it is closed. */
  public static final class Tenant implements AutoCloseable {
    private final List<Buffer> ring = startCopies(1);

    @Override
    public String toString() {
      return ring.stream()
              .map(buffer -> buffer.device() + "=" + buffer.device().stats().liveBytes())
              .toList()
          + " "
          + Stream.of(Pool.values()).flatMap(pool -> pool.unavailableReason().stream()).toList();
    }

    @Override
    public void close() {
      Stamps.assertHolds(ring.getLast(), 1);
      ring.forEach(Buffer::close);
      Sluice.shutdown();
    }
  }

  static final class TwoLoaders {
    private TwoLoaders() {}

    static void main() throws Exception {
      MBeanServer server = ManagementFactory.getPlatformMBeanServer();
      List<WeakReference<ClassLoader>> loaders = live(server);
      assertThat(server.queryNames(new ObjectName("dev.sluice:*"), null)).isEmpty();
      for (int tries = 0;
          tries < 20 && loaders.stream().anyMatch(loader -> !loader.refersTo(null));
          tries++) {
        System.gc();
        Thread.sleep(20);
      }
      assertThat(loaders).as("the class loaders").allMatch(loader -> loader.refersTo(null));
    }

    /**
     * The bindings' native libraries can belong to only one class loader, so they are in the
     * parent, as a server would have them.
     */
    private static List<WeakReference<ClassLoader>> live(MBeanServer server) throws Exception {
      List<URL> own = new ArrayList<>();
      List<URL> shared = new ArrayList<>();
      for (String entry : System.getProperty("java.class.path").split(File.pathSeparator, -1)) {
        (entry.matches(".*(jcuda|jocl|lwjgl|assertj|byte-buddy)[^/]*jar") ? shared : own)
            .add(Path.of(entry).toUri().toURL());
      }
      ClassLoader parent =
          new URLClassLoader(shared.toArray(URL[]::new), ClassLoader.getPlatformClassLoader());
      try (URLClassLoader first = new URLClassLoader(own.toArray(URL[]::new), parent);
          URLClassLoader second = new URLClassLoader(own.toArray(URL[]::new), parent);
          AutoCloseable a = start(first);
          AutoCloseable b = start(second)) {
        assertThat(a.toString()).contains("host:0=" + 16 * MIB).isEqualTo(b.toString());
        while (server.queryNames(new ObjectName("dev.sluice:name=\"host:0\",*"), null).size() < 2) {
          Thread.sleep(10);
        }
        return List.of(new WeakReference<>(first), new WeakReference<>(second));
      }
    }

    private static AutoCloseable start(ClassLoader loader) throws ReflectiveOperationException {
      return loader
          .loadClass(Tenant.class.getName())
          .asSubclass(AutoCloseable.class)
          .getConstructor()
          .newInstance();
    }
  }
}
