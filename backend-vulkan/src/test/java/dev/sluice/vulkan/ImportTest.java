package dev.sluice.vulkan;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.params.provider.Arguments.arguments;
import static org.lwjgl.system.MemoryUtil.memPutInt;
import static org.lwjgl.vulkan.VK11.*;

import dev.sluice.DeviceException;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.CommandQueue;
import dev.sluice.spi.QueueDriver;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.lwjgl.vulkan.VkImportMemoryHostPointerInfoEXT;
import org.lwjgl.vulkan.VkMemoryAllocateInfo;
import org.lwjgl.vulkan.VkMemoryHostPointerPropertiesEXT;

@Tag("any-mode")
@ExtendWith(Lavapipe.class)
class ImportTest {
  private static final int PAGE = 4096;

  private final MemorySegment pages = Arena.ofAuto().allocate(4 * PAGE, PAGE);

  @ParameterizedTest
  @CsvSource({
    "0, 4096, 0, 1",
    "1, 1, 0, 1",
    "4095, 2, 0, 2",
    "4097, 8191, 1, 2",
    "4097, 8192, 1, 3"
  })
  void importsExactlyTheEnclosingPages(int offset, int bytes, long firstPage, long pageCount) {
    QueueDriver driver = Lavapipe.driver(0);
    Chunk own = driver.allocate(bytes);
    byte[] data = new byte[bytes];
    new Random(offset).nextBytes(data);
    MemorySegment from = pages.asSlice(offset, bytes).copyFrom(MemorySegment.ofArray(data));
    MemorySegment around = Arena.ofAuto().allocate(bytes + 6);

    List<PageRange> imports = new ArrayList<>();
    Spy.on(
        "vkAllocateMemory",
        (args, real) -> {
          var info = VkMemoryAllocateInfo.create(args[1]);
          long address = VkImportMemoryHostPointerInfoEXT.npHostPointer(info.pNext());
          imports.add(new PageRange(address, info.allocationSize()));
          return real.getAsLong();
        });
    Chunk source = driver.attach(from);
    assertThat(imports)
        .containsExactly(new PageRange(pages.address() + firstPage * PAGE, pageCount * PAGE));

    Chunk target = driver.attach(around.asSlice(3, bytes));
    CommandQueue queue = driver.createQueue();
    queue.copy(source, 0, own, 0, bytes);
    queue.copy(own, 0, target, 0, bytes);
    queue.fence().await();
    byte[] expected = new byte[bytes + 6];
    System.arraycopy(data, 0, expected, 3, bytes);
    assertThat(around.toArray(JAVA_BYTE)).isEqualTo(expected);
    List.of(source, target, own).forEach(Chunk::release);
  }

  @Test
  void aUnitLargerThanAPageNeverReachesOtherPages() {
    int unit = 16 * PAGE;
    assertThat(PageRange.enclosing(unit + 5, unit - 10, unit, PAGE))
        .isEqualTo(new PageRange(unit, unit));
    assertThatThrownBy(() -> PageRange.enclosing(unit + PAGE, unit - PAGE, unit, PAGE))
        .isInstanceOf(DeviceException.class)
        .hasMessageContaining("64 KiB");
    assertThatThrownBy(() -> PageRange.enclosing(unit, unit - PAGE, unit, PAGE))
        .isInstanceOf(DeviceException.class);
  }

  @Test
  void thePointersMemoryTypesAreHonoured() {
    Spy.on(
        "vkGetMemoryHostPointerPropertiesEXT",
        (args, _) -> {
          memPutInt(args[3] + VkMemoryHostPointerPropertiesEXT.MEMORYTYPEBITS, ~1);
          return VK_SUCCESS;
        });
    assertThatThrownBy(() -> Lavapipe.driver(0).attach(pages))
        .isInstanceOf(UnsupportedOperationException.class)
        .hasMessageContaining("no suitable memory type");
    assertThat(Spy.calls("vkAllocateMemory")).isZero();
  }

  @ParameterizedTest
  @MethodSource
  void onlyARefusalThatCannotChangeIsUnsupported(String call, int result, Class<?> type) {
    Spy.fail(call, result);
    assertThatThrownBy(() -> Lavapipe.driver(0).attach(pages))
        .isInstanceOf(type)
        .hasMessageContainingAll(call, Results.name(result));
    Spy.reset();
    Lavapipe.driver(0).attach(pages).release();
  }

  static List<Arguments> onlyARefusalThatCannotChangeIsUnsupported() {
    String query = "vkGetMemoryHostPointerPropertiesEXT";
    return List.of(
        arguments(query, VK_ERROR_INVALID_EXTERNAL_HANDLE, UnsupportedOperationException.class),
        arguments(query, VK_ERROR_OUT_OF_HOST_MEMORY, OutOfPoolMemoryException.class),
        arguments("vkAllocateMemory", VK_ERROR_INVALID_EXTERNAL_HANDLE, DeviceException.class),
        arguments("vkAllocateMemory", VK_ERROR_UNKNOWN, DeviceException.class),
        arguments(
            "vkAllocateMemory", VK_ERROR_OUT_OF_DEVICE_MEMORY, OutOfPoolMemoryException.class));
  }

  @Test
  void anImportPastTheLargestBufferIsALackOfMemory() {
    assertThatThrownBy(() -> Lavapipe.driver(0).attach(pages.reinterpret(1L << 45)))
        .isInstanceOf(OutOfPoolMemoryException.class)
        .hasMessageContaining("largest buffer");
  }
}
