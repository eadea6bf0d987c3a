package dev.sluice.internal;

import dev.sluice.Pool;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.LongUnaryOperator;
import java.util.stream.Stream;

/** Every setting there is, with the form of its value. */
enum Setting {
  HOST_LIMIT(Form.LIMIT),
  DISK_LIMIT(Form.LIMIT),
  CUDA_LIMIT(Form.LIMIT),
  OPENCL_LIMIT(Form.LIMIT),
  VULKAN_LIMIT(Form.LIMIT),
  PRESSURE_THRESHOLD(Form.THRESHOLD),
  FRAGMENTATION_THRESHOLD(Form.THRESHOLD),
  COMPACTION_MAX(Form.THRESHOLD),
  IDLE_TIME(Form.TIME),
  SLEEP_WAIT(Form.TIME),
  AGENT_SLEEP(Form.SWITCH),
  LEAKS_WATCH(Form.oneOf("large", "all", "none")),
  LEAKS_TRACK(Form.oneOf("sampled", "all", "none")),
  DEBUG(Form.SWITCH),
  RECORD(Form.TEXT),
  JMX(Form.SWITCH),
  REGISTER_CAP(Form.THRESHOLD),
  DISK_DIR(Form.TEXT),
  PORTABLE(Form.SWITCH),
  CUDA_ALLOCATOR(Form.oneOf("range", "chunks", "native")),
  CUDA_THRESHOLD(Form.THRESHOLD),
  OPENCL_DISCRETE(Form.SWITCH),
  VULKAN_DISCRETE(Form.SWITCH),
  VULKAN_NOIMPORT(Form.SWITCH),
  VULKAN_VALIDATE(Form.SWITCH);

  /** Checks a value, and throws {@link IllegalArgumentException} with what would be valid. */
  interface Form {
    Form TEXT = _ -> {};
    Form LIMIT = Sizes::parseLimit;
    Form THRESHOLD = Sizes::parseThreshold;
    Form TIME = Settings::parseTime;
    Form SWITCH =
        oneOf("true or false", List.of("true", "false", "on", "off", "yes", "no", "1", "0"));

    void check(String value);

    static Form oneOf(String... words) {
      return oneOf("one of " + List.of(words), List.of(words));
    }

    private static Form oneOf(String advice, List<String> words) {
      return value -> {
        String word = value.strip().toLowerCase(Locale.ROOT);
        if (!words.contains(word)) {
          throw new IllegalArgumentException(
              Spelling.meant(word, words).map("did you mean '%s'? Set"::formatted).orElse("set")
                  + " it to "
                  + advice);
        }
      };
    }
  }

  @SuppressWarnings("ImmutableEnumChecker") // A form is a function with no state.
  private final Form form;

  Setting(Form form) {
    this.form = form;
  }

  String key() {
    return "sluice." + name().toLowerCase(Locale.ROOT).replace('_', '.');
  }

  String variable() {
    return "SLUICE_" + name();
  }

  boolean belongsTo(Pool pool) {
    return name().startsWith(pool.name() + "_");
  }

  boolean isCommon() {
    return Stream.of(Pool.values()).noneMatch(this::belongsTo);
  }

  /** Returns whether core reads it in a class initializer, which a failure would break for good. */
  boolean isConstant() {
    return switch (this) {
      case LEAKS_WATCH, LEAKS_TRACK, DEBUG, RECORD, JMX -> true;
      default -> false;
    };
  }

  LongUnaryOperator amount(String value) {
    return form.equals(Form.LIMIT) ? Sizes.parseLimit(value) : Sizes.parseThreshold(value);
  }

  /** Returns what is wrong with a value, if anything. */
  Optional<String> fault(String value) {
    try {
      form.check(value);
      return Optional.empty();
    } catch (IllegalArgumentException e) {
      return Optional.of(
          "the setting %s is %s: %s".formatted(key(), Names.quoted(value), e.getMessage()));
    }
  }

  static Setting withKey(String key) {
    for (Setting setting : values()) {
      if (setting.key().equals(key)) {
        return setting;
      }
    }
    throw new IllegalArgumentException(unknown(key, names(Setting::key)));
  }

  /** Returns all keys or all variables. */
  static List<String> names(Function<Setting, String> naming) {
    return Stream.of(values()).map(naming).toList();
  }

  static String unknown(String name, List<String> valid) {
    return "there is no setting "
        + Names.quoted(name)
        + Spelling.meant(name, valid).map("; did you mean %s?"::formatted).orElse("");
  }
}
