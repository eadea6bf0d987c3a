package dev.sluice.stress.races;

import dev.sluice.Buffer;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.Expect;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.LL_Result;

/** A transfer into a scope that falls asleep arrives whole. */
@JCStressTest
@Outcome(id = "copied, intact", expect = Expect.ACCEPTABLE)
@Outcome(expect = Expect.FORBIDDEN)
@State
public class SleepAgainstTransfer {
  private final Sleeper sleeper = new Sleeper();

  @Actor
  public void sleep() {
    sleeper.sleepAndWake();
  }

  @Actor
  public void copy(LL_Result result) {
    try (Buffer source = Tenancy.HOST.allocate(sleeper.buffer.size())) {
      source.fill(Tenancy.NEXT);
      source.copyToAsync(sleeper.buffer).await();
      result.r1 = "copied";
    }
  }

  @Arbiter
  public void inspect(LL_Result result) {
    result.r2 = sleeper.inspect(Tenancy.NEXT);
  }
}
