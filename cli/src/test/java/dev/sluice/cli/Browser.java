package dev.sluice.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.io.JsonStringEncoder;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** Headless Chromium, driven by its DevTools protocol over a pipe, so that no port is opened. */
final class Browser {
  /** Exceptions, violations of the page's policy, and requests for anything but the page. */
  final List<String> complaints = new ArrayList<>();

  private final Process process;
  private final Path log;
  private String session = "";
  private int lastId;
  private boolean loaded;

  Browser(Path folder) throws IOException {
    String chromium = Programs.require("chromium", "chromium-browser", "google-chrome");
    List<String> command =
        new ArrayList<>(
            List.of("sh", "-c", "exec \"$@\" 3<&0 4>&1 </dev/null >&2", "sh", chromium));
    command.addAll(
        List.of(
            "--headless",
            "--remote-debugging-pipe",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--window-size=1400,1100",
            "--user-data-dir=" + folder.resolve("profile")));
    if (System.getProperty("user.name").equals("root")) {
      command.add("--no-sandbox"); // Chromium does not start as root without it.
    }
    log = folder.resolve("chromium.log");
    process = new ProcessBuilder(command).redirectError(log.toFile()).start();
    String target = call("Target.createTarget", "'url':'about:blank'").get("/result/targetId");
    String attach = "'flatten':true,'targetId':" + quote(target);
    session = call("Target.attachToTarget", attach).get("/result/sessionId");
    for (String domain : List.of("Page", "Runtime", "Log", "Network")) {
      call(domain + ".enable", "");
    }
  }

  /** Opens a report, and waits for its first frame. */
  void open(Path page) throws IOException {
    loaded = false;
    call("Page.navigate", "'url':" + quote(page.toUri().toString()));
    while (!loaded) {
      receive();
    }
    while (eval("document.body.dataset.range ?? ''").isEmpty()) {
      assertThat(complaints).isEmpty();
    }
  }

  /** Evaluates an expression after the next frame, and returns it as a string. */
  String eval(String expression) throws IOException {
    String script =
        "new Promise(requestAnimationFrame).then(() => " + expression + ").then(String)";
    Map<String, String> reply =
        call("Runtime.evaluate", "'awaitPromise':true,'expression':" + quote(script));
    assertThat(reply).doesNotContainKey("/result/exceptionDetails/text");
    return reply.get("/result/result/value");
  }

  /** Sends a mouse event at fractions of a chart's plot. */
  void mouse(String chart, double x, double y, String fields) throws IOException {
    call("Input.dispatchMouseEvent", inPlot(chart, x, y) + "," + fields);
  }

  /** Taps at fractions of a chart's plot. */
  void tap(String chart, double x, double y) throws IOException {
    tapAt(inPlot(chart, x, y));
  }

  /** Taps the middle of the first element that a selector finds. */
  void tap(String selector) throws IOException {
    tapAt(position(selector, "box.width / 2", "box.height / 2"));
  }

  void press(String key) throws IOException {
    int code = Map.of("Tab", 9, "Enter", 13).getOrDefault(key, 0);
    String fields = "'key':%s,'windowsVirtualKeyCode':%s,'type':".formatted(quote(key), code);
    call("Input.dispatchKeyEvent", fields + "'keyDown'");
    call("Input.dispatchKeyEvent", fields + "'keyUp'");
  }

  private void tapAt(String position) throws IOException {
    call("Input.dispatchTouchEvent", "'type':'touchStart','touchPoints':[{" + position + "}]");
    call("Input.dispatchTouchEvent", "'type':'touchEnd','touchPoints':[]");
  }

  private String inPlot(String chart, double x, double y) throws IOException {
    return position("#" + chart, "76 + (box.width - 84) * " + x, "8 + (box.height - 28) * " + y);
  }

  /** Brings an element into view, and returns a point at offsets into its box. */
  private String position(String selector, String x, String y) throws IOException {
    String element = "document.querySelector('" + selector + "')";
    eval(element + ".scrollIntoView({block: 'nearest'})");
    return eval(
        "(box => `\"x\":${box.left + %s},\"y\":${box.top + %s}`)(%s.getBoundingClientRect())"
            .formatted(x, y, element));
  }

  /** Calls a method. Its fields may have single quotes for double ones. */
  Map<String, String> call(String method, String fields) throws IOException {
    String address = session.isEmpty() ? "" : ",'sessionId':" + quote(session);
    String message =
        "{'id':%s,'method':'%s','params':{%s}%s}\0".formatted(++lastId, method, fields, address);
    process.getOutputStream().write(message.replace('\'', '"').getBytes(UTF_8));
    process.getOutputStream().flush();
    while (true) {
      Map<String, String> reply = receive();
      if (Integer.toString(lastId).equals(reply.get("/id"))) {
        assertThat(reply).doesNotContainKey("/error/message");
        return reply;
      }
    }
  }

  void quit() throws IOException, InterruptedException {
    List<ProcessHandle> helpers = process.descendants().toList();
    process.getOutputStream().close(); // Chromium ends with its pipe.
    if (!process.waitFor(30, TimeUnit.SECONDS)) {
      process.destroyForcibly().waitFor();
    }
    helpers.forEach(ProcessHandle::destroyForcibly);
  }

  /** Returns the values of the next message by their JSON pointers. */
  private Map<String, String> receive() throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    for (int next; (next = process.getInputStream().read()) != 0; bytes.write(next)) {
      if (next < 0) {
        throw new IOException("Chromium ended: " + Files.readString(log));
      }
    }
    Map<String, String> values = new HashMap<>();
    try (JsonParser json = new JsonFactory().createParser(bytes.toByteArray())) {
      for (JsonToken token = json.nextToken(); token != null; token = json.nextToken()) {
        if (token.isScalarValue()) {
          values.put(json.getParsingContext().pathAsPointer().toString(), json.getText());
        }
      }
    }
    switch (values.getOrDefault("/method", "")) {
      case "Page.loadEventFired" -> loaded = true;
      case "Runtime.exceptionThrown", "Log.entryAdded" -> complaints.add(bytes.toString(UTF_8));
      case "Network.requestWillBeSent" -> {
        if (!"Document".equals(values.get("/params/type"))) {
          complaints.add(bytes.toString(UTF_8));
        }
      }
      default -> {}
    }
    return values;
  }

  private static String quote(String text) {
    String escaped = new String(JsonStringEncoder.getInstance().quoteAsString(text));
    return '"' + escaped.replace("'", "\\u0027") + '"';
  }
}
