package dev.sluice.agent;

import java.io.File;
import java.lang.StackWalker.StackFrame;
import java.lang.reflect.Modifier;
import java.util.List;

/** Names an ONNX model, which seldom has a name inside: exporters call every graph the same. */
final class ModelNames {
  private ModelNames() {}

  /** Takes a path, or the model's bytes. */
  static String of(Object source) {
    return source instanceof String path ? ofFile(path) : ofCaller();
  }

  /** Returns the file's name, after its folder's if it is just {@code model.onnx} or the like. */
  private static String ofFile(String path) {
    File file = new File(path).getAbsoluteFile();
    File folder = file.getParentFile();
    if (folder != null && folder.getName().equals("onnx")) { // The layout of Hugging Face.
      folder = folder.getParentFile();
    }
    return folder != null && file.getName().matches("model[._].*")
        ? folder.getName() + ":" + file.getName()
        : file.getName();
  }

  /** Returns the nearest calling class that is named like a model, or else the direct caller. */
  private static String ofCaller() {
    List<Class<?>> callers =
        StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE)
            .walk(
                frames ->
                    frames
                        .<Class<?>>map(StackFrame::getDeclaringClass)
                        .filter(type -> !isPlumbing(type))
                        .toList());
    return callers.stream()
        .filter(type -> type.getName().endsWith("Model"))
        .filter(type -> !Modifier.isAbstract(type.getModifiers()))
        .findFirst()
        .or(() -> callers.stream().findFirst())
        .map(type -> type.getName().substring(type.getName().lastIndexOf('.') + 1))
        .orElse("onnx");
  }

  private static boolean isPlumbing(Class<?> type) {
    return type.getPackageName().matches("dev\\.sluice\\.agent|ai\\.onnxruntime|java\\..*");
  }
}
