package dev.sluice.dlpack;

import static dev.sluice.dlpack.DataType.FLOAT32;
import static dev.sluice.dlpack.DataType.INT32;
import static dev.sluice.dlpack.DataType.UINT8;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Lease;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Sluice;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.Consumer;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

/** The offsets here are written out, as {@code offsetof} gives them for {@code dlpack.h} 1.1. */
@ExtendWith(Library.class)
class HostTest {
  private static final Device HOST = Pool.HOST.device(0);

  private final Arena arena = Arena.ofConfined();
  private final long deletedBefore = Library.call("deleted");

  @AfterEach
  void nothingStaysLive() {
    arena.close();
    assertThat(HOST.stats().liveBytes()).isZero();
    assertThat(Library.call("failed")).isZero();
  }

  @Test
  void bothStructsHaveThePublishedLayout() {
    Layout layout = Layout.of(new DataType(2, 16, 3), 2, 5).withStrides(1, 2).withByteOffset(6);
    try (Buffer buffer = HOST.allocate(66);
        Lease lease = buffer.lease()) {
      MemorySegment versioned = DLPack.export(buffer, layout);
      MemorySegment legacy = DLPack.exportLegacy(buffer, layout);
      assertThat(versioned.asSlice(0, 8).toArray(JAVA_INT)).containsExactly(1, 1);
      assertThat(versioned.get(JAVA_LONG, 24)).isZero();
      for (MemorySegment tensor : new MemorySegment[] {versioned.asSlice(32), legacy}) {
        assertThat(tensor.get(JAVA_LONG, 0)).isEqualTo(lease.segment().address() + 6);
        assertThat(tensor.asSlice(8, 12).toArray(JAVA_INT)).containsExactly(1, 0, 2);
        assertThat(tensor.asSlice(20, 2).toArray(JAVA_BYTE)).containsExactly(2, 16);
        assertThat(tensor.get(JAVA_SHORT, 22)).isEqualTo((short) 3);
        assertThat(tensor.get(ADDRESS, 24).reinterpret(16).toArray(JAVA_LONG))
            .containsExactly(2, 5);
        assertThat(tensor.get(ADDRESS, 32).reinterpret(16).toArray(JAVA_LONG))
            .containsExactly(1, 2);
        assertThat(tensor.get(JAVA_LONG, 40)).isZero();
      }
      Library.call("delete_on_new_thread", versioned);
      Library.call("delete_legacy", legacy);
    }
  }

  @Test
  void anExportStaysInPlaceUntilANativeThreadDeletesIt() {
    Buffer hole = HOST.allocate(1 << 20);
    long address;
    try (Buffer buffer = HOST.allocate(1 << 20)) {
      buffer.writeArray(0, new int[] {0, 1, 2, 3, 4, 5});
      Layout upsideDown = Layout.of(INT32, 2, 3).withStrides(-3, 1).withByteOffset(12);
      address = DLPack.export(buffer, upsideDown).address();
    }
    hole.close();
    HOST.compact();
    assertThat(Sluice.findLeaks()).isEmpty();
    MemorySegment tensor = MemorySegment.ofAddress(address);
    try (Buffer next = HOST.allocateZeroed(2 << 20)) {
      assertThat(Library.call("element", tensor, 0L, 2L)).isEqualTo(5);
      assertThat(Library.call("element", tensor, 1L, 1L)).isEqualTo(1);
    }
    assertThat(HOST.stats().liveBytes()).isEqualTo(1 << 20);
    Library.call("delete_on_new_thread", tensor);
  }

  @Test
  void anExportEndsOnlyOnce() {
    try (Buffer buffer = HOST.allocate(4)) {
      MemorySegment tensor = DLPack.export(buffer, Layout.of(INT32));
      DLPack.discard(tensor);
      DLPack.discard(tensor);
      Library.call("delete_on_new_thread", tensor);
      assertThat(HOST.stats().liveBytes()).isEqualTo(4);
    }
  }

  @Test
  void anErrorInTheDeleterDoesNotReachNativeCode() {
    int[] closes = {0};
    Lease failing =
        proxy(
            Lease.class,
            (_, _, _) -> {
              closes[0]++;
              throw new AssertionError("thrown on purpose");
            });
    try (Buffer real = HOST.allocate(4)) {
      Buffer buffer =
          proxy(
              Buffer.class,
              (_, method, arguments) ->
                  method.getName().equals("lease") ? failing : method.invoke(real, arguments));
      Library.call("delete_on_new_thread", DLPack.export(buffer, Layout.of(INT32)));
    }
    assertThat(closes).containsExactly(1);
  }

