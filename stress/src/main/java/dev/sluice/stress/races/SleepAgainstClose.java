package dev.sluice.stress.races;

import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.Expect;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.LL_Result;

/** A block that is closed while its scope sleeps or wakes is freed once. */
@JCStressTest
@Outcome(
    id = {"completed, intact", "refused, intact"},
    expect = Expect.ACCEPTABLE)
@Outcome(expect = Expect.FORBIDDEN)
@State
public class SleepAgainstClose {
  private final Sleeper sleeper = new Sleeper();

  private final Tenancy tenancy = new Tenancy(sleeper.buffer);

  @Actor
  public void close() {
    tenancy.closeAndReuse();
  }

  @Actor
  public void sleep(LL_Result result) {
    result.r1 =
        tenancy.use(
            () -> {
              sleeper.sleepAndWake();
              return Tenancy.holds(sleeper.buffer, Tenancy.FIRST);
            });
  }

  @Arbiter
  public void inspect(LL_Result result) {
    sleeper.scope.close();
    result.r2 =
        sleeper.scope.sleepStats().sleepingBytes() == 0 ? tenancy.inspectNext() : "still counted";
  }
}
