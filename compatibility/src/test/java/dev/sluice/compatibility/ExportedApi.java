package dev.sluice.compatibility;

import java.io.IOException;
import java.lang.classfile.Attributes;
import java.lang.classfile.ClassElement;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassModel;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.CodeModel;
import java.lang.classfile.FieldModel;
import java.lang.classfile.MethodModel;
import java.lang.classfile.MethodTransform;
import java.lang.classfile.attribute.ModuleAttribute;
import java.lang.reflect.AccessFlag;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipOutputStream;

/**
 * The public classes of the packages that a module exports to everyone, without their code or
 * hidden members. A module with no descriptor exports the package of its own name.
 *
 * @param classes the class files, by their paths in a jar
 */
record ExportedApi(String module, SortedMap<String, byte[]> classes) {
  private static final Pattern AUTOMATIC_NAME = Pattern.compile("<Automatic-Module-Name>(.*?)<");
  private static final List<String> FOLDERS =
      List.of(
          "memory-api",
          "memory-core",
          "backend-host",
          "backend-disk",
          "backend-cuda",
          "backend-opencl",
          "backend-vulkan",
          "weights",
          "integrations/djl",
          "integrations/dlpack",
          "integrations/micrometer",
          "integrations/onnxruntime",
          "testkit",
          "cli");

  /** Takes a built checkout, and the folder for a jar of each of its modules. */
  public static void main(String[] args) throws IOException {
    for (ExportedApi api : ofCheckout(Path.of(args[0])).values()) {
      api.writeTo(Path.of(args[1]));
    }
  }

  /** Returns the API of each module for users, by the module's name. */
  static Map<String, ExportedApi> ofCheckout(Path root) throws IOException {
    Map<String, ExportedApi> modules = new TreeMap<>();
    for (String folder : FOLDERS) {
      ExportedApi api = ofModule(root.resolve(folder));
      modules.put(api.module, api);
    }
    return modules;
  }

  private static ExportedApi ofModule(Path folder) throws IOException {
    Path built = folder.resolve("target/classes");
    Path descriptor = built.resolve("module-info.class");
    if (Files.exists(descriptor)) {
      ModuleAttribute module =
          ClassFile.of().parse(descriptor).findAttribute(Attributes.module()).orElseThrow();
      List<String> packages =
          module.exports().stream()
              .filter(export -> export.exportsTo().isEmpty())
              .map(export -> export.exportedPackage().name().stringValue())
              .toList();
      return ofPackages(module.moduleName().name().stringValue(), built, packages);
    }
    Matcher name = AUTOMATIC_NAME.matcher(Files.readString(folder.resolve("pom.xml")));
    if (!name.find()) {
      throw new IOException(folder + " is not built, or has no module name");
    }
    return ofPackages(name.group(1), built, List.of(name.group(1).replace('.', '/')));
  }

  private static ExportedApi ofPackages(String module, Path built, List<String> packages)
      throws IOException {
    SortedMap<String, byte[]> classes = new TreeMap<>();
    for (String name : packages) {
      try (Stream<Path> files = Files.list(built.resolve(name))) {
        for (Path file : files.filter(path -> path.toString().endsWith(".class")).toList()) {
          if (isReachable(file)) {
            classes.put(name + "/" + file.getFileName(), signaturesOf(file));
          }
        }
      }
    }
    return new ExportedApi(module, classes);
  }

  /** Returns whether a class and all those around it are public. */
  private static boolean isReachable(Path file) throws IOException {
    String name = file.getFileName().toString();
    int nested = name.lastIndexOf('$');
    return ClassFile.of().parse(file).flags().has(AccessFlag.PUBLIC)
        && (nested < 0 || isReachable(file.resolveSibling(name.substring(0, nested) + ".class")));
  }

  private static byte[] signaturesOf(Path file) throws IOException {
    ClassFile files = ClassFile.of(ClassFile.ConstantPoolSharingOption.NEW_POOL);
    ClassModel type = files.parse(file);
    return files.transformClass(
        type,
        ClassTransform.dropping(ExportedApi::isHidden)
            .andThen(
                ClassTransform.transformingMethods(
                    MethodTransform.dropping(part -> part instanceof CodeModel))));
  }

  /** japicmp would count the loss of such a member as a break. */
  private static boolean isHidden(ClassElement part) {
    int visible = ClassFile.ACC_PUBLIC | ClassFile.ACC_PROTECTED;
    return switch (part) {
      case MethodModel method -> (method.flags().flagsMask() & visible) == 0;
      case FieldModel field -> (field.flags().flagsMask() & visible) == 0;
      default -> false;
    };
  }

  /** Reads what {@link #writeTo} wrote. */
  static ExportedApi read(Path jar) throws IOException {
    SortedMap<String, byte[]> classes = new TreeMap<>();
    try (ZipFile zip = new ZipFile(jar.toFile())) {
      for (ZipEntry entry : zip.stream().toList()) {
        classes.put(entry.getName(), zip.getInputStream(entry).readAllBytes());
      }
    }
    return new ExportedApi(jar.getFileName().toString().replaceFirst("\\.jar$", ""), classes);
  }

  /** Writes a jar with the module's name, and returns it. The same API gives the same bytes. */
  Path writeTo(Path folder) throws IOException {
    Path jar = Files.createDirectories(folder).resolve(module + ".jar");
    try (ZipOutputStream zip = new ZipOutputStream(Files.newOutputStream(jar))) {
      for (Map.Entry<String, byte[]> type : classes.entrySet()) {
        ZipEntry entry = new ZipEntry(type.getKey());
        entry.setTimeLocal(LocalDateTime.of(2026, 1, 1, 0, 0));
        zip.putNextEntry(entry);
        zip.write(type.getValue());
      }
    }
    return jar;
  }
}
