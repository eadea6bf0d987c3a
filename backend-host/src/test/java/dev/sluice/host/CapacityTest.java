package dev.sluice.host;

import static dev.sluice.internal.Sizes.GIB;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** Each test lays out the /proc and /sys of a machine with 64 GiB, of which 48 are available. */
class CapacityTest {
  private static final String V1_UNLIMITED = "9223372036854771712";
  private static final String V2_MOUNT =
      "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,memory_recursiveprot";

  @TempDir Path root;

  @BeforeEach
  void machine() throws IOException {
    write(
        "proc/meminfo",
        "MemTotal:  67108864 kB\nMemFree:   1048576 kB\nMemAvailable:  50331648 kB");
  }

  @Test
  void withoutGroupsTheMachineCounts() {
    expect(64, 48);
  }

  @Test
  void anOldKernelReportsOnlyUnusedMemory() throws IOException {
    write("proc/meminfo", "MemTotal:  67108864 kB\nMemFree:   1048576 kB");
    expect(64, 1);
  }

  @Test
  void swapAndTheCacheOfZfsCountAsFree() throws IOException {
    write(
        "proc/meminfo",
        "MemTotal:  67108864 kB\nMemFree:  1 kB\nMemAvailable:  1048576 kB\n"
            + "SwapTotal:  8388608 kB\nSwapFree:  2097152 kB");
    expect(64, 3);
    write(
        "proc/spl/kstat/zfs/arcstats",
        "name  type data\nc_min   4    %d\nsize    4    %d".formatted(2 * GIB, 32 * GIB));
    expect(64, 33);
  }

  @Test
  void theLimitThatOnlyThrottlesCountsToo() throws IOException {
    process("0::/", V2_MOUNT);
    version2("sys/fs/cgroup", "max", 1, 0);
    write("sys/fs/cgroup/memory.high", 6 * GIB);
    expect(6, 5);
    write("sys/fs/cgroup/memory.max", 4 * GIB);
    expect(4, 3);
  }

  @Test
  void version1CountsTheKernelsCachesAsFree() throws IOException {
    process("4:memory:/", "41 36 0:36 / /cgroup rw - cgroup cgroup rw,memory");
    version1("cgroup", 8 * GIB, 8 * GIB, 8, 2);
    write("cgroup/memory.kmem.usage_in_bytes", 3 * GIB);
    expect(8, 5);
  }

  @Test
  void version2InANamespaceCountsFileCacheAsFree() throws IOException {
    process("0::/", V2_MOUNT);
    version2("sys/fs/cgroup", 8 * GIB, 7, 4);
    expect(8, 5);
  }

  @Test
  @DisabledOnOs(value = OS.WINDOWS, disabledReason = "no file name has a colon")
  void anAncestorsLimitIsSharedWithSiblings() throws IOException {
    process("0::/pods.slice/a:b.scope/main", V2_MOUNT);
    version2("sys/fs/cgroup/pods.slice", 16 * GIB, 16, 2);
    version2("sys/fs/cgroup/pods.slice/a:b.scope", 12 * GIB, 1, 0);
    version2("sys/fs/cgroup/pods.slice/a:b.scope/main", "max", 1, 0);
    expect(12, 2);
  }

  @Test
  void aLimitAboveTheMachinesMemoryChangesNothing() throws IOException {
    process("0::/", V2_MOUNT);
    version2("sys/fs/cgroup", 100 * GIB, 10, 0);
    expect(64, 48);
  }

  @Test
  void theMachineCanRunOutBeforeTheGroup() throws IOException {
    process("0::/", V2_MOUNT);
    version2("sys/fs/cgroup", 60 * GIB, 1, 0);
    expect(60, 48);
  }

  @Test
  void freeBytesFollowUseAndStopAtZero() throws IOException {
    process("0::/", V2_MOUNT);
    version2("sys/fs/cgroup", 8 * GIB, 1, 0);
    Capacity capacity = Capacity.of(root);
    version2("sys/fs/cgroup", 8 * GIB, 9, 0);
    assertThat(capacity.freeBytes()).isZero();
  }

