package dev.sluice.compatibility;

import dev.sluice.traces.RecordingListener;
import dev.sluice.traces.Trace;
import java.io.IOException;
import java.lang.reflect.Proxy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** All that a reader makes of a recording, as text: each record, and then each device's trace. */
final class Transcript {
  private Transcript() {}

  /** Takes a recording, and the file for its transcript. */
  public static void main(String[] args) throws IOException {
    Files.write(Path.of(args[1]), of(Path.of(args[0])));
  }

  static List<String> of(Path recording) throws IOException {
    List<String> lines = new ArrayList<>();
    Object listener =
        Proxy.newProxyInstance(
            Transcript.class.getClassLoader(),
            new Class<?>[] {RecordingListener.class},
            (_, method, fields) -> lines.add(method.getName() + Arrays.toString(fields)));
    for (Trace trace : Trace.readAll(recording, (RecordingListener) listener)) {
      lines.add(
          "%s: sizes %s, operations %s, refused %s, peak %s"
              .formatted(
                  trace.device().orElseThrow(),
                  Arrays.toString(trace.sizes()),
                  Arrays.toString(trace.operations()),
                  trace.refused(),
                  trace.peakLiveBytes()));
    }
    return lines;
  }
}
