package dev.sluice.stress;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.random.RandomGenerator;

/** What a {@link Worker} can do next, and how often. */
enum Action {
  ALLOCATE(16),
  WRAP(1),
  LOAD_FROM_FILE(3),
  WRITE(6),
  FILL(3),
  CHECK(8),
  SLICE(4),
  LEASE(6),
  COPY(8),
  COPY_ASYNC(12),
  COPY_REGIONS(5),
  COPY_FROM_COMMON(5),
  HAND_OVER(5),
  LAUNCH(6),
  CAPTURE(1),
  SCOPE(2),
  SLEEP(2),
  PREFETCH(3),
  GROW(2),
  COMPACT(1),
  TRIM(1),
  DROP(1),
  INTERRUPT(4),
  STATISTICS(2);

  private static final List<Action> DECK =
      Arrays.stream(values())
          .flatMap(action -> Collections.nCopies(action.weight, action).stream())
          .toList();

  private final int weight;

  Action(int weight) {
    this.weight = weight;
  }

  static Action draw(RandomGenerator random) {
    return DECK.get(random.nextInt(DECK.size()));
  }

  String label() {
    return name().toLowerCase(Locale.ROOT).replace('_', ' ');
  }
}
