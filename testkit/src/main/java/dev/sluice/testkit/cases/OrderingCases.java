package dev.sluice.testkit.cases;

import static dev.sluice.testkit.fixture.Fixture.MEDIUM;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Staging;
import dev.sluice.Transfer;
import dev.sluice.testkit.fixture.Check;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.Consumer;

/** Transfers that nobody awaits, which must act as if they ran in the order of the calls. */
record OrderingCases(Device from, Device to) {
  void addTo(Suite suite) {
    suite.add("a chain of copies needs no wait, even as its links close", this::chain);
    suite.add("a write waits for an earlier copy that reads", this::writeAfterRead);
    suite.add("a write waits for an earlier copy that writes", this::writeAfterWrite);
    suite.add("a closed target is not reused before its copy ends", this::closedTarget);
    suite.add("a copy ends though nobody awaits it", this::unattended);
  }

  private void chain(Fixture f) {
    for (Staging first : List.of(Staging.AUTO, Staging.FORCE)) {
      MemorySegment data = f.data(MEDIUM);
      Buffer a = f.holding(from, data);
      Buffer b = f.allocate(to, MEDIUM);
      Buffer c = f.allocate(from, MEDIUM);
      Buffer d = f.allocate(to, MEDIUM);
      a.copyToAsync(b, first);
      b.copyToAsync(c);
      b.close();
      c.copyToAsync(d);
      a.close();
      c.close();
      f.allocate(from, MEDIUM).fill((byte) 1);
      f.allocate(to, MEDIUM).fill((byte) 2);
      Check.holds("the end of the chain", d, data);
    }
  }

  private void writeAfterRead(Fixture f) {
    MemorySegment tail = f.zeros(100).fill((byte) 7);
    for (Consumer<Buffer> overwrite : overwrites(f, from, tail)) {
      MemorySegment data = f.data(MEDIUM);
      Buffer source = f.holding(from, data);
      Buffer end = f.slice(source, MEDIUM - 100, 100);
      Buffer target = f.allocate(to, MEDIUM);
      source.copyToAsync(target);
      overwrite.accept(end);
      Check.holds("the target", target, data);
      Check.holds("the end of the source", end, tail);
    }
  }

  private void writeAfterWrite(Fixture f) {
    MemorySegment tail = f.zeros(100).fill((byte) 7);
    for (Consumer<Buffer> overwrite : overwrites(f, to, tail)) {
      MemorySegment expected = f.data(MEDIUM);
      Buffer target = f.allocate(to, MEDIUM);
      Buffer end = f.slice(target, MEDIUM - 100, 100);
      f.holding(from, expected).copyToAsync(target);
      overwrite.accept(end);
      expected.asSlice(MEDIUM - 100).copyFrom(tail);
      Check.holds("the target", target, expected);
    }
  }

  /** Each way to set a few bytes to 7: quick, and so apt to overtake a copy that ends there. */
  private static List<Consumer<Buffer>> overwrites(Fixture f, Device device, MemorySegment sevens) {
    Buffer near = f.holding(device, sevens);
    return List.of(
        end -> end.write(0, sevens), end -> end.fill((byte) 7), near::copyTo, near::copyToAsync);
  }

  private void closedTarget(Fixture f) {
    Buffer target = f.allocate(to, MEDIUM);
    MemorySegment data = f.data(MEDIUM);
    Transfer transfer = f.holding(from, f.data(MEDIUM)).copyToAsync(target);
    target.close();
    Buffer next = f.holding(to, data);
    transfer.await();
    Check.holds("the next buffer", next, data);
  }

  private void unattended(Fixture f) {
    MemorySegment data = f.data(MEDIUM);
    Buffer there = f.allocate(to, MEDIUM);
    Buffer back = f.allocate(from, MEDIUM);
    f.holding(from, data).copyToAsync(there);
    Check.eventually(there.copyToAsync(back)::isDone, "a dependent copy ends by itself");
    Check.holds("the copy of a copy", back, data);
  }
}
