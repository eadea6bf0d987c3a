package dev.sluice.core;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Scope;
import dev.sluice.internal.Engine;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ScopeEntryTest {
  private final Scope model = Scope.open("model");
  private final Scope request = model.child("request");

  @AfterEach
  void close() {
    model.close();
    assertThat(entered()).isNull();
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void entriesNest(boolean isVirtual) throws Exception {
    on(
        isVirtual ? Thread.ofVirtual() : Thread.ofPlatform(),
        () -> {
          try (var _ = model.enter()) {
            try (var _ = request.enter();
                var _ = request.enter()) {
              Thread.sleep(1); // A virtual thread leaves its carrier.
              assertThat(entered()).isSameAs(request);
            }
            assertThat(entered()).isSameAs(model);
          }
          assertThat(entered()).isNull();
          return null;
        });
  }

  @Test
  void anotherThreadNeitherInheritsNorClosesAnEntry() throws Exception {
    try (Scope.Entry entry = request.enter()) {
      assertThat(on(Thread.ofPlatform(), ScopeEntryTest::entered)).isNull();
      on(
          Thread.ofVirtual(),
          () ->
              assertThatThrownBy(entry::close)
                  .isInstanceOf(WrongThreadException.class)
                  .hasMessageContaining("model/request"));
      assertThat(entered()).isSameAs(request);
    }
  }

  @Test
  void entriesCloseInnermostFirstAndOnce() {
    try (Scope.Entry outer = model.enter()) {
      Scope.Entry inner = request.enter();
      assertThatIllegalStateException()
          .isThrownBy(outer::close)
          .withMessageContaining("leave the scope model/request first");
      inner.close();
      inner.close();
      assertThat(entered()).isSameAs(model);
    }
  }

  @Test
  void aClosedScopeCanBeLeftButNotEntered() {
    try (var _ = request.enter()) {
      model.close();
    }
    assertThatIllegalStateException().isThrownBy(request::enter).withMessageContaining("closed");
  }

  private static Scope entered() {
    return Engine.get().enteredScope();
  }

  private static <T> T on(Thread.Builder thread, Callable<T> work) throws Exception {
    FutureTask<T> task = new FutureTask<>(work);
    thread.start(task);
    return task.get();
  }
}
