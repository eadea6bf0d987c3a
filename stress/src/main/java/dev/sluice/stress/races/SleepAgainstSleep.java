package dev.sluice.stress.races;

import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.Expect;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.LL_Result;

/** Two threads that sleep and wake one scope leave its books straight. */
@JCStressTest
@Outcome(id = "right, intact", expect = Expect.ACCEPTABLE)
@Outcome(expect = Expect.FORBIDDEN)
@State
public class SleepAgainstSleep {
  private final Sleeper sleeper = new Sleeper();

  @Actor
  public void sleep() {
    sleeper.sleepAndWake();
  }

  @Actor
  public void sleepToo(LL_Result result) {
    sleeper.sleepAndWake();
    result.r1 = Tenancy.holds(sleeper.buffer, Tenancy.FIRST) ? "right" : "wrong bytes";
  }

  @Arbiter
  public void inspect(LL_Result result) {
    result.r2 = sleeper.inspect(Tenancy.FIRST);
  }
}
