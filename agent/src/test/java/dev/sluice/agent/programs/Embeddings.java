package dev.sluice.agent.programs;

import dev.langchain4j.model.embedding.EmbeddingModel;
import dev.langchain4j.model.embedding.onnx.allminilml6v2.AllMiniLmL6V2EmbeddingModel;
import java.util.Arrays;
import java.util.List;

/** A LangChain4j program. */
public final class Embeddings {
  private Embeddings() {}

  public static void main(String[] args) throws Exception {
    EmbeddingModel model = new AllMiniLmL6V2EmbeddingModel();
    for (String text :
        List.of("Hello", "Why was my pod killed?", "It ran out of memory. ".repeat(40))) {
      // Two floats have the same text only if they have the same bits.
      IO.println("output " + Arrays.toString(model.embed(text).content().vector()));
    }
    Holders.print("loaded");
  }
}
