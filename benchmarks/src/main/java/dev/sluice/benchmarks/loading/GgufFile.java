package dev.sluice.benchmarks.loading;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.SplittableRandom;

/** Generates a GGUF file whose header is as large as Llama 3's, and whose tensors are tiny. */
final class GgufFile {
  static final String TOKENS = "tokenizer.ggml.tokens";
  static final String MERGES = "tokenizer.ggml.merges";
  static final int TOKEN_COUNT = 128_256;
  static final int MERGE_COUNT = 280_147;
  static final int TENSOR_COUNT = 291;
  static final int STRING = 8;

  private static final int I32 = 5;
  private static final int ARRAY = 9;
  private static final int F32 = 0;
  private static final int TENSOR_BYTES = 32;
  private static final String LETTERS = "Ġabcdefghijklmno";

  private final ByteBuffer out = ByteBuffer.allocate(16 << 20).order(ByteOrder.LITTLE_ENDIAN);
  private final SplittableRandom random = new SplittableRandom(1);

  private GgufFile() {}

  static void write(Path file) throws IOException {
    Files.write(file, new GgufFile().generate());
  }

  private byte[] generate() {
    out.put("GGUF".getBytes(UTF_8)).putInt(3).putLong(TENSOR_COUNT).putLong(3);
    words(TOKENS, TOKEN_COUNT);
    string("tokenizer.ggml.token_type").putInt(ARRAY).putInt(I32).putLong(TOKEN_COUNT);
    out.put(new byte[TOKEN_COUNT * Integer.BYTES]);
    words(MERGES, MERGE_COUNT);
    for (long i = 0; i < TENSOR_COUNT; i++) {
      string("blk." + i + ".weight").putInt(1).putLong(TENSOR_BYTES / Float.BYTES);
      out.putInt(F32).putLong(i * TENSOR_BYTES);
    }
    return Arrays.copyOf(
        out.array(), (Math.ceilDiv(out.position(), TENSOR_BYTES) + TENSOR_COUNT) * TENSOR_BYTES);
  }

  private void words(String key, int count) {
    string(key).putInt(ARRAY).putInt(STRING).putLong(count);
    for (int i = 0; i < count; i++) {
      StringBuilder word = new StringBuilder();
      for (int left = random.nextInt(2, 13); left > 0; left--) {
        word.append(LETTERS.charAt(random.nextInt(LETTERS.length())));
      }
      string(word.toString());
    }
  }

  private ByteBuffer string(String text) {
    byte[] bytes = text.getBytes(UTF_8);
    return out.putLong(bytes.length).put(bytes);
  }
}
