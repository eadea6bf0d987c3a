package dev.sluice.weights;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.CharacterCodingException;
import java.util.AbstractList;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.RandomAccess;

/** Reads and skips the counts, names and typed values of a GGUF header. */
final class GgufValues {
  /** In the order of their numbers. */
  enum Type {
    U8(1),
    I8(1),
    U16(2),
    I16(2),
    U32(4),
    I32(4),
    F32(4),
    BOOL(1),
    STRING(0),
    ARRAY(0),
    U64(8),
    I64(8),
    F64(8);

    private final int bytes;

    Type(int bytes) {
      this.bytes = bytes;
    }
  }

  private static final List<Type> TYPES = List.of(Type.values());

  private final ModelFile file;
  private final Cursor in;
  private final boolean hasShortCounts;
  private long items;

  GgufValues(ModelFile file, Cursor in, int version) {
    this.file = file;
    this.in = in;
    hasShortCounts = version == 1;
  }

  /** Reads an unsigned count, length or dimension. */
  long count() throws ModelFileException {
    return hasShortCounts ? in.u32() : in.i64();
  }

  long count(String what, long limit) throws ModelFileException {
    return Limits.check(file, what, count(), limit);
  }

  String name() throws ModelFileException {
    byte[] bytes = in.bytes(count("bytes in a name", Limits.NAME_CHARS));
    try {
      return UTF_8.newDecoder().decode(ByteBuffer.wrap(bytes)).toString();
    } catch (CharacterCodingException _) {
      throw file.problem("the name '" + new String(bytes, UTF_8) + "' is not valid UTF-8");
    }
  }

  Type type(String key) throws ModelFileException {
    long id = in.u32();
    if (id >= TYPES.size()) {
      throw file.problem("the key '" + key + "' has the unknown value type " + id);
    }
    return TYPES.get((int) id);
  }

  Object read(String key, Type type, int depth) throws ModelFileException {
    if (type == Type.STRING) {
      return new String(in.bytes(count()), UTF_8);
    }
    if (type != Type.ARRAY) {
      return new Numbers(type, in.bytes(type.bytes), in.order()).get(0);
    }
    Type item = type(key);
    long count = arrayLength(key, depth);
    if (item.bytes > 0) {
      return new Numbers(item, in.bytes(count * item.bytes), in.order());
    }
    if (item == Type.STRING) {
      return strings((int) count);
    }
    List<Object> values = new ArrayList<>();
    for (long i = 0; i < count; i++) {
      values.add(read(key, item, depth + 1));
    }
    return Collections.unmodifiableList(values);
  }

  private Strings strings(int count) throws ModelFileException {
    int lengthBytes = hasShortCounts ? Integer.BYTES : Long.BYTES;
    in.require((long) count * lengthBytes);
    long start = in.position();
    int[] bounds = new int[count + 1];
    for (int i = 1; i <= count; i++) {
      bounds[i] = (int) (skipString() - start);
    }
    byte[] bytes = new byte[bounds[count]];
    file.read(start, bytes, 0, bytes.length);
    return new Strings(bytes, bounds, lengthBytes);
  }

  /** Returns where it ends. */
  private long skipString() throws ModelFileException {
    in.skip(count());
    return in.position();
  }

  void skip(String key, Type type, int depth) throws ModelFileException {
    if (type != Type.ARRAY) {
      in.skip(type == Type.STRING ? count() : type.bytes);
      return;
    }
    Type item = type(key);
    long count = arrayLength(key, depth);
    if (item.bytes > 0) {
      in.skip(count * item.bytes);
      return;
    }
    for (long i = 0; i < count; i++) {
      skip(key, item, depth + 1);
    }
  }

  private long arrayLength(String key, int depth) throws ModelFileException {
    long count = count();
    // Asked first, since a JVM takes tens of milliseconds over its first concatenation.
    if (depth >= Limits.DEPTH || count < 0 || count > Limits.ARRAY_ITEMS) {
      Limits.check(file, "levels of arrays in '" + key + "'", depth + 1L, Limits.DEPTH);
      Limits.check(file, "items in '" + key + "'", count, Limits.ARRAY_ITEMS);
    }
    items = Limits.check(file, "items in arrays", items + count, Limits.ARRAY_ITEMS);
    return count;
  }

  /** Decodes an item only when it is asked for, as few callers need all of a tokenizer's. */
  private static final class Strings extends AbstractList<String> implements RandomAccess {
    private final byte[] bytes;
    private final int[] bounds;
    private final int lengthBytes;

    private Strings(byte[] bytes, int[] bounds, int lengthBytes) {
      this.bytes = bytes;
      this.bounds = bounds;
      this.lengthBytes = lengthBytes;
    }

    @Override
    public int size() {
      return bounds.length - 1;
    }

    @Override
    public String get(int index) {
      int start = bounds[Objects.checkIndex(index, size())] + lengthBytes;
      return new String(bytes, start, bounds[index + 1] - start, UTF_8);
    }
  }

  /** Boxes an item only when it is asked for, as a vocabulary has a score for every token. */
  private static final class Numbers extends AbstractList<Object> implements RandomAccess {
    private final Type type;
    private final ByteBuffer bytes;

    Numbers(Type type, byte[] bytes, ByteOrder order) {
      this.type = type;
      this.bytes = ByteBuffer.wrap(bytes).order(order);
    }

    @Override
    public int size() {
      return bytes.capacity() / type.bytes;
    }

    @Override
    public Object get(int index) {
      int at = Objects.checkIndex(index, size()) * type.bytes;
      return switch (type) {
        case U8 -> Byte.toUnsignedLong(bytes.get(at));
        case I8 -> (long) bytes.get(at);
        case U16 -> Short.toUnsignedLong(bytes.getShort(at));
        case I16 -> (long) bytes.getShort(at);
        case U32 -> Integer.toUnsignedLong(bytes.getInt(at));
        case I32 -> (long) bytes.getInt(at);
        case U64 -> unsigned(bytes.getLong(at));
        case I64 -> bytes.getLong(at);
        case F32 -> bytes.getFloat(at);
        case F64 -> bytes.getDouble(at);
        case BOOL -> bytes.get(at) != 0;
        case STRING, ARRAY -> throw new AssertionError(type);
      };
    }

    private static Object unsigned(long value) {
      return value >= 0 ? (Object) value : new BigInteger(Long.toUnsignedString(value));
    }
  }
}
