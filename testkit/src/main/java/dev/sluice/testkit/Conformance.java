package dev.sluice.testkit;

import dev.sluice.Device;
import dev.sluice.testkit.cases.DeviceCases;
import dev.sluice.testkit.fixture.Claim;
import java.util.List;

/**
 * The contract of {@code dev.sluice}, written once as cases that any device must pass. It uses the
 * public API alone and needs no test framework; {@link ConformanceTests} adapts it to JUnit. Run
 * its cases on one thread at a time; each closes what it opens.
 *
 * <p>The devices may hold other buffers. But cases compare counts and change limits for a moment,
 * so run one at a time, while nothing else allocates on those devices or on the host.
 */
public final class Conformance {
  private Conformance() {}

  /** One check of a device, or of an ordered pair of devices. It can be run more than once. */
  public static final class Case {
    private final Claim claim;

    Case(Claim claim) {
      this.claim = claim;
    }

    /** Returns the devices and the claim: {@code host:0 -> cuda:1: copies whole buffers}. */
    public String name() {
      return claim.name();
    }

    /**
     * Runs the case, and then checks that it left nothing live or mapped. A failure is an {@link
     * AssertionError}, or whatever the device threw.
     */
    public void run() {
      claim.check();
    }

    @Override
    public String toString() {
      return claim.name();
    }
  }

  /**
   * Returns the cases for each device, and then for each ordered pair, a device and itself too. The
   * pinned and shared memory of each pool's first device gets those cases in which it could differ,
   * alone and beside each pool; list it among the devices to give it all.
   */
  public static List<Case> cases(List<Device> devices) {
    return DeviceCases.of(devices).stream().map(Case::new).toList();
  }
}
