package dev.sluice.vulkan;

import dev.sluice.DeviceException;
import dev.sluice.internal.Sizes;

/** The host addresses that an import covers. */
record PageRange(long address, long bytes) {
  /**
   * Widens a range to the driver's unit.
   *
   * @throws DeviceException if that would reach a page that the range does not touch, which may be
   *     unmapped or may go away at any time
   */
  static PageRange enclosing(long address, long bytes, long unit, long pageBytes) {
    long start = Sizes.alignDown(address, unit);
    long end = Sizes.alignUp(address + bytes, unit);
    if (start < Sizes.alignDown(address, pageBytes)
        || end > Sizes.alignUp(address + bytes, pageBytes)) {
      throw new DeviceException(
          "the driver imports host memory in units of %s, which reach beyond this memory's pages"
              .formatted(Sizes.format(unit)));
    }
    return new PageRange(start, end - start);
  }

  long end() {
    return address + bytes;
  }
}
