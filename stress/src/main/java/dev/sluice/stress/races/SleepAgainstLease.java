package dev.sluice.stress.races;

import dev.sluice.Lease;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import org.openjdk.jcstress.annotations.Actor;
import org.openjdk.jcstress.annotations.Arbiter;
import org.openjdk.jcstress.annotations.Expect;
import org.openjdk.jcstress.annotations.JCStressTest;
import org.openjdk.jcstress.annotations.Outcome;
import org.openjdk.jcstress.annotations.State;
import org.openjdk.jcstress.infra.results.LL_Result;

/** A write through a lease's address is not lost while its pages move to a file. */
@JCStressTest
@Outcome(id = "seen, intact", expect = Expect.ACCEPTABLE)
@Outcome(expect = Expect.FORBIDDEN)
@State
public class SleepAgainstLease {
  private final Sleeper sleeper = new Sleeper();

  @Actor
  public void sleep() {
    sleeper.sleepAndWake();
  }

  @Actor
  public void write(LL_Result result) {
    try (Lease lease = sleeper.buffer.lease()) {
      MemorySegment bytes = lease.segment();
      result.r1 = "seen";
      for (long at = 0; at < bytes.byteSize(); at++) {
        if (bytes.get(ValueLayout.JAVA_BYTE, at) != Tenancy.FIRST) {
          result.r1 = "wrong bytes";
        }
        bytes.set(ValueLayout.JAVA_BYTE, at, Tenancy.NEXT);
      }
    }
  }

  @Arbiter
  public void inspect(LL_Result result) {
    result.r2 = sleeper.inspect(Tenancy.NEXT);
  }
}
