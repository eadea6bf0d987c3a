package dev.sluice.weights;

import static dev.sluice.weights.ForeignFormats.TEXT;
import static dev.sluice.weights.ForeignFormats.ZIP;
import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.util.Optional;
import java.util.regex.Pattern;

/** The kinds of file that are read, told apart by content because names lie. */
enum Format {
  SAFETENSORS,
  SHARD_INDEX,
  GGUF,
  NPY,
  NPZ;

  private static final int HEAD_BYTES = 512;

  /** Returns a file's format, or refuses it by name. */
  static Format of(ModelFile file) throws ModelFileException {
    String head = new String(file.head(HEAD_BYTES), ISO_8859_1);
    boolean hasLength = head.startsWith("\0\0\0\0", Integer.BYTES);
    // First, because a header's length can spell another format's magic: 640 is a pickle's.
    if (hasLength && (head.length() == Long.BYTES || "{ \t\n\r".indexOf(head.charAt(8)) >= 0)) {
      return SAFETENSORS;
    }
    if (head.startsWith("GGUF")) {
      return GGUF;
    }
    if (head.startsWith(NpyHeader.MAGIC)) {
      return NPY;
    }
    refuse(file, ForeignFormats.byContent(head));
    if (startsWith(head, ZIP + "|PK\\x05\\x06")) {
      return NPZ;
    }
    if (startsWith(head, TEXT + "\\{[\\s\\x00]*[\"}]")) {
      return SHARD_INDEX;
    }
    if (startsWith(head, TEXT + "\\p{Graph}[\\p{Print}\\s]{8}")) {
      throw file.problem("text that is neither safetensors nor a shard index in plain JSON");
    }
    if (!hasLength) {
      refuse(file, ForeignFormats.guess(file.path(), head));
    }
    // Safetensors has no magic, so its reader is the one to say what is wrong with the rest.
    return SAFETENSORS;
  }

  private static void refuse(ModelFile file, Optional<String> reason) throws ModelFileException {
    if (reason.isPresent()) {
      throw file.problem(reason.get());
    }
  }

  private static boolean startsWith(String head, String regex) {
    return Pattern.compile(regex, Pattern.DOTALL).matcher(head).lookingAt();
  }
}
