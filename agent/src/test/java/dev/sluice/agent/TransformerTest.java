package dev.sluice.agent;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.io.InputStream;
import java.lang.classfile.ClassFile;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class TransformerTest {
  @Test
  void everyHookFitsItsClassAndLeavesItValid() throws IOException {
    for (Hook hook : Stream.concat(OrtHooks.ALL.stream(), DjlHooks.ALL.stream()).toList()) {
      byte[] hooked = Transformer.transform(read(hook.className()), List.of(hook));
      assertThat(ClassFile.of().verify(hooked)).as("%s", hook).isEmpty();
    }
  }

  @Test
  void aMissingOverloadIsNamed() throws IOException {
    Hook known = OrtHooks.ALL.getFirst();
    Hook other =
        new Hook(known.engine(), known.className(), known.method(), "\\(I\\)V", known.linker());
    byte[] bytes = read(known.className());

    assertThatThrownBy(() -> Transformer.transform(bytes, List.of(known, other)))
        .hasMessageContaining("OrtEnvironment.createSession");
  }

  private static byte[] read(String className) throws IOException {
    try (InputStream in =
        ClassLoader.getSystemResourceAsStream(className.replace('.', '/') + ".class")) {
      return in.readAllBytes();
    }
  }
}
