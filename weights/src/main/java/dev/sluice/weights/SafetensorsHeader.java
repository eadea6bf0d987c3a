package dev.sluice.weights;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toUnmodifiableMap;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.Reader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.CharacterCodingException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * Reads a safetensors header: a 64-bit length, then that much JSON, which places each tensor in the
 * data that follows. Within {@link Limits}, it accepts what the reference implementation does, and
 * lists a tensor of an unknown type.
 */
final class SafetensorsHeader {
  static final Map<String, DType> DTYPES =
      Stream.of(
              DType.F4,
              DType.F6_E2M3,
              DType.F6_E3M2,
              DType.BOOL,
              DType.U8,
              DType.I8,
              DType.F8_E5M2,
              DType.F8_E4M3,
              DType.F8_E8M0,
              DType.F8_E4M3FNUZ,
              DType.F8_E5M2FNUZ,
              DType.I16,
              DType.U16,
              DType.F16,
              DType.BF16,
              DType.I32,
              DType.U32,
              DType.F32,
              DType.I64,
              DType.U64,
              DType.F64,
              DType.C64)
          .collect(toUnmodifiableMap(DType::name, dtype -> dtype));

  static final String METADATA = "__metadata__";

  private interface Reading<T> {
    T from(SafetensorsHeader header) throws IOException;
  }

  private final ModelFile file;
  private final JsonParser json;
  private final long dataStart;
  private final long[] numbers = new long[Limits.RANK];
  private final Shapes shapes = new Shapes();

  private SafetensorsHeader(ModelFile file, JsonParser json, long dataStart) {
    this.file = file;
    this.json = json;
    this.dataStart = dataStart;
  }

  /** Returns the tensors in file order, having checked that they tile the data exactly. */
  static List<StoredTensor> read(ModelFile file) throws IOException {
    return parse(file, Json.FACTORY, SafetensorsHeader::readTensors);
  }

  /** Returns the metadata of a file that {@link #read} has accepted. */
  static Map<String, String> readMetadata(ModelFile file) throws IOException {
    return parse(file, Json.LONG_STRINGS, SafetensorsHeader::findMetadata);
  }

  private static <T> T parse(ModelFile file, JsonFactory factory, Reading<T> reading)
      throws IOException {
    long dataStart = findData(file);
    Reader text = new InputStreamReader(file.stream(Long.BYTES, dataStart), UTF_8.newDecoder());
    try (JsonParser json = factory.createParser(text)) {
      return reading.from(new SafetensorsHeader(file, json, dataStart));
    } catch (JsonProcessingException e) {
      throw Json.explain(file, "the header", e);
    } catch (CharacterCodingException e) {
      throw new ModelFileException(file.path(), "the header is not valid UTF-8", e);
    }
  }

  private static long findData(ModelFile file) throws ModelFileException {
    if (file.size() < Long.BYTES) {
      throw truncated(file, Long.BYTES);
    }
    long length = ByteBuffer.wrap(file.head(Long.BYTES)).order(ByteOrder.LITTLE_ENDIAN).getLong();
    if (length <= 0 || length > Limits.HEADER_BYTES) {
      throw file.problem(
          "not a safetensors file: its header would have %s bytes, and the limit is 1 to %s%s"
              .formatted(Long.toUnsignedString(length), Limits.HEADER_BYTES, ForeignFormats.ONLY));
    }
    long dataStart = Long.BYTES + length;
    if (dataStart > file.size()) {
      throw truncated(file, dataStart);
    }
    return dataStart;
  }

  private static ModelFileException truncated(ModelFile file, long headerEnd) {
    return file.problem(
        "truncated in the header: expected at least %s bytes, found %s"
            .formatted(headerEnd, file.size()));
  }

