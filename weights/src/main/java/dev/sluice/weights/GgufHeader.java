package dev.sluice.weights;

import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Reads the header of one GGUF file, of version 1 to 3 and in either byte order. */
final class GgufHeader {
  static final String PART = "split.no";
  static final String PARTS = "split.count";
  static final String ALL_TENSORS = "split.tensors.count";

  private static final String ALIGNMENT = "general.alignment";
  private static final Set<String> LAYOUT_KEYS = Set.of(PART, PARTS, ALL_TENSORS, ALIGNMENT);

  private final ModelFile file;
  private final Cursor in;
  private final GgufValues values;
  private final long tensorCount;
  private final long keyCount;
  private final Map<String, Long> layoutKeys = new HashMap<>();
  private final Shapes shapes = new Shapes();

  GgufHeader(ModelFile file) throws ModelFileException {
    this.file = file;
    in = new Cursor(file, Integer.BYTES, 64 << 10);
    int version = in.i32();
    // Nothing but the version shows the byte order.
    if ((version & 0xFFFF) == 0) {
      in.order(ByteOrder.BIG_ENDIAN);
      version = Integer.reverseBytes(version);
    }
    if (version < 1 || version > 3) {
      throw file.problem(
          "GGUF version " + Integer.toUnsignedString(version) + "; versions 1 to 3 are read");
    }
    values = new GgufValues(file, in, version);
    tensorCount = values.count("tensors", Limits.TENSORS);
    keyCount = values.count("metadata keys", Limits.KEYS);
  }

  /**
   * Reads every key's value, in place of {@link #readTensors}. Of a repeated key the last counts.
   */
  Map<String, Object> readMetadata() throws ModelFileException {
    Map<String, Object> metadata = new LinkedHashMap<>();
    for (long i = 0; i < keyCount; i++) {
      String key = values.name();
      metadata.put(key, values.read(key, values.type(key), 0));
    }
    return metadata;
  }

  /** Returns the tensors in file order, having checked that they lie apart and in the file. */
  List<StoredTensor> readTensors(List<String> warnings) throws ModelFileException {
    readLayoutKeys();
    long alignment = number(ALIGNMENT, 32);
    // The description asks for a multiple of 8, and the reference readers for a power of two.
    if (alignment == 0 || (alignment % 8 != 0 && Long.bitCount(alignment) != 1)) {
      throw file.problem(ALIGNMENT + " is " + alignment + ", not a power of two or multiple of 8");
    }
    Layout layout = Layout.of(in.order(), false, null);
    List<StoredTensor> tensors = new ArrayList<>();
    for (long i = 0; i < tensorCount; i++) {
      tensors.add(readTensor(alignment, layout));
    }
    tensors.sort(StoredTensor.FILE_ORDER);
    checkQuantisedSizes(tensors, alignment, warnings);
    place(tensors, Math.ceilDiv(in.position(), alignment) * alignment);
    return tensors;
  }

  /** Returns a key that places tensors or parts, once the tensors are read. */
  long number(String key, long absent) {
    return layoutKeys.getOrDefault(key, absent);
  }

  private void readLayoutKeys() throws ModelFileException {
    for (long i = 0; i < keyCount; i++) {
      String key = values.name();
      GgufValues.Type type = values.type(key);
      if (!LAYOUT_KEYS.contains(key)) {
        values.skip(key, type, 0);
      } else if (!(values.read(key, type, 0) instanceof Long number) || number >>> 32 != 0) {
        throw file.problem("the key '" + key + "' is no integer from 0 to 2^32 - 1");
      } else if (!layoutKeys.computeIfAbsent(key, _ -> number).equals(number)) {
        throw file.problem("the key '" + key + "' is there twice, with different values");
      }
    }
  }

  /** Returns a tensor whose offset still counts from the start of the data. */
  private StoredTensor readTensor(long alignment, Layout layout) throws ModelFileException {
    String name = values.name();
    long rank = in.u32();
    if (rank > Limits.RANK) {
      throw file.problem(name, "has " + rank + " dimensions, and the limit is " + Limits.RANK);
    }
    long[] shape = new long[(int) rank];
    for (int i = shape.length - 1; i >= 0; i--) {
      shape[i] = values.count();
    }
    int id = in.i32();
    long offset = in.i64();
    DType dtype = GgmlTypes.of(id);
    StoredTensor tensor =
        dtype == null
            ? StoredTensor.unreadable(
                file,
                name,
                "GGML_TYPE_" + Integer.toUnsignedString(id),
                shape,
                offset,
                layout.unreadable(GgmlTypes.obstacle(id)))
            : new StoredTensor(
                file,
                name,
                dtype,
                shapes.shared(shape),
                offset,
                sizeOf(name, dtype, shape),
                layout);
    if (offset < 0 || tensor.bytes() > Long.MAX_VALUE / 2 - offset) {
      throw file.problem(
          name, "has an end that overflows, from the offset " + Long.toUnsignedString(offset));
    }
    if (offset % alignment != 0) {
      throw file.problem(
          name,
          "has the offset " + offset + ", which is no multiple of the alignment " + alignment);
    }
    return tensor;
  }

  private long sizeOf(String name, DType dtype, long[] shape) throws ModelFileException {
    if ((shape.length == 0 ? 1 : shape[shape.length - 1]) % dtype.blockElements() != 0) {
      throw file.problem(
          name,
          "has rows that are not whole blocks of %s elements: %s%s"
              .formatted(dtype.blockElements(), dtype, Arrays.toString(shape)));
    }
    return StoredTensor.sizeOf(file, name, dtype, shape);
  }

  /** Forks give one number to blocks of different sizes, which only the next offset shows. */
  private void checkQuantisedSizes(
      List<StoredTensor> tensors, long alignment, List<String> warnings) throws ModelFileException {
    boolean hasWarned = false;
    for (int i = 1; i < tensors.size(); i++) {
      StoredTensor tensor = tensors.get(i - 1);
      long room = tensors.get(i).offset() - tensor.offset();
      long spare = room - tensor.bytes();
      if (tensor.dtype().blockElements() == 1 || room == 0 || (spare >= 0 && spare < alignment)) {
        continue;
      }
      ModelFileException problem =
          file.problem(
              tensor.name(),
              "has the type %s, but its size in the file disagrees with that type: %s needs %s bytes, and the file gives it %s; a fork of llama.cpp may use that type's number for other blocks"
                  .formatted(
                      tensor.dtype(), Arrays.toString(tensor.dimensions()), tensor.bytes(), room));
      if (spare < 0) {
        throw problem;
      }
      if (!hasWarned) {
        warnings.add(String.valueOf(problem.getMessage()));
        hasWarned = true;
      }
    }
  }

  private void place(List<StoredTensor> tensors, long dataStart) throws ModelFileException {
    long end = 0;
    String previous = "";
    for (int i = 0; i < tensors.size(); i++) {
      StoredTensor tensor = tensors.get(i);
      if (tensor.bytes() > 0) {
        if (tensor.offset() < end) {
          throw file.problem(tensor.name(), "overlaps tensor '" + previous + "'");
        }
        end = tensor.end();
        previous = tensor.name();
        if (dataStart + end > file.size()) {
          throw file.truncated(dataStart + tensors.getLast().end(), tensor.name());
        }
      }
      // An empty tensor may point into padding that was never written.
      long offset = Math.min(dataStart + tensor.offset(), file.size());
      tensors.set(
          i,
          new StoredTensor(
              file,
              tensor.name(),
              tensor.dtype(),
              tensor.dimensions(),
              offset,
              tensor.bytes(),
              tensor.layout()));
    }
  }
}
