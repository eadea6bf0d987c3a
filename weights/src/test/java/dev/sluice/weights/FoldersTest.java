package dev.sluice.weights;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Folders and files that could be taken for another model than they are. */
class FoldersTest extends ModelTestBase {
  private static final Path INPUTS = MODELS.resolveSibling("folders");

  private Path model(String file) throws IOException {
    Path path = folder.resolve(file);
    Files.createDirectories(path.getParent());
    return new SafetensorsFile().add(file, new byte[1]).write(path);
  }

  @ParameterizedTest
  @CsvSource({
    "hole, 3, gap, out-00002.safetensors",
    "consolidated-noindex, 4, two sets of files, consolidated.safetensors",
    "gguf-and-lora, 1, left out, model-Q8_0.gguf",
    "index-omits, 2, mtp.w, model-mtp.safetensors",
    "index-omits-shard, 1, left out, model-00002-of-00002.safetensors",
    "diffusers/unet, 1, left out, diffusion_pytorch_model.fp16.safetensors",
    "stale-index/model-00001-of-00002.safetensors, 2, one of 2 shards, give the folder"
  })
  void whatMayBeMeantLoadsWithAWarning(String input, int tensors, String what, String detail)
      throws IOException {
    try (Model model = Model.open(INPUTS.resolve(input));
        Weights weights = model.load(LoadOptions.to(HOST))) {
      assertThat(weights.tensors()).hasSize(tensors);
      assertThat(String.join("\n", model.warnings())).contains(what, detail);
      assertThat(weights.warnings()).isEqualTo(model.warnings());
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"safetensors/llama-bf16", "gguf/split", "gguf/every-type.gguf", "npy/stored.npz"})
  void anOrdinaryModelHasNoWarning(String input) throws IOException {
    try (Model model = Model.open(MODELS.resolve(input))) {
      assertThat(model.warnings()).isEmpty();
    }
  }

  @ParameterizedTest
  @CsvSource({
    "stale-index, another sharding, the shards beside it are complete",
    "diffusers, subfolder that loads, 'unet, vae'",
    "q2_0-g128.gguf, has the type Q2_0, its size in the file disagrees"
  })
  void whatCannotBeMeantIsRefused(String input, String what, String detail) {
    assertRefused(INPUTS.resolve(input), what, detail);
  }

  @Test
  void aFileSavedAmongShardsMakesTheFolderAmbiguous() throws IOException {
    try (Stream<Path> files = Files.list(INPUTS.resolve("save-single-over-shards"))) {
      for (Path file : files.toList()) {
        Files.copy(file, folder.resolve(file.getFileName()));
      }
    }
    Path single = folder.resolve("model.safetensors");
    Path index = folder.resolve("model.safetensors.index.json");
    try (Weights fresh = Weights.load(INPUTS.resolve("new.safetensors"), HOST)) {
      Safetensors.save(single, fresh.tensors(), Map.of());
      assertRefused(
          folder, "ambiguous", "both model.safetensors and", "index.json", "give the path");
      byte[] expected = bytesOf(fresh.get("l0.w"));
      try (Weights saved = Weights.load(single, HOST);
          Weights old = Weights.load(index, HOST)) {
        assertThat(bytesOf(saved.get("l0.w"))).isEqualTo(expected);
        assertThat(bytesOf(old.get("l0.w"))).isNotEqualTo(expected);
      }
    }
  }

  @Test
  void aShardedSaveThatDiesBeforeItDeletesTheOldFileIsNotAmbiguous() throws IOException {
    Path single = model("model.safetensors");
    Path kept = Files.createLink(folder.resolve("kept"), single);
    try (Weights fresh = Weights.load(INPUTS.resolve("new.safetensors"), HOST)) {
      Safetensors.saveSharded(folder, fresh.tensors(), Map.of(), 32);
      Files.move(kept, single);
      try (Model model = Model.open(folder)) {
        assertThat(model.tensors()).extracting(TensorInfo::name).containsExactly("l0.w", "l1.w");
      }
      Safetensors.save(single, fresh.tensors(), Map.of());
    }
    assertRefused(folder, "ambiguous");
  }

  @Test
  void aFileNamedAsAVariantLoadsIfItRepeatsNoTensor() throws IOException {
    model("model.safetensors");
    model("model.fp32.safetensors");
    try (Model model = Model.open(folder)) {
      assertThat(model.tensors())
          .extracting(TensorInfo::name)
          .containsExactly("model.fp32.safetensors", "model.safetensors");
      assertThat(model.warnings()).singleElement().asString().contains("two sets of files");
    }
  }

  @Test
  void aStatedTotalMustBeThere() throws IOException {
    model("m-1-of-3.safetensors");
    model("m-3-of-3.safetensors");
    assertRefused(folder, "missing part m-2-of-3.safetensors");
  }

