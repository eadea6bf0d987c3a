package dev.sluice.benchmarks.allocators;

import dev.sluice.Pool;
import dev.sluice.Scope;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.machine.Preloaded;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** Sluice and its peers, each with the JVM flags that give its fastest path. */
@SuppressWarnings("ImmutableEnumChecker")
public enum Contender {
  SLUICE("Sluice", () -> new Sluice(Pool.HOST.device(0))),
  SLUICE_RECORDING(
      "Sluice",
      () -> new Sluice(Pool.HOST.device(0)),
      List.of("-Dsluice.record=" + recordingFile())),
  NETTY_ADAPTIVE("Netty adaptive", HostPeers.Netty::adaptive, HostPeers.FLAGS),
  NETTY_POOLED("Netty pooled", HostPeers.Netty::pooled, HostPeers.FLAGS),
  ARROW_NETTY("Arrow (Netty)", HostPeers.Arrow::onNetty, HostPeers.FLAGS),
  ARROW_UNSAFE("Arrow (Unsafe)", HostPeers.Arrow::onUnsafe, HostPeers.FLAGS),
  ARENA("Arena", HostPeers.ConfinedArena::new),
  MALLOC("malloc", Malloc::new),
  TCMALLOC("tcmalloc", Preloaded.TCMALLOC),
  JEMALLOC("jemalloc", Preloaded.JEMALLOC),
  MIMALLOC("mimalloc", Preloaded.MIMALLOC),
  SLUICE_SCOPED("in a scope", () -> new Sluice.Scoped(Scope.open("bench"), Pool.HOST.device(0))),
  SLUICE_CUDA("Sluice", () -> new Sluice(Pool.CUDA.device(0))),
  SLUICE_OPENCL("Sluice", () -> new Sluice(Pool.OPENCL.device(0))),
  SLUICE_VULKAN("Sluice", () -> new Sluice(Pool.VULKAN.device(0))),
  BARE_CUDA("cuMemAlloc", () -> new BareCuda(Pool.CUDA.device(0))),
  BARE_OPENCL("clCreateBuffer", () -> new BareOpenCl(Pool.OPENCL.device(0))),
  BARE_VULKAN("vkAllocateMemory", () -> new BareVulkan(Pool.VULKAN.device(0)), VmaPeers.FLAGS),
  VMA("VMA", () -> new VmaPeers.Real(Pool.VULKAN.device(0)), VmaPeers.FLAGS),
  VMA_VIRTUAL("VMA virtual", VmaPeers.Virtual::new, VmaPeers.FLAGS);

  public static final List<Contender> NETTY_AND_ARROW =
      List.of(NETTY_ADAPTIVE, NETTY_POOLED, ARROW_NETTY, ARROW_UNSAFE);
  public static final List<Contender> PRELOADED = List.of(TCMALLOC, JEMALLOC, MIMALLOC);
  public static final List<Contender> HOST_PEERS =
      List.of(
          NETTY_ADAPTIVE,
          NETTY_POOLED,
          ARROW_NETTY,
          ARROW_UNSAFE,
          ARENA,
          MALLOC,
          TCMALLOC,
          JEMALLOC,
          MIMALLOC);
  public static final List<Contender> ON_HOST = sluiceAnd(HOST_PEERS);

  public final String label;
  public final List<String> flags;

  /** What its JVM preloads, if anything. */
  public final String library;

  private final Supplier<Allocator> opener;

  Contender(String label, Supplier<Allocator> opener) {
    this(label, opener, List.of());
  }

  Contender(String label, Supplier<Allocator> opener, List<String> flags) {
    this(label, opener, flags, "");
  }

  Contender(String label, Preloaded malloc) {
    this(label, Malloc::new, List.of("-D" + Malloc.LIBRARY + "=" + malloc.library), malloc.library);
  }

  Contender(String label, Supplier<Allocator> opener, List<String> flags, String library) {
    this.library = library;
    this.label = label;
    this.opener = opener;
    this.flags = flags;
  }

  /** Returns the file that {@link #SLUICE_RECORDING} writes. */
  public static Path recordingFile() {
    return Folders.WORK.resolve("recording");
  }

  public static List<String> labels(List<Contender> contenders) {
    return contenders.stream().map(contender -> contender.label).toList();
  }

  public Allocator open() {
    return opener.get();
  }

  public static List<Contender> sluiceAnd(List<Contender> peers) {
    return Stream.concat(Stream.of(SLUICE), peers.stream()).toList();
  }
}
