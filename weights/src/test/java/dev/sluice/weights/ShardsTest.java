package dev.sluice.weights;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class ShardsTest extends ModelTestBase {
  private static final String INDEX = "model.safetensors.index.json";

  /** Writes a shard whose tensors each hold the one byte {@code value}. */
  private Path shard(String name, int value, String... tensors) throws IOException {
    SafetensorsFile file = new SafetensorsFile();
    for (String tensor : tensors) {
      file.add(tensor, new byte[] {(byte) value});
    }
    return file.write(folder.resolve(name));
  }

  private Path index(String weightMap) throws IOException {
    String json = "{'metadata':{'total_size':1},'weight_map':{" + weightMap + "}}";
    return Files.writeString(folder.resolve(INDEX), json.replace('\'', '"'));
  }

  private static void assertLoads(Path model, String... expected) throws IOException {
    try (Weights weights = Weights.load(model, HOST)) {
      assertThat(weights.tensors())
          .map(t -> t.name() + "=" + bytesOf(t)[0])
          .containsExactly(expected);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2})
  void theIndexPicksAmongTensorsOfOneName(int picked) throws IOException {
    shard("1.safetensors", 1, "a", "both");
    shard("2.safetensors", 2, "both", "c", "unlisted");
    Path index =
        index("'c':'2.safetensors','both':'" + picked + ".safetensors','a':'./1.safetensors'");
    assertLoads(folder, "a=1", "both=" + picked, "c=2");
    assertLoads(index, "a=1", "both=" + picked, "c=2");
  }

  @ParameterizedTest
  @CsvSource({"UTF-8,false", "UTF-8,true", "UTF-16LE,true", "UTF-16BE,true"})
  void anIndexSavedOnWindowsReadsTheSame(Charset charset, boolean marked) throws IOException {
    shard("1.safetensors", 1, "été");
    shard("stray.safetensors", 2, "stray");
    String json = "\r\n{\r\n\t\"weight_map\": {\r\n\t\t\"été\": \"1.safetensors\"\r\n\t}\r\n}\r\n";
    Files.writeString(
        folder.resolve("MODEL.SAFETENSORS.INDEX.JSON"), (marked ? "\ufeff" : "") + json, charset);
    assertLoads(folder, "été=1");
  }

  @Test
  void followsTheLinksOfAHuggingFaceCache() throws IOException {
    Path snapshot = Files.createDirectories(folder.resolve("snapshots/main"));
    Path blob = shard("f00d", 1, "a");
    Files.move(index("'a':'1.safetensors'"), folder.resolve("beef"));
    Files.createSymbolicLink(snapshot.resolve("1.safetensors"), Path.of("../../f00d"));
    Path index = Files.createSymbolicLink(snapshot.resolve(INDEX), Path.of("../../beef"));
    assumeTrue(Files.isSymbolicLink(index), "Wine only pretends to make a link");
    assertLoads(snapshot, "a=1");
    assertLoads(index, "a=1");
    Files.delete(blob);
    assertRefused(snapshot, "1.safetensors", "link to the missing file ../../f00d");
  }

  @Test
  void aFolderWithoutAnIndexLoadsEveryFile() throws IOException {
    shard("x.safetensors", 1, "b");
    shard("y.SAFETENSORS", 2, "a");
    Files.writeString(folder.resolve("._x.safetensors"), "resource fork");
    Files.writeString(folder.resolve("pytorch_model.bin.index.json"), "{}");
    assertLoads(folder, "a=2", "b=1");
    shard("z.safetensors", 3, "b");
    assertRefused(folder, "z.safetensors: tensor 'b' is also in", "x.safetensors");
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3})
  void numberedNamesShowAMissingShard(int missing) throws IOException {
    for (int i = 1; i <= 3; i++) {
      shard("model-0000" + i + "-of-00003.safetensors", i, "t" + i);
    }
    assertLoads(folder, "t1=1", "t2=2", "t3=3");
    String name = "model-0000" + missing + "-of-00003.safetensors";
    Files.delete(folder.resolve(name));
    assertRefused(folder, "missing part " + name);
  }

  @Test
  void shardsMayCountFromZero() throws IOException {
    shard("model-00000-of-00002.safetensors", 0, "a");
    shard("model-00001-of-00002.safetensors", 1, "b");
    assertLoads(folder, "a=0", "b=1");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "'a':'2.safetensors'|missing part 2.safetensors",
        "'b':'1.safetensors'|tensor 'b' is not in its shard",
        "'a':'../1.safetensors'|leaves the folder",
        "'a':'x/../../1.safetensors'|leaves the folder",
        "'a':'/1.safetensors'|leaves the folder",
        "'a':''|leaves the folder",
        "'a':'x\\u0000'|no file name",
        "'a':1|no file name",
        "'a':'model.safetensors.index.json'|not a safetensors shard",
        "'a':'1.safetensors',|not valid JSON"
      })
  void refusesABadIndex(String weightMap, String cause) throws IOException {
    shard("1.safetensors", 1, "a");
    assertRefused(index(weightMap), INDEX, cause);
  }

  @Test
  void refusesFoldersThatHoldNoModelOrSeveral() throws IOException {
    assertRefused(folder.resolve("absent"), "absent: no such file");
    assertRefused(folder, "holds no .safetensors file");
    Files.copy(index(""), folder.resolve("other.safetensors.index.json"));
    assertRefused(folder, "several shard indexes", INDEX, "other.safetensors.index.json");
  }
}
