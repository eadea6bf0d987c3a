package dev.sluice.vulkan;

import static org.assertj.core.api.Assertions.assertThat;
import static org.lwjgl.vulkan.VK10.vkQueueWaitIdle;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import dev.sluice.spi.Driver;
import dev.sluice.spi.QueueDriver;
import dev.sluice.testsupport.TestDrivers;
import java.io.File;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.SymbolLookup;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.logging.Logger;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.DynamicTestInvocationContext;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.InvocationInterceptor;

/** Gives a test the drivers, and fails it if the validation layer or the {@link Spy} complains. */
final class Lavapipe implements BeforeEachCallback, AfterEachCallback, InvocationInterceptor {
  private static final String LIBRARY = "libvulkan_lvp.so";
  private static final Logger LOG = Logger.getLogger("dev.sluice.vulkan");
  private static final BlockingQueue<String> COMPLAINTS = new LinkedBlockingQueue<>();

  private static List<Driver> drivers;

  static {
    LOG.setFilter(
        message -> {
          complain(message.getLevel() + " " + message.getMessage());
          return false;
        });
  }

  /** Returns a device that all tests share. */
  static QueueDriver driver(int index) {
    return (QueueDriver) drivers.get(index);
  }

  /** Returns a device of a new instance, which a test may break. */
  static QueueDriver freshDriver() {
    return (QueueDriver) VulkanBackend.open(_ -> true).getFirst();
  }

  static Device open(Driver driver) {
    return Driver.open(Pool.VULKAN, "vulkan:test", driver);
  }

  static void complain(String message) {
    COMPLAINTS.add(message);
  }

  static void assertNoComplaints() {
    List<String> complaints = new ArrayList<>();
    COMPLAINTS.drainTo(complaints);
    assertThat(complaints).as("validation messages").isEmpty();
  }

  @Override
  public void beforeEach(ExtensionContext context) throws IOException {
    if (drivers == null) {
      try {
        writeManifests(System.getProperty("lavapipe.manifests"));
        Loader.probe();
        Lwjgl.prepare();
        Spy.install();
        drivers = VulkanBackend.open(_ -> true);
      } catch (PoolUnavailableException e) {
        COMPLAINTS.clear();
        TestDrivers.missing(e.getMessage());
      }
    }
    Spy.reset();
  }

  @Override
  public void afterEach(ExtensionContext context) {
    Spy.reset();
    if (drivers != null) {
      idleSharedQueues();
    }
    assertNoComplaints();
  }

  @Override
  public void interceptDynamicTest(
      Invocation<Void> test, DynamicTestInvocationContext invocation, ExtensionContext context)
      throws Throwable {
    test.proceed();
    idleSharedQueues();
    assertNoComplaints();
  }

  /** The layer goes through all accesses since a queue was last idle, on every submission. */
  static void idleSharedQueues() {
    List<ComputeQueue> queues = new ArrayList<>();
    drivers.forEach(driver -> queues.add((ComputeQueue) driver.handles().getLast()));
    Pool.VULKAN.devices().forEach(device -> queues.add(device.handle(ComputeQueue.class)));
    for (ComputeQueue queue : queues) {
      queue.lock().lock();
      try {
        assertThat(vkQueueWaitIdle(queue.queue())).isZero();
      } finally {
        queue.lock().unlock();
      }
    }
  }

  /** Gives each manifest its own copy of lavapipe, because newer loaders list a library once. */
  static void writeManifests(String manifests) throws IOException {
    if (manifests == null) {
      TestDrivers.missing("these tests need the environment that Maven sets up");
    }
    Path library = findLibrary();
    for (String name : manifests.split(File.pathSeparator, -1)) {
      Path manifest = Path.of(name);
      Path copy = Path.of(name + ".so");
      Files.createDirectories(manifest.getParent());
      Files.copy(library, copy, StandardCopyOption.REPLACE_EXISTING);
      Files.writeString(
          manifest,
          """
          {"file_format_version": "1.0.0", "ICD": {"library_path": "./%s", "api_version": "1.3.0"}}
          """
              .formatted(copy.getFileName()));
    }
  }

  private static Path findLibrary() throws IOException {
    try {
      var _ = SymbolLookup.libraryLookup(LIBRARY, Arena.global());
    } catch (IllegalArgumentException e) {
      TestDrivers.missing("lavapipe (" + LIBRARY + ") is missing; install mesa-vulkan-drivers");
    }
    return Files.readAllLines(Path.of("/proc/self/maps")).stream()
        .filter(mapping -> mapping.endsWith(LIBRARY))
        .map(mapping -> Path.of(mapping.substring(mapping.indexOf('/'))))
        .findFirst()
        .orElseThrow();
  }
}
