package dev.sluice.djl;

import static org.assertj.core.api.Assertions.assertThat;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import dev.sluice.Scope;
import dev.sluice.testsupport.ChildJvm;
import dev.sluice.testsupport.Outcome;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** PyTorch joins its workers and frees tensors from static destructors, after the JVM has gone. */
@Tag("allocator")
class AllocatorExitTest {
  @ParameterizedTest
  @ValueSource(strings = {"return", "exit", "halt"})
  void theProcessEndsCleanly(String way, @TempDir Path folder) throws Exception {
    TorchAllocatorTest.install();
    Outcome outcome =
        new ChildJvm()
            .in(folder)
            .option("-XX:+UseSerialGC")
            .mergingErrors()
            .outcomeOf(Child.class.getName(), way);
    assertThat(outcome.status()).as(outcome.output()).isZero();
    assertThat(outcome.output())
        .contains(way.equals("halt") ? "ending" : "the hook got the same output");
  }

  static final class Child {
    private Child() {}

    static void main(String[] way) throws Throwable {
      TorchAllocator.install();
      NDManager manager = NDManager.newBaseManager("PyTorch");
      Model forking = Scripts.forking();
      ByteBuffer expected = Scripts.run(forking, 100_000);
      try (var _ = Scope.open("open for good").enter()) {
        NativeFrees.atExit(manager.ones(new Shape(10)));
        NativeFrees.atExit(manager.ones(new Shape(1_000_000)));
      }
      NDArray closedLate = manager.ones(new Shape(1_000_000));
      Runtime.getRuntime()
          .addShutdownHook(
              new Thread(
                  () -> {
                    closedLate.close();
                    // Some of these runs come after Sluice's own hook.
                    for (int i = 0; i < 50; i++) {
                      assertThat(Scripts.run(forking, 100_000)).isEqualTo(expected);
                    }
                    System.out.println("the hook got the same output");
                  }));
      System.out.println("ending");
      switch (way[0]) {
        case "exit" -> System.exit(0);
        case "halt" -> Runtime.getRuntime().halt(0);
        default -> {}
      }
    }
  }
}
