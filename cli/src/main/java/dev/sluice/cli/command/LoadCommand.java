package dev.sluice.cli.command;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.cli.terminal.ProgressBar;
import dev.sluice.cli.terminal.Terminal;
import dev.sluice.cli.terminal.Text;
import dev.sluice.internal.Sizes;
import dev.sluice.weights.LoadOptions;
import dev.sluice.weights.Model;
import dev.sluice.weights.Safetensors;
import dev.sluice.weights.Tensor;
import dev.sluice.weights.Weights;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(name = "load", description = "Load a model into devices, and list its tensors.")
@SuppressWarnings("NullAway.Init")
public // picocli sets the fields.
final class LoadCommand implements Callable<Integer> {
  static final String PATH_HELP =
      "A safetensors, GGUF, .npy or .npz file, a shard index, or a folder.";
  private static final int HASH_PIECE_BYTES = 4 << 20;

  @Parameters(paramLabel = "PATH", description = PATH_HELP)
  Path path;

  @Mixin final LoadRules rules = new LoadRules();

  @Option(
      names = "--save",
      paramLabel = "PATH",
      description = "Save what was loaded as safetensors.")
  @Nullable Path savePath;

  @Option(
      names = "--shard-size",
      paramLabel = "SIZE",
      converter = PositiveSize.class,
      description = "Save into a folder, in shards of at most this size, such as 5G.")
  long shardBytes;

  @Option(names = "--sha256", description = "Read each tensor back from the device, and hash it.")
  boolean sha256;

  @Mixin final JsonOption json = new JsonOption();
  @Spec CommandSpec spec;

  private final Terminal terminal;

  public LoadCommand(Terminal terminal) {
    this.terminal = terminal;
  }

  @Override
  public Integer call() throws IOException, NoSuchAlgorithmException {
    if (shardBytes > 0 && savePath == null) {
      throw new ParameterException(spec.commandLine(), "--shard-size needs --save");
    }
    Device device = rules.device();
    LoadOptions options = rules.options(device);
    Map<String, String> metadata = new HashMap<>();
    long start = System.nanoTime();
    try (Weights weights = load(options, metadata)) {
      double seconds = (System.nanoTime() - start) / 1e9;
      Warnings warnings = new Warnings(weights.warnings());
      warnings.print(terminal); // First, since they may explain why a save is refused.
      if (savePath != null && shardBytes > 0) {
        Safetensors.saveSharded(savePath, weights.tensors(), metadata, shardBytes);
      } else if (savePath != null) {
        Safetensors.save(savePath, weights.tensors(), metadata);
      }
      Listing listing = list(weights);
      if (json.requested) {
        terminal.json(
            out -> {
              out.writeStringField("device", device.id());
              out.writeStringField("deviceType", Devices.typeId(device));
              out.writeNumberField("bytes", weights.bytes());
              out.writeNumberField("seconds", seconds);
              if (rules.spill) {
                out.writeNumberField("spilledBytes", spilledBytes(weights));
              }
              warnings.writeJson(out);
              listing.writeJson(out);
            });
      } else {
        listing.print(terminal);
        printSummary(device, weights, seconds);
      }
    }
    return ExitCode.OK;
  }

  /** Loads, and fills in the metadata that a save carries over. */
  private Weights load(LoadOptions options, Map<String, String> metadata) throws IOException {
    try (ProgressBar bar = terminal.progressBar();
        Model model = Model.open(path)) {
      if (savePath != null && model.format().equals("safetensors")) {
        model.metadata().forEach((key, value) -> metadata.put(key, value.toString()));
      }
      return model.load(options.progress((done, total) -> show(bar, "loading", done, total)));
    }
  }

  private Listing list(Weights weights) throws NoSuchAlgorithmException {
    List<Tensor> tensors = weights.tensors();
    Listing listing = new Listing(tensors);
    if (!rules.places.isEmpty()) {
      listing.addColumn("device", "DEVICE", i -> tensors.get(i).buffer().device().id());
    }
    if (sha256) {
      List<byte[]> hashes = hash(weights);
      listing.addColumn("sha256", "SHA-256", i -> HexFormat.of().formatHex(hashes.get(i)));
    }
    return listing;
  }

  private static long spilledBytes(Weights weights) {
    return weights.tensors().stream()
        .filter(tensor -> tensor.buffer().isSpilled())
        .mapToLong(Tensor::bytes)
        .sum();
  }

  private List<byte[]> hash(Weights weights) throws NoSuchAlgorithmException {
    MessageDigest digest = MessageDigest.getInstance("SHA-256");
    byte[] piece = new byte[HASH_PIECE_BYTES];
    List<byte[]> hashes = new ArrayList<>();
    long done = 0;
    try (ProgressBar bar = terminal.progressBar()) {
      for (Tensor tensor : weights.tensors()) {
        Buffer buffer = tensor.buffer();
        for (long offset = 0; offset < buffer.size(); offset += piece.length) {
          int length = (int) Math.min(piece.length, buffer.size() - offset);
          buffer.read(offset, MemorySegment.ofArray(piece).asSlice(0, length));
          digest.update(piece, 0, length);
          done += length;
          show(bar, "hashing", done, weights.bytes());
        }
        hashes.add(digest.digest());
      }
    }
    return hashes;
  }

  private static void show(ProgressBar bar, String verb, long done, long total) {
    bar.update(done, total, () -> verb + " " + Sizes.format(done) + " of " + Sizes.format(total));
  }

  private void printSummary(Device device, Weights weights, double seconds) {
    List<Device> used =
        weights.tensors().isEmpty()
            ? List.of(device)
            : weights.tensors().stream()
                .map(tensor -> tensor.buffer().device())
                .distinct()
                .toList();
    terminal.line("");
    terminal.line(
        String.format(
            Locale.ROOT,
            "%s %s, %s, in %.3f s into %s",
            rules.map ? "Mapped" : "Loaded",
            Text.count(weights.tensors().size(), "tensor"),
            Sizes.format(weights.bytes()),
            seconds,
            used.stream()
                .map(d -> Devices.label(d) + " (" + d.name() + ")")
                .collect(Collectors.joining(", "))));
    if (rules.spill) {
      terminal.line("Spilled " + Sizes.format(spilledBytes(weights)));
    }
    if (savePath != null) {
      terminal.line("Saved to " + savePath);
    }
    Devices.printLegend(terminal, used);
  }
}
