package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Check.refuses;
import static dev.sluice.testkit.fixture.Fixture.MEDIUM;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.OutOfPoolMemoryException;
import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;

/** Scopes: what they close, what outlives them, and their budgets. */
record ScopeCases(Device device) {
  private static final long SIZE = 1001;

  void addTo(Suite suite) {
    suite.add("a scope closes its buffers, slices and children", this::closes);
    suite.add("a released buffer, a lease and a transfer outlive their scope", this::outlives);
    suite.add("a scope at its limit does not fail the others", this::budgets);
  }

  private void closes(Fixture f) {
    long live = device.stats().liveBytes();
    Scope model = f.own(Scope.open("model"));
    Scope request = model.child("request");
    Buffer slice = model.allocate(device, SIZE).slice(1, 10);
    request.take(device.allocate(MEDIUM));
    Check.equal("the parent's liveBytes", model.liveBytes(), SIZE + MEDIUM);
    Check.equal("the child's liveBytes", request.liveBytes(), MEDIUM);
    model.close();
    Check.equal("the device's liveBytes", device.stats().liveBytes(), live);
    refuses("a slice", IllegalStateException.class, () -> slice.fill((byte) 0));
    refuses("the child", IllegalStateException.class, () -> request.allocate(device, 1));
  }

  private void outlives(Fixture f) {
    long live = device.stats().liveBytes();
    MemorySegment data = f.data(MEDIUM);
    Buffer result;
    try (Scope scope = Scope.open("request")) {
      f.own(scope.allocate(device, SIZE).lease());
      Buffer input = scope.allocate(Pool.HOST.device(0), MEDIUM);
      input.write(0, data);
      result = f.own(scope.release(scope.allocate(device, MEDIUM)));
      input.copyToAsync(result);
    }
    Check.holds("the released buffer", result, data);
    Check.equal("liveBytes", device.stats().liveBytes(), live + SIZE + MEDIUM);
  }

  private void budgets(Fixture f) {
    Scope server = f.own(Scope.open("server"));
    Scope greedy = server.child("greedy");
    Scope modest = server.child("modest");
    greedy.setLimit(2 * SIZE);
    Buffer first = greedy.allocate(device, 2 * SIZE);
    String message =
        refuses("one more byte", OutOfPoolMemoryException.class, () -> greedy.allocate(device, 1));
    Check.that(message.contains("server/greedy"), "this names the scope: " + message);
    modest.allocate(device, 3 * SIZE);

    server.setLimit(server.liveBytes());
    refuses(
        "passing the parent's", OutOfPoolMemoryException.class, () -> modest.allocate(device, 1));
    first.close();
    modest.allocate(device, 2 * SIZE);
    Check.equal("the parent's liveBytes", server.liveBytes(), 5 * SIZE);
  }
}
