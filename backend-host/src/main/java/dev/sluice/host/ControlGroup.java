package dev.sluice.host;

import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** One group of Linux's memory controller, in version 1 or 2 of its interface. */
record ControlGroup(Path folder, boolean version2) {
  private static final long UNLIMITED = Long.MAX_VALUE;

  /** Returns the process's group and those of its ancestors that it can see. */
  static List<ControlGroup> ofProcess(Path root) {
    String unified = null;
    for (String line : KernelFile.read(root.resolve("proc/self/cgroup")).lines()) {
      String[] fields = line.split(":", 3); // hierarchy:controllers:path
      if (fields.length == 3 && listsMemory(fields[1])) {
        return lineage(root, fields[2], false); // With both versions mounted, this one has it.
      } else if (fields.length == 3 && fields[1].isEmpty()) {
        unified = fields[2];
      }
    }
    return unified == null ? List.of() : lineage(root, unified, true);
  }

  long limitBytes() {
    if (version2) {
      // Past the second, the kernel slows the group to a crawl.
      return Math.min(read("memory.max").number(UNLIMITED), read("memory.high").number(UNLIMITED));
    }
    // The second figure covers ancestors that a container cannot see.
    return Math.min(
        read("memory.limit_in_bytes").number(UNLIMITED),
        read("memory.stat").field("hierarchical_memory_limit", UNLIMITED));
  }

  /** Returns the use that the kernel cannot reclaim without swapping. */
  long usedBytes() {
    KernelFile stat = read("memory.stat");
    long used = read(version2 ? "memory.current" : "memory.usage_in_bytes").number(0);
    // Version 1 does not split the kernel's own memory, which when large is mostly cached names.
    long reclaimable =
        version2
            ? stat.sum("active_file", "inactive_file", "slab_reclaimable")
            : stat.sum("total_active_file", "total_inactive_file")
                + read("memory.kmem.usage_in_bytes").number(0);
    return Math.max(used - reclaimable, 0);
  }

  private KernelFile read(String name) {
    return KernelFile.read(folder.resolve(name));
  }

  /** Finds a group under the mount that shows the most of its ancestors. */
  private static List<ControlGroup> lineage(Path root, String group, boolean version2) {
    List<ControlGroup> longest = List.of();
    for (String line : KernelFile.read(root.resolve("proc/self/mountinfo")).lines()) {
      // id parent device subtree mount-point options [tags] - type source options
      int dash = line.indexOf(version2 ? " - cgroup2 " : " - cgroup ");
      if (dash < 0 || !(version2 || listsMemory(line.substring(line.lastIndexOf(' ') + 1)))) {
        continue;
      }
      String[] fields = line.split(" ", -1);
      List<ControlGroup> groups =
          descend(root, unescape(fields[4]), below(unescape(fields[3]), group), version2);
      if (groups.size() > longest.size()) {
        longest = groups;
      }
    }
    return longest;
  }

  private static List<ControlGroup> descend(
      Path root, String mountPoint, String path, boolean version2) {
    List<ControlGroup> groups = new ArrayList<>();
    try {
      Path folder = root.resolve(mountPoint.substring(1));
      groups.add(new ControlGroup(folder, version2));
      for (String name : path.split("/", -1)) {
        if (name.equals("..")) {
          break; // The group lies outside the process's namespace.
        } else if (!name.isEmpty()) {
          folder = folder.resolve(name);
          groups.add(new ControlGroup(folder, version2));
        }
      }
      return groups;
    } catch (InvalidPathException e) {
      return groups; // The locale cannot spell the next name; the limits above it still hold.
    }
  }

  /**
   * Returns a group's path within a mounted subtree. Where the two do not match, a container has
   * been given its own group under another name, and that is the top of the mount.
   */
  private static String below(String subtree, String group) {
    if (subtree.equals("/")) {
      return group;
    }
    boolean inside = group.startsWith(subtree) && group.startsWith("/", subtree.length());
    return inside ? group.substring(subtree.length()) : "";
  }

  private static boolean listsMemory(String commaSeparated) {
    return List.of(commaSeparated.split(",", -1)).contains("memory");
  }

  /** The kernel writes spaces and backslashes in octal, as Java does. */
  private static String unescape(String field) {
    return field.translateEscapes();
  }
}