  @Test
  void readOnlyBytesStayReadOnly(@TempDir Path folder) throws Exception {
    Layout layout = Layout.of(UINT8, 3);
    try (Buffer mapped = Buffer.map(Files.write(folder.resolve("f"), new byte[] {1, 2, 3}));
        Buffer writable = mapped.copyToNew(HOST)) {
      for (MemorySegment tensor :
          new MemorySegment[] {
            DLPack.export(mapped, layout), DLPack.exportForReading(writable, layout)
          }) {
        assertThat(tensor.get(JAVA_LONG, 24)).isEqualTo(1);
        try (ImportedTensor imported = DLPack.importTensor(tensor)) {
          byte[] bytes = new byte[3];
          imported.buffer().readArray(0, bytes);
          assertThat(bytes).containsExactly(1, 2, 3);
          assertThat(imported.isReadOnly()).isTrue();
          assertThatIllegalArgumentException().isThrownBy(() -> imported.buffer().fill((byte) 0));
        }
      }
      assertThatIllegalArgumentException()
          .isThrownBy(() -> DLPack.exportLegacy(mapped, layout))
          .withMessageContaining("read-only");
    }
  }

  @Test
  void aLayoutMustLieInItsBufferAndBeAligned() {
    Buffer buffer = HOST.allocate(16);
    Layout pair = Layout.of(FLOAT32, 2);
    for (Layout outside :
        new Layout[] {pair.withByteOffset(12), pair.withStrides(4), pair.withStrides(-1)}) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> DLPack.export(buffer, outside))
          .withMessageContaining("the buffer has 16");
    }
    assertThatIllegalArgumentException()
        .isThrownBy(() -> DLPack.export(buffer, pair.withByteOffset(2)))
        .withMessageContaining("not aligned to 4");
    buffer.close();
    assertThatIllegalStateException().isThrownBy(() -> DLPack.export(buffer, pair));
  }

  @Test
  void anEmptyTensorHasNoDataAndHoldsNothingOnceImported() {
    MemorySegment tensor;
    try (Buffer buffer = HOST.allocate(8)) {
      tensor = DLPack.exportLegacy(buffer, Layout.of(INT32, 3, 0));
    }
    assertThat(tensor.get(JAVA_LONG, 0)).isZero();
    try (ImportedTensor imported = DLPack.importLegacy(tensor)) {
      assertThat(imported.layout().shape()).containsExactly(3, 0);
      assertThat(imported.buffer().size()).isZero();
      assertThat(HOST.stats().liveBytes()).isZero();
    }
  }

  @Test
  void threeGibibytesMakeTheRoundTrip() {
    Layout layout = Layout.of(FLOAT32, 3, 1L << 28);
    assumeTrue(HOST.freeBytes() > 4L << 30, "the machine cannot spare 3 GiB");
    try (Buffer buffer = HOST.allocate(3L << 30);
        ImportedTensor imported = DLPack.importLegacy(DLPack.exportLegacy(buffer, layout))) {
      imported.buffer().writeArray((3L << 30) - 4, new int[] {42});
      int[] last = {0};
      buffer.readArray((3L << 30) - 4, last);
      assertThat(last).containsExactly(42);
      assertThat(imported.layout()).isEqualTo(layout);
    }
  }

  @Test
  void theProducersDeleterRunsAfterTheLastHandle() throws Exception {
    Buffer slice;
    try (ImportedTensor imported = DLPack.importTensor(produce())) {
      assertThat(imported.layout()).isEqualTo(Layout.of(INT32, 2, 3));
      slice = imported.buffer().slice(20, 4);
    }
    int[] last = {0};
    slice.readArray(0, last);
    assertThat(last).containsExactly(6);
    assertThat(deleted()).isZero();
    Thread.ofVirtual().start(slice::close).join();
    assertThat(deleted()).isEqualTo(1);
  }

  @Test
  void anImportSpansItsLowestElementToItsHighest() {
    MemorySegment tensor = produce();
    tensor.set(ADDRESS, 64, arena.allocateFrom(JAVA_LONG, -3, 1));
    tensor.set(JAVA_LONG, 72, 16);
    tensor.set(JAVA_LONG, 16, 0); // A producer need not give a deleter.
    try (ImportedTensor imported = DLPack.importTensor(tensor)) {
      int[] values = new int[(int) imported.buffer().size() / 4];
      imported.buffer().readArray(0, values);
      assertThat(values).containsExactly(1, 2, 3, 4, 5, 6);
      assertThat(imported.layout())
          .isEqualTo(Layout.of(INT32, 2, 3).withStrides(-3, 1).withByteOffset(12));
    }
  }

  @Test
  void aRefusedTensorIsNamedAndDeleted() {
    refuses("DLPack 2.7", tensor -> tensor.set(JAVA_INT, 0, 2));
    refuses("DLDeviceType 8", tensor -> tensor.set(JAVA_INT, 40, 8));
    refuses("not -1", tensor -> tensor.set(JAVA_INT, 48, -1));
    refuses("not 2147483647", tensor -> tensor.set(JAVA_INT, 48, Integer.MAX_VALUE));
    refuses("0 lanes", tensor -> tensor.set(JAVA_SHORT, 54, (short) 0));
    refuses("code 17 with 32 bits", tensor -> tensor.set(JAVA_BYTE, 52, (byte) 17));
    refuses("shape is NULL", tensor -> tensor.set(JAVA_LONG, 56, 0));
    refuses("negative", tensor -> tensor.set(ADDRESS, 56, arena.allocateFrom(JAVA_LONG, 2, -3)));
    refuses(
        "overflows", tensor -> tensor.set(ADDRESS, 56, arena.allocateFrom(JAVA_LONG, 1L << 62, 4)));
    refuses("data 0x0", tensor -> tensor.set(JAVA_LONG, 32, 0));
    refuses("cannot lie", tensor -> tensor.set(JAVA_LONG, 32, Long.MAX_VALUE - 8));
    refuses("18446744073709551615", tensor -> tensor.set(JAVA_LONG, 72, -1));
    refuses("cannot lie", tensor -> tensor.set(JAVA_LONG, 72, Long.MAX_VALUE));
    refuses(
        "cannot lie",
        tensor -> tensor.set(ADDRESS, 64, arena.allocateFrom(JAVA_LONG, -(1L << 58), 1)));
    refuses(
        "padded",
        tensor -> {
          tensor.set(JAVA_LONG, 24, 4);
          tensor.set(JAVA_BYTE, 53, (byte) 4);
        });
  }

  @Test
  void aTensorPastTheLimitIsDeleted() {
    HOST.setLimit(8);
    try {
      assertThatThrownBy(() -> DLPack.importTensor(produce()))
          .isInstanceOf(OutOfPoolMemoryException.class);
    } finally {
      HOST.setLimit(Long.MAX_VALUE);
    }
    assertThat(deleted()).isEqualTo(1);
  }

  @Test
  void whatCannotBeAStructIsNotRead() {
    for (MemorySegment pointer :
        new MemorySegment[] {
          MemorySegment.NULL,
          MemorySegment.ofAddress(3),
          MemorySegment.ofArray(new long[10]),
          arena.allocate(64, 8)
        }) {
      assertThatIllegalArgumentException().isThrownBy(() -> DLPack.importTensor(pointer));
    }
  }

  /** Returns a 2 × 3 matrix of the numbers 1 to 6, with no strides, from a later minor version. */
  private MemorySegment produce() {
    MemorySegment tensor = arena.allocate(80, 8);
    tensor.set(JAVA_INT, 0, 1);
    tensor.set(JAVA_INT, 4, 7);
    tensor.set(ADDRESS, 16, Library.find("count_deletion"));
    tensor.set(ADDRESS, 32, arena.allocateFrom(JAVA_INT, 0, 1, 2, 3, 4, 5, 6));
    tensor.set(JAVA_INT, 40, 1);
    tensor.set(JAVA_INT, 48, 2);
    tensor.set(JAVA_BYTE, 53, (byte) 32);
    tensor.set(JAVA_SHORT, 54, (short) 1);
    tensor.set(ADDRESS, 56, arena.allocateFrom(JAVA_LONG, 2, 3));
    tensor.set(JAVA_LONG, 72, 4);
    return tensor;
  }

  private void refuses(String reason, Consumer<MemorySegment> damage) {
    MemorySegment tensor = produce();
    damage.accept(tensor);
    long before = deleted();
    assertThatIllegalArgumentException()
        .isThrownBy(() -> DLPack.importTensor(tensor))
        .withMessageContaining(reason);
    assertThat(deleted()).as(reason).isEqualTo(before + 1);
  }

  private long deleted() {
    return Library.call("deleted") - deletedBefore;
  }

  private static <T> T proxy(Class<T> type, InvocationHandler handler) {
    return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler));
  }
}
