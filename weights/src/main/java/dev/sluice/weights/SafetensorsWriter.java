package dev.sluice.weights;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonGenerator;
import java.io.IOException;
import java.io.OutputStreamWriter;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Streams one safetensors file. Equal tensors and metadata give equal bytes. */
final class SafetensorsWriter {
  private static final long PIECE_BYTES = 8 << 20;

  /** Widest elements first, so that each tensor is aligned to its own with no gap before it. */
  private static final Comparator<Tensor> DATA_ORDER =
      Comparator.<Tensor>comparingInt(t -> -t.dtype().blockBytes() / t.dtype().blockElements())
          .thenComparing(Names.ORDER);

  private SafetensorsWriter() {}

  static void write(FileChannel channel, List<Tensor> tensors, Map<String, String> metadata)
      throws IOException {
    List<Tensor> inOrder = tensors.stream().sorted(DATA_ORDER).toList();
    writeHeader(channel, inOrder, metadata);
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment piece = arena.allocate(Math.min(PIECE_BYTES, bytesOf(tensors)));
      long filled = 0;
      for (Tensor tensor : inOrder) {
        for (long done = 0; done < tensor.bytes(); ) {
          long count = Math.min(piece.byteSize() - filled, tensor.bytes() - done);
          tensor.buffer().read(done, piece.asSlice(filled, count));
          done += count;
          filled += count;
          if (filled == piece.byteSize()) {
            writeAll(channel, piece.asByteBuffer());
            filled = 0;
          }
        }
      }
      writeAll(channel, piece.asSlice(0, filled).asByteBuffer());
    }
  }

  static void writeIndex(
      FileChannel channel, Map<String, String> shardOfTensor, long bytes, String replaced)
      throws IOException {
    try (JsonGenerator json = generator(channel).useDefaultPrettyPrinter()) {
      json.writeStartObject();
      json.writeObjectFieldStart("metadata");
      json.writeNumberField("total_size", bytes);
      if (!replaced.isEmpty()) {
        json.writeStringField(ShardIndex.REPLACED, replaced);
      }
      json.writeEndObject();
      writeSorted(json, "weight_map", shardOfTensor);
      json.writeEndObject();
      json.writeRaw('\n');
    }
    checkReadable("index", channel.position());
  }

  static long bytesOf(List<? extends TensorInfo> tensors) {
    return tensors.stream().mapToLong(TensorInfo::bytes).sum();
  }

  private static void writeHeader(
      FileChannel channel, List<Tensor> tensors, Map<String, String> metadata) throws IOException {
    channel.position(Long.BYTES);
    try (JsonGenerator json = generator(channel)) {
      json.writeStartObject();
      if (!metadata.isEmpty()) {
        writeSorted(json, SafetensorsHeader.METADATA, metadata);
      }
      long offset = 0;
      for (Tensor tensor : tensors) {
        long[] shape = tensor.shape();
        json.writeObjectFieldStart(tensor.name());
        json.writeStringField("dtype", tensor.dtype().standard().name());
        json.writeFieldName("shape");
        json.writeArray(shape, 0, shape.length);
        json.writeFieldName("data_offsets");
        json.writeArray(new long[] {offset, offset + tensor.bytes()}, 0, 2);
        json.writeEndObject();
        offset += tensor.bytes();
      }
      json.writeEndObject();
    }
    writeAll(channel, UTF_8.encode(" ".repeat(Math.floorMod(-channel.position(), Long.BYTES))));
    long dataStart = channel.position();
    checkReadable("header", dataStart - Long.BYTES);
    ByteBuffer length = ByteBuffer.allocate(Long.BYTES).order(ByteOrder.LITTLE_ENDIAN);
    writeAll(channel.position(0), length.putLong(0, dataStart - Long.BYTES));
    channel.position(dataStart);
  }

  private static void checkReadable(String part, long bytes) {
    if (bytes > Limits.HEADER_BYTES) {
      throw new IllegalArgumentException(
          "the %s would have %s bytes, and readers take at most %s"
              .formatted(part, bytes, Limits.HEADER_BYTES));
    }
  }

  private static void writeSorted(JsonGenerator json, String field, Map<String, String> strings)
      throws IOException {
    json.writeObjectFieldStart(field);
    for (Map.Entry<String, String> entry : new TreeMap<>(strings).entrySet()) {
      json.writeStringField(entry.getKey(), entry.getValue());
    }
    json.writeEndObject();
  }

  /** Returns a generator that leaves the channel open. */
  private static JsonGenerator generator(FileChannel channel) throws IOException {
    return Json.FACTORY
        .createGenerator(new OutputStreamWriter(Channels.newOutputStream(channel), UTF_8))
        .disable(JsonGenerator.Feature.AUTO_CLOSE_TARGET);
  }

  private static void writeAll(FileChannel channel, ByteBuffer bytes) throws IOException {
    while (bytes.hasRemaining()) {
      channel.write(bytes);
    }
  }
}
