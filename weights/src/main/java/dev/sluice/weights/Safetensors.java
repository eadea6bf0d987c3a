package dev.sluice.weights;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.ByteOrder;
import java.nio.charset.CharsetEncoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;

/**
 * Saves tensors from any pools, through at most 8 MiB of memory. A save is atomic: after a failure,
 * an interrupt, a kill or a power cut, the path holds the whole old model or the whole new one. The
 * disk needs room for both. The buffers stay the caller's, who must not write to them meanwhile.
 * The new files get the permissions of the old. Thread-safe.
 *
 * <p>Bytes are never converted, so a tensor that safetensors cannot describe is an {@link
 * IllegalArgumentException}, before anything is written: one that is big-endian, in Fortran order,
 * or of a type that the format lacks. A failed write is a {@link ModelFileException}. An interrupt
 * cancels a save with an {@link InterruptedIOException}, and leaves the interrupt status set.
 */
public final class Safetensors {
  private Safetensors() {}

  /**
   * Saves to one file. A symbolic link is replaced, and not followed. Windows cannot replace a file
   * that is mapped or open: that is a {@link ModelFileException}, and nothing changes.
   */
  public static void save(Path file, Collection<Tensor> tensors, Map<String, String> metadata)
      throws IOException {
    List<Tensor> all = checked(tensors, metadata);
    if (Files.isDirectory(file)) {
      throw new ModelFileException(file, "a folder; give a file's path, or save in shards");
    }
    Path folder = file.toAbsolutePath().getParent();
    if (folder == null || !Files.isDirectory(folder)) {
      throw new ModelFileException(file, "its folder does not exist");
    }
    PendingFile.sweep(folder);
    try (PendingFile pending =
        PendingFile.write(file, file, out -> SafetensorsWriter.write(out, all, metadata))) {
      pending.publish();
    }
  }

  /**
   * Saves to a folder, which is made if need be, as shards and an index. It then deletes the old
   * index's shards, and other files named {@code model.safetensors} or like a shard of it. Only one
   * save may run in a folder at a time.
   *
   * @param shardBytes the most data in a shard; a larger tensor gets one to itself
   */
  public static void saveSharded(
      Path folder, Collection<Tensor> tensors, Map<String, String> metadata, long shardBytes)
      throws IOException {
    if (shardBytes < 1) {
      throw new IllegalArgumentException("a shard must hold at least one byte, not " + shardBytes);
    }
    List<List<Tensor>> shards = new ArrayList<>();
    long filled = 0;
    for (Tensor tensor : checked(tensors, metadata)) {
      if (shards.isEmpty() || tensor.bytes() > shardBytes - filled) {
        shards.add(new ArrayList<>());
        filled = 0;
      }
      shards.getLast().add(tensor);
      filled += tensor.bytes();
    }
    if (Files.isRegularFile(folder)) {
      throw new ModelFileException(folder, "a file, but shards need a folder");
    }
    PendingFile.sweep(Files.createDirectories(folder));
    new ShardedSave(folder).save(shards, metadata);
  }

  /** Returns the tensors by name, having refused what could not be read back. */
  private static List<Tensor> checked(Collection<Tensor> tensors, Map<String, String> metadata) {
    require(
        tensors.size() <= Limits.TENSORS, "the model", "has more tensors than " + Limits.TENSORS);
    require(metadata.size() <= Limits.KEYS, "the metadata", "has more keys than " + Limits.KEYS);
    CharsetEncoder utf8 = UTF_8.newEncoder();
    metadata.forEach(
        (key, value) -> {
          checkName("the key '" + key + "'", key, utf8);
          require(utf8.canEncode(value), "the value of '" + key + "'", "is not valid Unicode");
        });
    List<Tensor> sorted = tensors.stream().sorted(Names.ORDER).toList();
    String previous = null;
    for (Tensor tensor : sorted) {
      String what = "tensor '" + tensor.name() + "'";
      DType dtype = tensor.dtype().standard();
      checkName(what, tensor.name(), utf8);
      require(!tensor.name().equals(previous), what, "is there twice");
      require(!tensor.name().equals(SafetensorsHeader.METADATA), what, "has a reserved name");
      require(
          dtype.equals(SafetensorsHeader.DTYPES.get(dtype.name())), what, "has the type " + dtype);
      require(tensor.byteOrder() == ByteOrder.LITTLE_ENDIAN, what, "is big-endian");
      require(!tensor.isFortranOrder(), what, "is in Fortran order");
      require(
          tensor.shape().length <= Limits.RANK, what, "has more dimensions than " + Limits.RANK);
      previous = tensor.name();
    }
    return sorted;
  }

  private static void checkName(String what, String name, CharsetEncoder utf8) {
    require(
        name.length() <= Limits.NAME_CHARS,
        what,
        "is longer than " + Limits.NAME_CHARS + " characters");
    require(utf8.canEncode(name), what, "is not valid Unicode");
  }

  private static void require(boolean holds, String what, String problem) {
    if (!holds) {
      throw new IllegalArgumentException("cannot save as safetensors: " + what + " " + problem);
    }
  }
}
