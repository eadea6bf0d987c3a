package dev.sluice.weights;

import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import java.io.CharConversionException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * {@code model.safetensors.index.json}, whose {@code weight_map} gives each tensor's file.
 *
 * @param replaced the stamp of the single file that these shards were saved over, or empty. A save
 *     deletes that file last, and one that is killed just before must not leave an ambiguous
 *     folder.
 */
record ShardIndex(Map<String, Path> shardOfTensor, String replaced) {
  /** A key of the index's {@code metadata}, where other readers allow any. */
  static final String REPLACED = "sluice_replaced";

  /** Returns what tells a file from a later one of its name. */
  static String stampOf(Path file) throws IOException {
    return Files.size(file) + " bytes of " + Files.getLastModifiedTime(file);
  }

  /** Reads an index. Jackson detects the encoding and any byte order mark. */
  static ShardIndex read(ModelFile index) throws IOException {
    if (index.size() > Limits.HEADER_BYTES) {
      throw index.problem(
          "the index has %s bytes, and the limit is %s"
              .formatted(index.size(), Limits.HEADER_BYTES));
    }
    try (JsonParser json = Json.FACTORY.createParser(index.stream(0, index.size()))) {
      Map<String, Path> shards = null;
      String replaced = "";
      json.nextToken();
      for (String field = json.nextFieldName(); field != null; field = json.nextFieldName()) {
        boolean isObject = json.nextToken() == JsonToken.START_OBJECT;
        if (isObject && field.equals("weight_map")) {
          shards = readWeightMap(index, json);
        } else if (isObject && field.equals("metadata")) {
          replaced = readReplaced(json);
        } else {
          json.skipChildren();
        }
      }
      if (shards == null) {
        throw index.problem("a JSON file, but no shard index: it has no weight_map object");
      }
      if (json.nextToken() != null) {
        throw index.problem("the index goes on after its JSON object");
      }
      return new ShardIndex(shards, replaced);
    } catch (JsonProcessingException e) {
      throw Json.explain(index, "the index", e);
    } catch (CharConversionException e) {
      throw new ModelFileException(index.path(), "the index is not valid Unicode", e);
    }
  }

  private static String readReplaced(JsonParser json) throws IOException {
    String replaced = "";
    for (String key = json.nextFieldName(); key != null; key = json.nextFieldName()) {
      if (json.nextToken() == JsonToken.VALUE_STRING && key.equals(REPLACED)) {
        replaced = json.getText();
      }
      json.skipChildren();
    }
    return replaced;
  }

  private static Map<String, Path> readWeightMap(ModelFile index, JsonParser json)
      throws IOException {
    Map<String, Path> shards = new LinkedHashMap<>();
    Map<String, Path> resolved = new HashMap<>();
    for (String tensor = json.nextFieldName(); tensor != null; tensor = json.nextFieldName()) {
      String name = json.nextTextValue();
      if (name == null) {
        throw index.problem(tensor, "has no file name as its shard");
      }
      Path shard = resolved.get(name);
      if (shard == null) {
        shard = resolve(index, tensor, name);
        resolved.put(name, shard);
      }
      shards.put(tensor, shard);
      Limits.checkTensorCount(index, shards.size());
    }
    return shards;
  }

  // Names are judged and links are followed: in a Hugging Face cache, every file links elsewhere.
  private static Path resolve(ModelFile index, String tensor, String name)
      throws ModelFileException {
    try {
      Path shard = FileNames.parse(index.path(), name).normalize();
      if (shard.getRoot() != null || shard.startsWith("..") || shard.toString().isEmpty()) {
        throw index.problem(tensor, "is in the shard '" + name + "', which leaves the folder");
      }
      return index.path().resolveSibling(shard);
    } catch (InvalidPathException e) {
      throw index.problem(
          tensor, "is in the shard '" + name + "', which is no file name: " + e.getReason());
    }
  }
}
