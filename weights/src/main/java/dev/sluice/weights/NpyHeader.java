package dev.sluice.weights;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import dev.sluice.weights.PythonLiteral.Sequence;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.text.ParseException;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Reads the header of one NumPy array, in a file of its own or in an archive. */
final class NpyHeader {
  static final String MAGIC = "\u0093NUMPY";

  private static final Pattern OBJECT = Pattern.compile("[<>|=]?O[0-9]*");
  private static final Pattern SCALAR =
      Pattern.compile("([<>|=]?)([biufcmMSaUV])([0-9]{1,9})(?:\\[[0-9]*[A-Za-z]+])?");

  private final ModelFile file;
  private final String name;
  private long headerBytes;
  private ByteOrder order = ByteOrder.LITTLE_ENDIAN;
  private @Nullable String obstacle;

  private NpyHeader(ModelFile file, String name) {
    this.file = file;
    this.name = name;
  }

  /** Reads a .npy file, whose name the tensor takes. As in NumPy, bytes after it are ignored. */
  static StoredTensor read(ModelFile file) throws IOException {
    String name = FileNames.of(file.path()).replaceFirst("(?i)\\.npy\\z", "");
    return new NpyHeader(file, name).read(file.stream(0, file.size()), 0, file.size(), null);
  }

  /** Reads a member of a .npz file. */
  static StoredTensor read(ModelFile file, ZipMember member) throws IOException {
    NpyHeader header = new NpyHeader(file, member.name());
    try (InputStream in = member.open(file)) {
      return member.isDeflated()
          ? header.read(in, 0, member.bytes(), member)
          : header.read(in, member.offset(), member.bytes(), null);
    }
  }

  private StoredTensor read(InputStream in, long start, long size, @Nullable ZipMember deflated)
      throws IOException {
    Map<Object, Object> dict = readDict(in, size);
    Object descr = dict.get("descr");
    if (descr == null || !(dict.get("fortran_order") instanceof Boolean isFortran)) {
      throw file.problem(name, "has no descr, or no True or False as its fortran_order");
    }
    long[] shape = shapeOf(dict.get("shape"));
    DType dtype;
    try {
      String spelling = descr instanceof Sequence fields ? fields.source() : descr.toString();
      dtype = new DType(spelling, 1, itemBytes(descr));
    } catch (ArithmeticException _) {
      throw file.problem(name, "has elements of more than 2^31 - 1 bytes");
    }
    Layout layout = Layout.of(order, isFortran, deflated);
    if (obstacle != null) {
      return StoredTensor.unreadable(
          file, name, dtype.name(), shape, start, layout.unreadable(obstacle));
    }
    long bytes = StoredTensor.sizeOf(file, name, dtype, shape);
    if (bytes > size - headerBytes) {
      throw file.problem(
          name,
          "is truncated: expected %s bytes, found %s"
              .formatted(Long.toUnsignedString(headerBytes + bytes), size));
    }
    return new StoredTensor(file, name, dtype, shape, start + headerBytes, bytes, layout);
  }

  private Map<Object, Object> readDict(InputStream in, long size) throws IOException {
    byte[] lead = take(in, MAGIC.length() + 2, size);
    if (!new String(lead, ISO_8859_1).startsWith(MAGIC)) {
      throw file.problem(name, "is not a NumPy array");
    }
    int version = Byte.toUnsignedInt(lead[MAGIC.length()]);
    if (version < 1 || version > 3) {
      throw file.problem(name, "has the .npy version " + version + "; versions 1 to 3 are read");
    }
    ByteBuffer field = ByteBuffer.allocate(Long.BYTES).order(ByteOrder.LITTLE_ENDIAN);
    long length = field.put(take(in, version == 1 ? 2 : 4, size)).getLong(0);
    Limits.check(file, "bytes in the header of '" + name + "'", length, Limits.NPY_HEADER_BYTES);
    String text = new String(take(in, (int) length, size), version == 3 ? UTF_8 : ISO_8859_1);
    try {
      return PythonLiteral.parseDict(text);
    } catch (ParseException e) {
      throw file.problem(name, "has a bad header: " + e.getMessage());
    }
  }

  private byte[] take(InputStream in, int count, long size) throws IOException {
    headerBytes += count;
    if (headerBytes > size) {
      throw file.problem(
          name,
          "is truncated in the header: expected at least %s bytes, found %s"
              .formatted(headerBytes, size));
    }
    return in.readNBytes(count);
  }

  private long[] shapeOf(@Nullable Object value) throws ModelFileException {
    if (!(value instanceof Sequence tuple)
        || !tuple.items().stream().allMatch(Long.class::isInstance)) {
      throw file.problem(name, "has no tuple of integers as a shape");
    }
    Limits.check(file, "dimensions in '" + name + "'", tuple.items().size(), Limits.RANK);
    return tuple.items().stream().mapToLong(Long.class::cast).toArray();
  }

  /** A type is a string, a list of fields, or a tuple of a type and a shape. */
  private int itemBytes(Object descr) throws ModelFileException {
    if (!(descr instanceof Sequence sequence)) {
      return scalarBytes(descr.toString());
    }
    if (sequence.isTuple()) {
      return arrayBytes(sequence.items());
    }
    int bytes = 0;
    for (Object item : sequence.items()) {
      if (!(item instanceof Sequence field) || field.items().isEmpty()) {
        throw file.problem(name, "has a field that is no tuple of a name and a type");
      }
      bytes = Math.addExact(bytes, arrayBytes(field.items().subList(1, field.items().size())));
    }
    return bytes;
  }

  private int arrayBytes(List<Object> typeAndShape) throws ModelFileException {
    if (typeAndShape.isEmpty() || typeAndShape.size() > 2) {
      throw file.problem(name, "has a field that is not a type with at most a shape");
    }
    long bytes = itemBytes(typeAndShape.getFirst());
    if (typeAndShape.size() == 2) {
      Object shape = typeAndShape.getLast();
      for (long dimension : shape instanceof Long only ? new long[] {only} : shapeOf(shape)) {
        bytes = Math.multiplyExact(bytes, dimension);
      }
    }
    return Math.toIntExact(bytes);
  }

  private int scalarBytes(String descr) {
    if (OBJECT.matcher(descr).matches()) {
      obstacle = "is an object array (pickle); pickles can run code and are never read";
      return 0;
    }
    Matcher parts = SCALAR.matcher(descr);
    if (!parts.matches()) {
      obstacle = "has the unknown dtype '" + descr + "'";
      return 0;
    }
    int bytes =
        Math.multiplyExact(Integer.parseInt(parts.group(3)), parts.group(2).equals("U") ? 4 : 1);
    if (parts.group(1).equals(">") && bytes > 1) {
      order = ByteOrder.BIG_ENDIAN;
    }
    return bytes;
  }
}
