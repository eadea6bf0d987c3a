package dev.sluice.weights;

import java.math.BigInteger;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;

/**
 * A model's metadata by type. Immutable, owns nothing, and may outlive its {@link Model}.
 *
 * <p>GGUF's writers differ in the width of a number, so an integer of any width is given if its
 * value fits, and any number is given as a float. Safetensors has only strings. A getter throws
 * {@link NoSuchElementException} if there is no such key, and {@link IllegalArgumentException} if
 * the value has another type or does not fit. Both name the key, and the second its type.
 */
public final class Metadata {
  private final Path model;
  private final Map<String, Object> values;

  Metadata(Path model, Map<String, Object> values) {
    this.model = model;
    this.values = values;
  }

  /** Returns whether there is such a key. */
  public boolean contains(String key) {
    return values.containsKey(key);
  }

  /** Returns a string. */
  public String getString(String key) {
    return get(key, String.class, "a string");
  }

  /** Returns a boolean. */
  public boolean getBoolean(String key) {
    return get(key, Boolean.class, "a boolean");
  }

  /** Returns an integer. */
  public int getInt(String key) {
    return narrow(key, get(key, Long.class, "an int"), "an int");
  }

  /** Returns an integer. */
  public long getLong(String key) {
    return get(key, Long.class, "a long");
  }

  /** Returns a number, rounded if need be. */
  public float getFloat(String key) {
    return get(key, Number.class, "a float").floatValue();
  }

  /** Returns a number, rounded if need be. */
  public double getDouble(String key) {
    return get(key, Number.class, "a double").doubleValue();
  }

  /** Returns a copy of an array of strings, such as a vocabulary. */
  public String[] getStrings(String key) {
    List<?> items = array(key, String.class, "an array of strings");
    String[] strings = new String[items.size()];
    for (int i = 0; i < strings.length; i++) {
      strings[i] = (String) items.get(i);
    }
    return strings;
  }

  /** Returns a copy of an array of integers. */
  public int[] getInts(String key) {
    List<?> items = array(key, Long.class, "an array of ints");
    int[] ints = new int[items.size()];
    for (int i = 0; i < ints.length; i++) {
      ints[i] = narrow(key, items.get(i), "an array of ints");
    }
    return ints;
  }

  /** Returns a copy of an array of numbers, rounded if need be. */
  public float[] getFloats(String key) {
    List<?> items = array(key, Number.class, "an array of floats");
    float[] floats = new float[items.size()];
    for (int i = 0; i < floats.length; i++) {
      floats[i] = ((Number) items.get(i)).floatValue();
    }
    return floats;
  }

  private <T> T get(String key, Class<T> type, String wanted) {
    Object value = values.get(key);
    if (value == null) {
      throw new NoSuchElementException(model + ": the metadata has no key '" + key + "'");
    }
    if (!type.isInstance(value)) {
      throw mismatch(key, describe(value), wanted);
    }
    return type.cast(value);
  }

  private List<?> array(String key, Class<?> itemType, String wanted) {
    List<?> items = get(key, List.class, wanted);
    // An array's items have one type, and a vocabulary is too long to look at twice.
    if (!items.isEmpty() && !itemType.isInstance(items.getFirst())) {
      throw mismatch(key, describe(items), wanted);
    }
    return items;
  }

  private int narrow(String key, Object value, String wanted) {
    if (!(value instanceof Long number) || number.longValue() != number.intValue()) {
      String holder = values.get(key) instanceof List ? "an array that holds " : "";
      throw mismatch(key, holder + describe(value), wanted);
    }
    return number.intValue();
  }

  private static String describe(Object value) {
    return switch (value) {
      case String _ -> "a string";
      case Boolean _ -> "a boolean";
      case Long _, BigInteger _ -> "the integer " + value;
      case List<?> items ->
          items.isEmpty() ? "an empty array" : "an array that holds " + describe(items.getFirst());
      default -> "the float " + value;
    };
  }

  private IllegalArgumentException mismatch(String key, String actual, String wanted) {
    return new IllegalArgumentException(
        "%s: the metadata key '%s' is %s, not %s".formatted(model, key, actual, wanted));
  }
}
