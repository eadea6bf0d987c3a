package dev.sluice.stress.races;

import dev.sluice.Buffer;
import dev.sluice.Scope;

/** A scope with one buffer, of whole pages and a part of one that it may share. */
final class Sleeper {
  final Scope scope = Scope.open("race");
  final Buffer buffer = scope.allocate(Tenancy.HOST, 17_000);

  Sleeper() {
    buffer.fill(Tenancy.FIRST);
  }

  void sleepAndWake() {
    scope.sleep();
    scope.wake();
  }

  /** Says whether the scope is awake and has the right bytes, and closes it. */
  String inspect(byte expected) {
    try (scope) {
      boolean isAwake = !scope.isAsleep() && scope.sleepStats().sleepingBytes() == 0;
      return !isAwake ? "asleep" : Tenancy.holds(buffer, expected) ? "intact" : "damaged";
    }
  }
}