  @ParameterizedTest
  @CsvSource({
    "npz-object.npz, config, ^w$, object array",
    "bitnet-i2s.gguf, blk.0.ffn, norm, type 36"
  })
  void aMemberThatCannotBeReadStopsOnlyALoadOfIt(String input, String bad, String good, String why)
      throws IOException {
    try (Model model = Model.open(INPUTS.resolve(input))) {
      assertThat(model.tensors())
          .filteredOn(tensor -> tensor.whyUnreadable().isPresent())
          .extracting(TensorInfo::name)
          .containsExactly(bad);
      for (LoadOptions options : List.of(LoadOptions.to(HOST), LoadOptions.mapped())) {
        assertThatExceptionOfType(ModelFileException.class)
            .isThrownBy(() -> model.load(options))
            .withMessageContainingAll("'" + bad + "'", why);
        try (Weights weights =
            model.load(options.only(t -> t.name().matches(".*" + good + ".*")))) {
          assertThat(weights.bytes()).isPositive();
        }
      }
    }
  }

  @ParameterizedTest
  @CsvSource({
    "m, 08071207707974, an ONNX model, ONNX Runtime",
    "m.onnx, 3a0a0102030405, an ONNX model, ONNX Runtime",
    "m, 1c00000054464c33, TensorFlow Lite, save the weights",
    "m, 894844460d0a1a0a, HDF5, numpy.savez",
    "m, 746a676703000000, before GGUF, as GGUF",
    "m, 28b52ffd0000, Zstandard, unpack",
    "m.bin, 80028a0a6cfc9c46, pickle, safetensors.torch.save_file"
  })
  void aForeignFormatIsNamedWithTheNextStep(String name, String start, String what, String next)
      throws IOException {
    String content = new String(HexFormat.of().parseHex(start), ISO_8859_1) + "\1".repeat(40);
    assertRefused(Files.writeString(folder.resolve(name), content, ISO_8859_1), what, next);
  }

  @Test
  void aFolderOfAPickleSaysHowToConvertIt() throws IOException {
    Files.createFile(folder.resolve("pytorch_model.bin"));
    assertRefused(folder, "pytorch_model.bin", "safetensors.torch.save_file");
  }

  @Test
  void aPickleIsMentionedBesideAnAdapterButNotBesideAModel() throws IOException {
    for (String name : List.of("adapter_model", "model")) {
      Path file = model(name + "/" + name + ".safetensors");
      Files.createFile(file.resolveSibling("pytorch_model.bin"));
      try (Model model = Model.open(file.getParent())) {
        assertThat(model.warnings())
            .filteredOn(text -> text.contains("pytorch_model.bin"))
            .hasSize(name.equals("model") ? 0 : 1);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "snapshots/0123"})
  void theAdviceIsForTheModelAndNotForItsNeighbours(String subfolder) throws IOException {
    Path place = Files.createDirectories(folder.resolve(subfolder));
    for (String name :
        List.of("ema.pt", "flax_model.msgpack", "optimizer.pt", "pytorch_model.bin")) {
      Files.createFile(place.resolve(name));
    }
    assertRefused(folder, place.toString(), "pytorch_model.bin is", "safetensors.torch.save_file");
  }

  @Test
  void aTrainersStateIsNoModel() throws IOException {
    model("adapter_model.safetensors");
    for (String name : List.of("optimizer.pt", "rng_state_0.pth", "scheduler.pt")) {
      Files.createFile(folder.resolve(name));
    }
    try (Model model = Model.open(folder)) {
      assertThat(model.warnings()).isEmpty();
    }
  }

  @Test
  void aPickleIsMentionedBesideALoraOrAnArray() throws IOException {
    Path array = Files.createDirectory(folder.resolve("array")).resolve("mean.npy");
    Files.write(array, NumpyTest.npy("'<f4'", false, "()", new byte[4]));
    for (Path file : List.of(array, model("lora/pytorch_lora_weights.safetensors"))) {
      Files.createFile(file.resolveSibling("pytorch_model.bin"));
      try (Model model = Model.open(file.getParent())) {
        assertThat(model.warnings()).singleElement().asString().contains("pytorch_model.bin");
      }
    }
  }

  @Test
  void aCacheRootNamesTheSnapshotsThatLoad() throws IOException {
    model("models--a--b/snapshots/0123/model.safetensors");
    Files.write(model("models--a--c/snapshots/4567/model.safetensors"), new byte[3]);
    assertThat(catchThrowableOfType(ModelFileException.class, () -> Model.open(folder)))
        .hasMessageEndingWith("loads: " + Path.of("models--a--b/snapshots/0123"));
  }
}
