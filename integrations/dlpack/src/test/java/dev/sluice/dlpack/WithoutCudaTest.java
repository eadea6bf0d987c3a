package dev.sluice.dlpack;

import static org.assertj.core.api.Assertions.assertThat;

import dev.sluice.Buffer;
import dev.sluice.Pool;
import dev.sluice.testsupport.ChildJvm;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import org.junit.jupiter.api.Test;

class WithoutCudaTest {
  @Test
  void hostBuffersNeedNoJCuda() throws Exception {
    ChildJvm jvm = new ChildJvm().withoutJars("jcuda.*").withoutModule("backend-cuda");
    assertThat(jvm.run(RoundTrip.class)).containsExactly("[4.0, 5.0, 6.0]", "live 0, JCuda null");
  }

  static final class RoundTrip {
    void main() {
      MemorySegment tensor;
      try (Buffer buffer = Pool.HOST.allocate(2 * 3 * 4)) {
        buffer.writeArray(0, new float[] {1, 2, 3, 4, 5, 6});
        tensor = DLPack.export(buffer, Layout.of(DataType.FLOAT32, 2, 3));
      }
      // Pass tensor to a native function that takes a DLManagedTensorVersioned*, or:
      float[] row = new float[3];
      try (ImportedTensor imported = DLPack.importTensor(tensor)) {
        imported.buffer().readArray(3 * 4, row);
      }
      System.out.println(Arrays.toString(row));
      System.out.printf(
          "live %d, JCuda %s%n",
          Pool.HOST.device(0).stats().liveBytes(),
          ClassLoader.getSystemResource("jcuda/Pointer.class"));
    }
  }
}
