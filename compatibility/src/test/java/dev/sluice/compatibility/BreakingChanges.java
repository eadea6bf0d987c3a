package dev.sluice.compatibility;

import japicmp.cmp.JApiCmpArchive;
import japicmp.cmp.JarArchiveComparator;
import japicmp.cmp.JarArchiveComparatorOptions;
import japicmp.model.AccessModifier;
import japicmp.model.JApiClass;
import japicmp.model.JApiCompatibility;
import japicmp.model.JApiCompatibilityChange;
import japicmp.model.JApiCompatibilityChangeType;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;

/** Asks japicmp what would keep a program from compiling or linking. */
final class BreakingChanges {
  /** Only Sluice implements these, so they may gain methods. Any other needs a default. */
  private static final Set<String> IMPLEMENTED_BY_SLUICE =
      Set.of(
          "dev.sluice.AdoptedDevice",
          "dev.sluice.Buffer",
          "dev.sluice.Capture",
          "dev.sluice.Device",
          "dev.sluice.DeviceMXBean",
          "dev.sluice.Launch",
          "dev.sluice.LeakTracker",
          "dev.sluice.Lease",
          "dev.sluice.PoolStats",
          "dev.sluice.Scope",
          "dev.sluice.SharedLease",
          "dev.sluice.Subscription",
          "dev.sluice.Transfer",
          "dev.sluice.WorkQueue",
          "dev.sluice.weights.LoadOptions",
          "dev.sluice.weights.TensorInfo");

  private final List<String> found = new ArrayList<>();

  private BreakingChanges() {}

  /** Returns a line for each, such as {@code dev.sluice.Buffer.fill: METHOD_REMOVED}. */
  static List<String> between(Path oldJar, Path newJar) {
    JarArchiveComparatorOptions options = new JarArchiveComparatorOptions();
    options.setAccessModifier(AccessModifier.PROTECTED);
    // Each side finds a supertype in its own jar first, and then on this JVM's class path.
    options.setClassPathMode(JarArchiveComparatorOptions.ClassPathMode.TWO_SEPARATE_CLASSPATHS);
    options.setOldClassPath(List.of(oldJar.toString()));
    options.setNewClassPath(List.of(newJar.toString()));
    BreakingChanges changes = new BreakingChanges();
    new JarArchiveComparator(options)
        .compare(
            new JApiCmpArchive(oldJar.toFile(), "old"), new JApiCmpArchive(newJar.toFile(), "new"))
        .forEach(changes::addAll);
    return changes.found;
  }

  private void addAll(JApiClass type) {
    add(type, "", type);
    add(type, " superclass", type.getSuperclass());
    type.getInterfaces().forEach(face -> add(type, " as " + face.getFullyQualifiedName(), face));
    type.getConstructors().forEach(constructor -> add(type, " constructor", constructor));
    type.getMethods().forEach(method -> add(type, "." + method.getName(), method));
    type.getFields().forEach(field -> add(type, "." + field.getName(), field));
  }

  private void add(JApiClass type, String part, JApiCompatibility compared) {
    String name = type.getFullyQualifiedName();
    for (JApiCompatibilityChange change : compared.getCompatibilityChanges()) {
      boolean isHarmless =
          (change.isBinaryCompatible() && change.isSourceCompatible())
              || (change.getType() == JApiCompatibilityChangeType.METHOD_ADDED_TO_INTERFACE
                  && IMPLEMENTED_BY_SLUICE.contains(name));
      if (!isHarmless) {
        found.add(name + part + ": " + change.getType());
      }
    }
  }
}