  private List<StoredTensor> readTensors() throws IOException {
    if (json.nextToken() != JsonToken.START_OBJECT) {
      throw file.problem("the header is not a JSON object");
    }
    // Of a repeated name the last counts, as in the reference implementation.
    Map<String, StoredTensor> tensors = new LinkedHashMap<>();
    for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
      if (name.equals(METADATA)) {
        skipMetadata();
      } else {
        tensors.put(name, readTensor(name));
        Limits.checkTensorCount(file, tensors.size());
      }
    }
    if (json.nextToken() != null) {
      throw file.problem("the header goes on after its JSON object");
    }
    List<StoredTensor> inOrder = new ArrayList<>(tensors.values());
    inOrder.sort(StoredTensor.FILE_ORDER);
    checkLayout(inOrder);
    inOrder.replaceAll(
        tensor -> DTYPES.containsKey(tensor.dtype().name()) ? tensor : unknown(tensor));
    return inOrder;
  }

  private StoredTensor unknown(StoredTensor tensor) {
    String type = tensor.dtype().name();
    Layout why = Layout.PLAIN.unreadable("has the unknown dtype '" + type + "'");
    return StoredTensor.unreadable(
        file, tensor.name(), type, tensor.dimensions(), tensor.offset(), why);
  }

  private Map<String, String> findMetadata() throws IOException {
    Map<String, String> metadata = new LinkedHashMap<>();
    json.nextToken();
    for (String name = json.nextFieldName(); name != null; name = json.nextFieldName()) {
      if (json.nextToken() == JsonToken.START_OBJECT && name.equals(METADATA)) {
        for (String key = json.nextFieldName(); key != null; key = json.nextFieldName()) {
          json.nextToken();
          metadata.put(key, json.getText());
        }
      } else {
        json.skipChildren();
      }
    }
    return metadata;
  }

  private void skipMetadata() throws IOException {
    if (json.nextToken() == JsonToken.VALUE_NULL) {
      return;
    }
    if (!json.hasToken(JsonToken.START_OBJECT)) {
      throw file.problem("__metadata__ is not a JSON object");
    }
    int keys = 0;
    for (String key = json.nextFieldName(); key != null; key = json.nextFieldName()) {
      Limits.check(file, "metadata keys or more", ++keys, Limits.KEYS);
      if (json.nextToken() != JsonToken.VALUE_STRING) {
        throw file.problem("the value of '" + key + "' in __metadata__ is not a string");
      }
    }
  }

  private StoredTensor readTensor(String name) throws IOException {
    if (json.nextToken() != JsonToken.START_OBJECT) {
      throw file.problem(name, "is not a JSON object");
    }
    DType dtype = null;
    long[] shape = null;
    long[] range = null;
    for (String field = json.nextFieldName(); field != null; field = json.nextFieldName()) {
      json.nextToken();
      switch (field) {
        case "dtype" -> dtype = readDType(name);
        case "shape" -> shape = readNumbers(name, field, Limits.RANK);
        case "data_offsets" -> range = readNumbers(name, field, 2);
        default -> json.skipChildren();
      }
    }
    if (dtype == null || shape == null || range == null) {
      throw file.problem(
          name, "has no " + (dtype == null ? "dtype" : shape == null ? "shape" : "data_offsets"));
    }
    if (range.length != 2 || range[0] > range[1] || range[1] > Long.MAX_VALUE - dataStart) {
      throw file.problem(
          name,
          "has the data_offsets " + Arrays.toString(range) + ", which are no range of a file");
    }
    long bytes =
        DTYPES.containsKey(dtype.name())
            ? StoredTensor.sizeOf(file, name, dtype, shape)
            : range[1] - range[0];
    if (bytes != range[1] - range[0]) {
      throw file.problem(
          name,
          "needs %s bytes for %s%s, but its data_offsets span %s"
              .formatted(bytes, dtype, Arrays.toString(shape), range[1] - range[0]));
    }
    return new StoredTensor(
        file, name, dtype, shapes.shared(shape), dataStart + range[0], bytes, Layout.PLAIN);
  }

  private DType readDType(String name) throws IOException {
    if (!json.hasToken(JsonToken.VALUE_STRING)) {
      throw file.problem(name, "has no string as its dtype");
    }
    DType dtype = DTYPES.get(json.getText());
    return dtype == null ? new DType(json.getText(), 1, 0) : dtype;
  }

  private long[] readNumbers(String name, String field, int limit) throws IOException {
    if (!json.hasToken(JsonToken.START_ARRAY)) {
      throw file.problem(name, "has no array as its " + field);
    }
    int count = 0;
    while (json.nextToken() != JsonToken.END_ARRAY) {
      if (!json.hasToken(JsonToken.VALUE_NUMBER_INT)
          || json.getNumberType() == JsonParser.NumberType.BIG_INTEGER
          || json.getLongValue() < 0) {
        throw file.problem(
            name,
            "has '%s' in its %s, which is no integer from 0 to 2^63 - 1"
                .formatted(json.getText(), field));
      }
      if (count == limit) {
        throw file.problem(
            name, "has more numbers in its " + field + " than the limit of " + limit);
      }
      numbers[count++] = json.getLongValue();
    }
    return Arrays.copyOf(numbers, count);
  }

  private void checkLayout(List<StoredTensor> tensors) throws ModelFileException {
    long end = dataStart;
    String previous = "";
    for (StoredTensor tensor : tensors) {
      if (tensor.offset() < end) {
        throw file.problem(tensor.name(), "overlaps tensor '" + previous + "'");
      }
      if (tensor.offset() > end) {
        throw file.problem(tensor.name(), "follows a gap of " + (tensor.offset() - end) + " bytes");
      }
      end = tensor.end();
      previous = tensor.name();
    }
    for (StoredTensor tensor : tensors) {
      if (tensor.end() > file.size()) {
        throw file.truncated(end, tensor.name());
      }
    }
    if (end < file.size()) {
      throw file.problem(
          "trailing bytes after the last tensor: expected %s bytes, found %s"
              .formatted(end, file.size()));
    }
  }
}
