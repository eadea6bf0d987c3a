package dev.sluice.testkit.cases;

import dev.sluice.Device;
import dev.sluice.testkit.fixture.Claim;
import dev.sluice.testkit.fixture.Suite;
import java.util.ArrayList;
import java.util.List;

/** Lists the cases that need a queue and a kernel. */
public final class QueueCases {
  private QueueCases() {}

  public static List<Claim> of(Device device, CopyKernel kernel) {
    List<Claim> claims = new ArrayList<>();
    Suite suite = new Suite(List.of(device), claims);
    new LaunchCases(device, kernel).addTo(suite);
    new FenceCases(device, kernel).addTo(suite);
    new CaptureCases(device, kernel).addTo(suite);
    new RandomWorkCases(device, kernel).addTo(suite);
    return List.copyOf(claims);
  }
}
