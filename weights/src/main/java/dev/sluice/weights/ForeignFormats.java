package dev.sluice.weights;

import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.regex.Pattern;

/** The kinds of file that are mistaken for ones that Sluice reads, each with the next step. */
final class ForeignFormats {
  /** Byte order marks, white space, and the zeros between the letters of UTF-16. */
  static final String TEXT = "(?:\\xEF\\xBB\\xBF|\\xFF\\xFE|\\xFE\\xFF)?[\\s\\x00]*";

  static final String ZIP = "PK\\x03\\x04";
  static final String ONLY = "; only safetensors, GGUF and NumPy files are read";

  private static final String PICKLE =
      ", not safetensors; pickles can run code and are never read; convert it in Python with"
          + " safetensors.torch.save_file(torch.load(FILE, weights_only=True), 'model.safetensors')";
  private static final String NAMED_PICKLE = "named as a PyTorch pickle" + PICKLE;
  static final String PICKLE_ZIP =
      "a PyTorch pickle zip"
          + PICKLE
          + ", or for TorchScript save torch.jit.load(FILE).state_dict()";

  private static final String EXPORT =
      ONLY + "; save the weights of the model that it was made from as safetensors";
  private static final String KERAS =
      ONLY + "; in Python, open it with Keras and save the weights with numpy.savez";
  static final String KERAS_ZIP = "a Keras model" + KERAS;

  private static final String RUN_ONNX =
      "; run it with ONNX Runtime, or save its initializers in Python with onnx.numpy_helper.to_array and numpy.savez";
  private static final String ONNX = "an ONNX model" + ONLY + RUN_ONNX;
  private static final String TENSORFLOW =
      "a TensorFlow model or checkpoint"
          + ONLY
          + "; in Python, read its variables with tf.train.load_checkpoint and save them with numpy.savez";

  /** The pattern is of a file's first bytes as Latin-1 characters, or of its name. */
  private record Kind(Pattern start, String reason) {
    Kind(String regex, String reason) {
      this(Pattern.compile(regex, Pattern.DOTALL), reason);
    }

    static Kind named(String regex, String reason) {
      return new Kind("(?:" + regex + ")\\z", reason);
    }
  }

  private static final List<Kind> BY_CONTENT =
      List.of(
          new Kind("\\z", "empty file"),
          new Kind(
              TEXT + "version https://git-lfs",
              "a Git LFS pointer, not the file; fetch it with 'git lfs pull'"),
          new Kind(
              TEXT + "(?i)<(?:!doctype|!--|html|head|body)",
              "an HTML page, not the file; download it again from its direct link"),
          new Kind(TEXT + "<\\?xml", "an XML page, not the file; download it again"),
          new Kind(ZIP + ".{26}[^\\x00]*data\\.pkl(?!\\.npy)", PICKLE_ZIP),
          new Kind("\\x80[\\x02-\\x05]", "a Python pickle" + PICKLE),
          new Kind(
              "\\x89HDF",
              "an HDF5 file"
                  + ONLY
                  + "; in Python, open it with Keras or h5py and save the arrays with numpy.savez"),
          new Kind("\\x1F\\x8B\\x08", "a gzip archive; unpack it first"),
          new Kind("\\x28\\xB5\\x2F\\xFD", "a Zstandard archive; unpack it first"),
          new Kind("\\xFD7zXZ", "an xz archive; unpack it first"),
          new Kind("BZh[1-9]1AY", "a bzip2 archive; unpack it first"),
          new Kind("7z\\xBC\\xAF", "a 7-Zip archive; unpack it first"),
          new Kind(".{257}ustar[\\x00 ]", "a tar archive; unpack it first"),
          new Kind(".{4}ORTM", "a model in ONNX Runtime's own format" + EXPORT),
          new Kind(".{4}TFL3", "a TensorFlow Lite model" + EXPORT),
          new Kind(".{4}ET[0-9]{2}", "an ExecuTorch program" + EXPORT),
          new Kind("[fp]trt", "a TensorRT engine" + EXPORT),
          new Kind(
              "lmgg|fmgg|tjgg|algg",
              "a GGML file from before GGUF" + ONLY + "; download or convert the model as GGUF"),
          new Kind(
              "DJL@",
              "DJL's own parameters"
                  + ONLY
                  + "; load it with DJL, and save its arrays with NDList.encode as safetensors"));

  /** For formats with no mark of their own, and for the files of a folder, which are not opened. */
  private static final List<Kind> BY_NAME =
      List.of(
          Kind.named("(?:(?:diffusion_)?pytorch|adapter)_model.*\\.bin", NAMED_PICKLE),
          Kind.named(".*\\.(?:pt|pth|ckpt)", NAMED_PICKLE),
          Kind.named(".*\\.onnx", ONNX),
          Kind.named(".*\\.(?:pb|data-[0-9]+-of-[0-9]+)", TENSORFLOW),
          Kind.named(".*\\.(?:h5|keras)", KERAS_ZIP),
          Kind.named(".*\\.tflite", "a TensorFlow Lite model" + EXPORT),
          Kind.named(".*\\.(?:mlmodel|mlpackage)", "a Core ML model" + EXPORT),
          Kind.named("openvino_model\\.bin", "an OpenVINO model" + EXPORT),
          Kind.named(
              ".*\\.msgpack",
              "a Flax checkpoint"
                  + ONLY
                  + "; in Python, read it with flax.serialization.msgpack_restore and save the arrays with numpy.savez"));

  /** What a trainer saves beside a model, and is no model. */
  private static final Pattern TRAINER_STATE =
      Pattern.compile("(?:optimizer|scheduler|scaler|rng_state(?:_[0-9]+)?)\\.pth?");

  /** Protocol buffers have no mark, but these begin with a version and then a known field. */
  private static final List<Kind> BY_FIRST_FIELDS =
      List.of(
          new Kind("\\x08\\x01\\x12", TENSORFLOW),
          new Kind("\\x08[\\x02-\\x1F][\\x12\\x1A\\x22\\x28\\x32\\x3A\\x42]", ONNX));

  private ForeignFormats() {}

  static Optional<String> byContent(String head) {
    return find(BY_CONTENT, head);
  }

  /** Names the likeliest model among some files, which is that of the earliest kind. */
  static Optional<String> modelAmong(List<Path> files) {
    List<String> names =
        files.stream()
            .map(FileNames::of)
            .filter(TRAINER_STATE.asMatchPredicate().negate())
            .toList();
    for (Kind kind : BY_NAME) {
      for (String name : names) {
        if (kind.start().matcher(name.toLowerCase(Locale.ROOT)).lookingAt()) {
          return Optional.of(name + " is " + kind.reason());
        }
      }
    }
    return Optional.empty();
  }

  /** Guesses at a file that is known to be none that Sluice reads. */
  static Optional<String> guess(Path file, String head) {
    return find(BY_NAME, FileNames.of(file).toLowerCase(Locale.ROOT))
        .or(() -> find(BY_FIRST_FIELDS, head));
  }

  private static Optional<String> find(List<Kind> kinds, String text) {
    return kinds.stream()
        .filter(kind -> kind.start().matcher(text).lookingAt())
        .map(Kind::reason)
        .findFirst();
  }
}
