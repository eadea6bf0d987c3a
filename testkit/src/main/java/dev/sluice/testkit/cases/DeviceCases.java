package dev.sluice.testkit.cases;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.testkit.fixture.Claim;
import dev.sluice.testkit.fixture.Fixture;
import dev.sluice.testkit.fixture.Suite;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;

/** Says which cases run on which devices and pairs. */
public final class DeviceCases {
  private DeviceCases() {}

  public static List<Claim> of(List<Device> devices) {
    List<Claim> claims = new ArrayList<>();
    for (Device device : devices) {
      Suite suite = new Suite(List.of(device), claims);
      addForAnyMemory(suite, device);
      new OwnershipCases(device).addTo(suite);
      new RefusalCases(device).addTo(suite);
      new OverlapCases(device).addTo(suite);
      new LimitCases(device).addTo(suite);
      new ForeignMemoryCases(device).addTo(suite);
      new ScopeCases(device).addTo(suite);
      new GrowthCases(device).addTo(suite);
      new SchedulingCases(device).addTo(suite);
      new StatisticsCases(device).addTo(suite);
      if (device.pool() != Pool.DISK) {
        new SpillCases(device).addTo(suite);
        new SleepCases(device).addTo(suite);
      }
    }
    for (Device from : devices) {
      for (Device to : devices) {
        Suite suite = new Suite(List.of(from, to), claims);
        new CopyCases(from, to).addTo(suite);
        new RegionCases(from, to).addTo(suite);
        new OrderingCases(from, to).addTo(suite);
      }
    }
    addOtherKinds(devices, claims);
    return List.copyOf(claims);
  }

  private static void addForAnyMemory(Suite suite, Device device) {
    new AllocationCases(device).addTo(suite);
    new AccessCases(device).addTo(suite);
    new LeaseCases(device).addTo(suite);
    new AccountingCases(device).addTo(suite);
    new MemoryKindCases(device).addTo(suite);
  }

  private static void addOtherKinds(List<Device> devices, List<Claim> claims) {
    Map<Pool, Device> firsts = new EnumMap<>(Pool.class);
    devices.forEach(device -> firsts.putIfAbsent(device.pool(), device));
    Set<List<Device>> pairs = new LinkedHashSet<>();
    for (Device device : firsts.values()) {
      List<Device> kinds = Fixture.otherKindsOf(device);
      for (Device memory : kinds.stream().filter(kind -> !devices.contains(kind)).toList()) {
        addForAnyMemory(new Suite(List.of(memory), claims), memory);
        for (Device partner : Stream.concat(kinds.stream(), firsts.values().stream()).toList()) {
          pairs.add(List.of(memory, partner));
          pairs.add(List.of(partner, memory));
        }
      }
    }
    for (List<Device> pair : pairs) {
      Suite suite = new Suite(pair, claims);
      new CopyCases(pair.getFirst(), pair.getLast()).addEssentialsTo(suite);
      new RegionCases(pair.getFirst(), pair.getLast()).addEssentialsTo(suite);
    }
  }
}
