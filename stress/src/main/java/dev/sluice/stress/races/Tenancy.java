package dev.sluice.stress.races;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.Pool;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/** A buffer that is about to be closed, and the one that gets its memory next. */
final class Tenancy {
  static final Device HOST = Pool.HOST.device(0);
  static final byte FIRST = 1;
  static final byte NEXT = 2;

  /** A use is repeated, so that the close is likely to fall inside one. */
  private static final int USES = 16;

  private static final int MOST_SPINS = 2000;

  final Buffer first;

  private @Nullable Buffer next;
  private volatile boolean isInUse;

  Tenancy() {
    this(HOST.allocate(64));
  }

  Tenancy(Buffer first) {
    this.first = first;
    first.fill(FIRST);
  }

  /** Gives the other thread a moment to begin, or the close would nearly always come first. */
  void awaitUse() {
    for (int spin = 0; spin < MOST_SPINS && !isInUse; spin++) {
      Thread.onSpinWait();
    }
  }

  void closeAndReuse() {
    closeAndReuse(first::close);
  }

  void closeAndReuse(Runnable close) {
    awaitUse();
    close.run();
    next = HOST.allocate(first.size());
    next.fill(NEXT);
  }

  /** Repeats a use, which says whether it saw the right bytes, and names the outcome. */
  String use(BooleanSupplier use) {
    isInUse = true;
    try {
      for (int i = 0; i < USES; i++) {
        if (!use.getAsBoolean()) {
          return "wrong bytes";
        }
      }
      return "completed";
    } catch (IllegalStateException e) {
      String why = String.valueOf(e.getMessage());
      return why.endsWith("is closed") || why.endsWith("not committed") ? "refused" : why;
    }
  }

  /** Says whether the next tenant has its bytes to itself, and closes it. */
  String inspectNext() {
    try (Buffer tenant = next;
        Buffer another = HOST.allocate(first.size())) {
      another.fill(FIRST); // A block that was freed twice would be handed out twice.
      return tenant != null && holds(tenant, NEXT) ? "intact" : "damaged";
    }
  }

  static boolean holds(Buffer buffer, byte value) {
    byte[] bytes = new byte[(int) buffer.size()];
    buffer.readArray(0, bytes);
    return allAre(bytes, value);
  }

  static boolean allAre(byte[] bytes, byte value) {
    for (byte each : bytes) {
      if (each != value) {
        return false;
      }
    }
    return true;
  }
}
