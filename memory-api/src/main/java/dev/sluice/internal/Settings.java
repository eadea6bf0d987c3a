package dev.sluice.internal;

import static java.util.function.Predicate.not;

import dev.sluice.Pool;
import dev.sluice.PoolUnavailableException;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongUnaryOperator;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * The values of the settings. One set in code wins over the system property {@code
 * sluice.disk.dir}, which wins over the environment variable {@code SLUICE_DISK_DIR}.
 *
 * <p>Values are checked before core or a pool starts, where a bad one can still be corrected.
 * Reading one that has gone bad since throws {@link IllegalArgumentException}; but a class
 * initializer gets the default. Either way it is logged, once.
 */
public final class Settings {
  private static final Map<Setting, String> IN_CODE = new ConcurrentHashMap<>();
  private static final Map<Setting, String> LAST_READ = new ConcurrentHashMap<>();
  private static final Set<String> LOGGED = ConcurrentHashMap.newKeySet();
  private static final Pattern TIME = Pattern.compile("([0-9]{1,9}) ?(ms|s|m|min|h)?");

  /** The names that the scripts, the command and the simulated driver use. */
  private static final Pattern NOT_SETTINGS =
      Pattern.compile("SLUICE_(JAVA_OPTS|SIM_.*)|sluice\\.cli\\.columns");

  private Settings() {}

  /** Sets a value in code, and logs a warning if another has been read already. */
  public static void set(String key, String value) {
    Setting setting = Setting.withKey(Objects.requireNonNull(key, "key"));
    Optional<String> fault = setting.fault(Objects.requireNonNull(value, "value"));
    if (fault.isPresent()) {
      throw new IllegalArgumentException(fault.get());
    }
    IN_CODE.put(setting, value);
    String inUse = LAST_READ.get(setting);
    if (inUse != null && !inUse.equals(value)) {
      warn(
          "Sluice.configure sets %s to %s too late for what is already in use; call it earlier"
              .formatted(key, Names.quoted(value)));
    }
  }

  /** Returns a setting's value, if it has one that is not blank. */
  public static Optional<String> text(String key) {
    return Optional.of(read(key, "")).filter(value -> !value.isEmpty());
  }

  /** Returns one of a setting's words. */
  public static String word(String key, String byDefault) {
    return read(key, byDefault).strip().toLowerCase(Locale.ROOT);
  }

  /** Returns a switch that is off by default. */
  public static boolean isOn(String key) {
    return isOn(key, false);
  }

  /** Returns a switch. */
  public static boolean isOn(String key, boolean byDefault) {
    return Set.of("true", "on", "yes", "1").contains(word(key, String.valueOf(byDefault)));
  }

  /** Returns a size or a share, as a function of the whole. */
  public static LongUnaryOperator amount(String key, String byDefault) {
    return Setting.withKey(key).amount(read(key, byDefault));
  }

  /** Returns a length of time. */
  public static Duration time(String key, String byDefault) {
    return parseTime(read(key, byDefault));
  }

  static Duration parseTime(String text) {
    Matcher time = TIME.matcher(text.strip().toLowerCase(Locale.ROOT));
    if (!time.matches()) {
      throw new IllegalArgumentException("write a time as 500ms, 30s, 5m or 1h");
    }
    long count = Long.parseLong(time.group(1));
    return switch (Objects.requireNonNullElse(time.group(2), "s")) {
      case "ms" -> Duration.ofMillis(count);
      case "s" -> Duration.ofSeconds(count);
      case "h" -> Duration.ofHours(count);
      default -> Duration.ofMinutes(count);
    };
  }

  private static String read(String key, String byDefault) {
    Setting setting = Setting.withKey(key);
    String value = given(setting).orElse(null);
    Optional<String> fault = value == null ? Optional.empty() : fault(setting, value);
    fault.ifPresent(Settings::warnOnce);
    if (fault.isPresent() && !setting.isConstant()) {
      throw new IllegalArgumentException(fault.get());
    }
    String used = value == null || fault.isPresent() ? byDefault : value;
    LAST_READ.put(setting, used);
    return used;
  }

  /** A blank property is as good as none, which is what {@code -Dkey=$UNSET} gives. */
  private static Optional<String> given(Setting setting) {
    return Optional.ofNullable(IN_CODE.get(setting))
        .or(
            () ->
                Optional.ofNullable(System.getProperty(setting.key())).filter(not(String::isBlank)))
        .or(() -> Optional.ofNullable(System.getenv(setting.variable())))
        .filter(not(String::isBlank));
  }

  private static Optional<String> fault(Setting setting, String value) {
    String origin =
        value.equals(System.getenv(setting.variable())) ? " (from " + setting.variable() + ")" : "";
    return setting.fault(value).map(fault -> fault + origin);
  }

  /** Returns what is wrong with each bad value. It logs nothing, and does not count as reading. */
  public static List<String> faults() {
    return faults(_ -> true);
  }

  private static List<String> faults(Predicate<Setting> which) {
    return Stream.of(Setting.values())
        .filter(which)
        .flatMap(setting -> given(setting).flatMap(value -> fault(setting, value)).stream())
        .toList();
  }

  /**
   * Logs every mistaken name and value.
   *
   * @throws PoolUnavailableException if a setting that all pools share is bad
   */
  static void checkCommon() {
    logUnknown(
        System.getProperties().stringPropertyNames(), "sluice.", Setting.names(Setting::key));
    logUnknown(variables(), "SLUICE_", Setting.names(Setting::variable));
    faults().forEach(Settings::warnOnce);
    check("Sluice", Setting::isCommon);
  }

  /** Throws {@link PoolUnavailableException} if a setting that a pool depends on is bad. */
  public static void check(Pool pool) {
    check(pool.id(), setting -> setting.belongsTo(pool) || setting.isCommon());
  }

  private static void check(String subject, Predicate<Setting> which) {
    List<String> faults = faults(which);
    faults.forEach(Settings::warnOnce);
    if (!faults.isEmpty()) {
      throw new PoolUnavailableException(subject, String.join("; ", faults), null);
    }
  }

  /** Windows finds a variable in any letter case. */
  private static Collection<String> variables() {
    Set<String> names = System.getenv().keySet();
    return System.getProperty("os.name").startsWith("Windows")
        ? names.stream().map(name -> name.toUpperCase(Locale.ROOT)).toList()
        : names;
  }

  /** A name that has the prefix in another form may be someone else's, unless the rest fits too. */
  private static void logUnknown(Collection<String> names, String prefix, List<String> valid) {
    for (String name : names) {
      if (name.regionMatches(true, 0, prefix, 0, prefix.length() - 1)
          && !valid.contains(name)
          && !NOT_SETTINGS.matcher(name).matches()
          && (name.startsWith(prefix) || Spelling.meant(name, valid).isPresent())) {
        warnOnce(Setting.unknown(name, valid));
      }
    }
  }

  private static void warnOnce(String message) {
    if (LOGGED.add(message)) {
      warn(message);
    }
  }

  private static void warn(String message) {
    System.getLogger("dev.sluice").log(System.Logger.Level.WARNING, message);
  }
}
