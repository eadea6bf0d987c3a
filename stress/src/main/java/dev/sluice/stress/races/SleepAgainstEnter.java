package dev.sluice.stress.races;

import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.Expect;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.LL_Result;

/** A thread that enters a scope wakes it, whenever the sleep comes. */
@JCStressTest
@Outcome(id = "written, intact", expect = Expect.ACCEPTABLE)
@Outcome(expect = Expect.FORBIDDEN)
@State
public class SleepAgainstEnter {
  private final Sleeper sleeper = new Sleeper();

  @Actor
  public void sleep() {
    sleeper.sleepAndWake();
  }

  @Actor
  public void enter(LL_Result result) {
    try (var _ = sleeper.scope.enter()) {
      sleeper.buffer.fill(Tenancy.NEXT);
      result.r1 = "written";
    }
  }

  @Arbiter
  public void inspect(LL_Result result) {
    result.r2 = sleeper.inspect(Tenancy.NEXT);
  }
}
