package dev.sluice.stress.races;

import dev.sluice.Scope;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.Expect;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.LL_Result;

/** A buffer that goes in and out of a closing scope is freed once, by whoever has it last. */
@JCStressTest
@Outcome(
    id = {"completed, intact", "refused, intact"},
    expect = Expect.ACCEPTABLE)
@Outcome(expect = Expect.FORBIDDEN)
@State
public class CloseAgainstHandOver {
  private final Tenancy tenancy = new Tenancy();
  private final Scope closing = Scope.open("closing");
  private final Scope other = Scope.open("other");

  @Actor
  public void close() {
    tenancy.closeAndReuse(closing::close);
  }

  @Actor
  public void use(LL_Result result) {
    result.r1 =
        tenancy.use(
            () -> {
              closing.take(tenancy.first).slice(0, 1).fill(Tenancy.FIRST);
              return Tenancy.holds(other.take(tenancy.first), Tenancy.FIRST);
            });
  }

  @Arbiter
  public void inspect(LL_Result result) {
    other.close();
    tenancy.first.close();
    boolean areEmpty = closing.liveBytes() == 0 && other.liveBytes() == 0;
    result.r2 = areEmpty ? tenancy.inspectNext() : "still charged";
  }
}