  @Test
  void version1WithTheContainersSubtreeMounted() throws IOException {
    process(
        "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc/job",
        "40 36 0:35 /docker/abc /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
            + "41 36 0:36 /docker/abc /sys/fs/cgroup/memory ro master:1 - cgroup cgroup rw,memory");
    version1("sys/fs/cgroup/memory", 8 * GIB, 8 * GIB, 3, 2);
    version1("sys/fs/cgroup/memory/job", 4 * GIB, 4 * GIB, 3, 2);
    expect(4, 3);
  }

  @Test
  void version1WinsOverTheUnifiedHierarchyAndSeesHiddenAncestors() throws IOException {
    process(
        "0::/\n4:hugetlb,memory:/",
        V2_MOUNT + "\n41 36 0:36 / /cgroup/memory rw - cgroup none rw,hugetlb,memory");
    version1("cgroup/memory", V1_UNLIMITED, 6 * GIB, 1, 0);
    expect(6, 5);
  }

  @Test
  void version1WithoutALimit() throws IOException {
    process("4:memory:/", "41 36 0:36 / /cgroup rw - cgroup cgroup rw,memory");
    version1("cgroup", V1_UNLIMITED, V1_UNLIMITED, 30, 0);
    expect(64, 48);
  }

  @Test
  void aGroupOutsideTheMountedSubtreeTakesTheMountsLimit() throws IOException {
    process("0::/docker/abcdef", "35 24 0:30 /docker/abc /cgroup rw - cgroup2 cgroup2 rw");
    version2("cgroup", 8 * GIB, 0, 0);
    version2("cgroup/def", GIB, 0, 0);
    expect(8, 8);
  }

  @Test
  void aGroupOutsideTheNamespaceIsNotFollowed() throws IOException {
    process("0::/../other", V2_MOUNT);
    version2("sys/fs/cgroup", "max", 0, 0);
    version2("sys/fs/other", GIB, 0, 0);
    expect(64, 48);
  }

  @Test
  void theWidestMountIsUsedAndItsEscapesAreRead() throws IOException {
    process(
        "0::/outer/inner",
        "34 24 0:30 /outer/inner /narrow rw - cgroup2 cgroup2 rw\n"
            + "35 24 0:30 / /all\\0401 rw - cgroup2 cgroup2 rw");
    version2("narrow", "max", 0, 0);
    version2("all 1/outer", 2 * GIB, 1, 0);
    expect(2, 1);
  }

  @Test
  void withoutProcTheJvmAnswers() {
    Capacity capacity = Capacity.of(root.resolve("empty"));
    assertThat(capacity).isInstanceOf(JvmCapacity.class);
    assertThat(capacity.freeBytes()).isBetween(0L, capacity.totalBytes());
  }

  @Test
  void thisMachineHasNoMoreThanTheJvmFinds() {
    // The JVM misses some limits on ancestors.
    assertThat(Capacity.ofThisMachine().totalBytes()).isBetween(1L, new JvmCapacity().totalBytes());
  }

  private void expect(long totalGib, long freeGib) {
    Capacity capacity = Capacity.of(root);
    assertThat(capacity.totalBytes()).as("total").isEqualTo(totalGib * GIB);
    assertThat(capacity.freeBytes()).as("free").isEqualTo(freeGib * GIB);
  }

  private void process(String groups, String mounts) throws IOException {
    write("proc/self/cgroup", groups);
    write("proc/self/mountinfo", "24 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts);
  }

  private void version2(String folder, Object limit, long usedGib, long cacheGib)
      throws IOException {
    long cache = cacheGib * GIB;
    write(folder + "/memory.max", limit);
    write(folder + "/memory.current", usedGib * GIB);
    write(
        folder + "/memory.stat",
        "file %d\nshmem %d\ninactive_file %d\nactive_file %d\nslab_reclaimable %d"
            .formatted(cache + GIB, GIB, cache / 2, cache / 4, cache / 4));
  }

  private void version1(String folder, Object limit, Object inherited, long usedGib, long cacheGib)
      throws IOException {
    write(folder + "/memory.limit_in_bytes", limit);
    write(folder + "/memory.usage_in_bytes", usedGib * GIB);
    write(
        folder + "/memory.stat",
        "inactive_file 0\nhierarchical_memory_limit %s\ntotal_inactive_file %d\ntotal_active_file %2$d"
            .formatted(inherited, cacheGib * GIB / 2));
  }

  private void write(String name, Object content) throws IOException {
    Path file = root.resolve(name);
    Files.createDirectories(file.getParent());
    Files.writeString(file, content + "\n");
  }
}
