package dev.sluice.core;

import static dev.sluice.internal.Sizes.MIB;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.Region;
import dev.sluice.Route;
import dev.sluice.Transfer;
import dev.sluice.core.util.Failures;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.MemoryExchange;
import dev.sluice.spi.MemoryExchange.Exported;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Memory that two APIs share. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class SharingTest {

  private record Exchange(
      UUID gpu, LateDriver importer, List<Chunk> descriptors, List<List<Region>> loans)
      implements MemoryExchange {
    Exchange(UUID gpu, LateDriver importer, List<Chunk> descriptors) {
      this(gpu, importer, descriptors, new CopyOnWriteArrayList<>());
    }

    @Override
    public void lend(Chunk chunk, List<Region> parts, Runnable work) {
      assertThat(descriptors).contains(chunk);
      loans.add(parts);
      work.run();
    }

    @Override
    public boolean exports() {
      return importer == null;
    }

    @Override
    public boolean imports() {
      return importer != null;
    }

    @Override
    public Exported export(Chunk chunk) {
      descriptors.add(chunk);
      return new Exported(descriptors.size() - 1, 0, false);
    }

    @Override
    public Chunk importMemory(Exported memory) {
      Failures.rethrow(importer.attachFailure);
      return importer.alias(descriptors.get(memory.descriptor()));
    }
  }

  @Test
  void exportedMemoryIsLentForEachCopyAfterItsOwnReadersHaveEnded() {
    LateDriver exporter = new LateDriver();
    LateDriver importer = new LateDriver();
    Exchange lender = new Exchange(new UUID(0, 1), null, new ArrayList<>());
    exporter.exchange = lender;
    importer.exchange = new Exchange(lender.gpu, importer, lender.descriptors);
    Device vulkan = exporter.open();
    byte[] bytes = Contents.random(5, 1000);
    try (Buffer whole = vulkan.allocate(4096);
        Buffer part = whole.slice(100, 1000);
        Buffer beside = vulkan.allocate(1000);
        Buffer across = Contents.holding(importer.open(), bytes);
        Lease lease = part.leaseForReading()) {
      across.copyTo(part);
      Transfer lent;
      try (var _ = exporter.pause()) {
        part.copyToAsync(beside);
        lent = part.copyToAsync(across);
        assertThat(lent.await(Duration.ofMillis(50))).isFalse();
        assertThat(lender.loans).hasSize(1);
      }
      lent.await();
      try (var _ = importer.pause()) {
        importer.copiesUntilFailure.set(0);
        lent = part.copyToAsync(across);
        assertThat(part.copyToAsync(beside).await(Duration.ofMillis(50))).isFalse();
      }
      Contents.assertHolds(part, bytes); // The loan's failure is not its source's.
      assertThatThrownBy(lent::await).hasMessage("COPY_FAILED");
      across.copyRegionsTo(part, List.of(new Region(0, 10, 4, 3, 4, 8)));
      Contents.assertHolds(beside, bytes);
      List<Region> all = List.of(Region.of(lease.offset(), 0, 1000));
      assertThat(lender.loans)
          .containsExactly(all, all, all, List.of(Region.of(lease.offset() + 10, 0, 20)));
    }
  }

  @ParameterizedTest(name = "same GPU: {0}, refused: {1}")
  @CsvSource({
    "true,false,DIRECT,exported",
    "true,true,STAGED,IMPORT_REFUSED",
    "false,false,STAGED,neither"
  })
  void twoApisOnOneGpuCopyThroughExportedMemory(
      boolean same, boolean refused, Route.Kind kind, String via) {
    LateDriver exporter = new LateDriver();
    LateDriver importer = new LateDriver();
    List<Chunk> descriptors = new ArrayList<>();
    exporter.exchange = new Exchange(new UUID(0, 1), null, descriptors);
    importer.exchange = new Exchange(new UUID(0, same ? 1 : 2), importer, descriptors);
    importer.attachFailure = refused ? new UnsupportedOperationException("IMPORT_REFUSED") : null;
    Device vulkan = exporter.open();
    Device cuda = importer.open();
    byte[] bytes = Contents.random(4, MIB);
    try (Buffer a = Contents.holding(vulkan, bytes);
        Buffer b = a.copyToNew(cuda);
        Buffer c = b.copyToNew(vulkan)) {
      Contents.assertHolds(c, bytes);
    }
    assertThat(vulkan.routeTo(cuda).kind()).isEqualTo(kind);
    assertThat(cuda.routeTo(vulkan).via()).contains(via);
    assertThat(descriptors).hasSize(same ? 1 : 0);
    vulkan.trim();
    cuda.trim();
    assertThat(importer.openChunks).hasValue(0);
  }
}
