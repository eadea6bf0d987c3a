package dev.sluice.internal;

/** Chooses between the C library and the portable path, without loading {@link Libc}. */
public final class Platform {
  private Platform() {}

  /**
   * Returns whether {@link Libc} may be used: its constants hold on Linux for x86-64 and AArch64,
   * and the setting {@code sluice.portable} turns it off.
   */
  public static boolean usesLibc() {
    String processor = System.getProperty("os.arch");
    return !Settings.isOn("sluice.portable")
        && "Linux".equals(System.getProperty("os.name"))
        && ("amd64".equals(processor) || "aarch64".equals(processor));
  }

  /** Returns the size of a page. Without the C library, it is that of x86-64. */
  public static long pageBytes() {
    return usesLibc() ? Libc.PAGE_BYTES : 4 * Sizes.KIB;
  }
}
