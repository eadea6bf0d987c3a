package dev.sluice.benchmarks.loading;

import static dev.sluice.benchmarks.loading.ModelLoads.SLUICE;
import static dev.sluice.benchmarks.loading.ModelLoads.key;
import static dev.sluice.internal.Sizes.GIB;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.figures.Target;
import dev.sluice.benchmarks.figures.Units;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.machine.Folders;
import dev.sluice.benchmarks.machine.Machine;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.cli.terminal.Table;
import java.io.IOException;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** A large model, cached and cold, into the host pool and into devices. */
public final class Models {
  private static final String PLAIN = "pread";

  private Models() {}

  public static void report(Harness harness, Report report) throws IOException {
    for (long bytes : harness.sizes(harness.pick("512M", "4G"))) {
      try (Model model = Model.generate(Folders.WORK, bytes)) {
        Figures host = ModelLoads.probe(harness, ModelLoads.BesideReads.class, model, Pool.HOST);
        reportHost(report, model, host);
        reportCuda(harness, report, model, ModelLoads.BesidePinnedReads.class, Target.atLeast(0.9));
        reportDevices(harness, report, model, host);
      }
      reportDjl(harness, report, Math.min(bytes, GIB));
    }
  }

  private static void reportHost(Report report, Model model, Figures figures) {
    Table table = comparison(model, figures);
    if (!Peer.hasPython()) {
      table.add("", "", "Python safetensors: left out, as " + Peer.PYTHON_VARIABLE + " is not set");
    }
    report.print(
        "A safetensors file of %s and %d tensors into fresh memory of the host pool, with a heap of 64 MiB. A cold file was dropped from the page cache before each load, as `mincore` confirmed; a cache below the kernel, such as a virtual machine's host, may still hold it. No time includes the start of a process. Each side counts with its fastest round, since a virtual machine that hands free pages back to its host slows whichever load comes next. Cold loads get half the rounds, and Python one."
            .formatted(Units.mebibytes((double) model.bytes()), model.tensors()),
        table);
    Table heats = new Table("plain read", "cached", "cold");
    for (PlainRead read : PlainRead.candidates(PageCache.COLD)) {
      heats.add(
          read,
          Stream.of(PageCache.values())
              .map(state -> figures.min(ModelLoads.HEAT + key(state, read.toString())))
              .map(nanos -> Units.speed(model.bytes() / ModelLoads.HEAT_DIVISOR, nanos))
              .toList());
    }
    report.print(
        "The plain read above is the fastest of these, each tried once on 1/%d of the file."
            .formatted(ModelLoads.HEAT_DIVISOR),
        heats);
  }

  private static void reportDjl(Harness harness, Report report, long bytes) throws IOException {
    if (harness.pick(true, false) || !System.getProperty("os.arch").equals("amd64")) {
      report.paragraph("DJL is left out: only a full run on x86-64 measures it.");
      return;
    }
    try (Model model = Model.generate(Folders.WORK, bytes)) {
      report.print(
          "DJL's decoder fails past 2 GiB and cannot work in a small heap, so here both load a file of %s, DJL with `%s` and Sluice with `-Xmx64m`."
              .formatted(Units.mebibytes((double) model.bytes()), Peer.DJL_HEAP),
          comparison(
              model, ModelLoads.probe(harness, ModelLoads.BesideDjl.class, model, Pool.HOST)));
    }
  }

  private static Table comparison(Model model, Figures figures) {
    Table table = new Table("file", SLUICE, "beside", "its speed", "ratio");
    for (PageCache state : PageCache.values()) {
      double sluice = figures.min(key(state, SLUICE));
      for (String rival : rivals(figures, state)) {
        double nanos = figures.min(key(state, rival));
        table.add(
            state.id(),
            Units.speed(model.bytes(), sluice),
            rival,
            Units.speed(model.bytes(), nanos),
            (rival.startsWith(PLAIN) ? Target.atLeast(0.9) : Target.above(1))
                .judge(nanos / sluice));
      }
    }
    return table;
  }

  private static List<String> rivals(Figures figures, PageCache state) {
    String prefix = key(state, "");
    return figures.names().stream()
        .filter(name -> name.startsWith(prefix) && !name.endsWith(SLUICE))
        .map(name -> name.substring(prefix.length()))
        .toList();
  }

  /** Reports on a model in the page cache that is loaded into CUDA, and on nothing else. */
  public static void reportCachedOnCuda(Harness harness, Report report, long bytes, Target target)
      throws IOException {
    try (Model model = Model.generate(Folders.WORK, bytes)) {
      reportCuda(harness, report, model, ModelLoads.BesideCachedPinnedReads.class, target);
    }
  }

  private static void reportCuda(
      Harness harness, Report report, Model model, Class<? extends ModelLoads> probe, Target target)
      throws IOException {
    if (harness.pools(Pool.CUDA).isEmpty()) {
      return;
    }
    Device device = Pool.CUDA.device(0);
    Table table = new Table("file", SLUICE, "staging", "by hand", "its speed", "staging", "ratio");
    try (Model smaller = smallerFor(device, model)) {
      Model loaded = smaller == null ? model : smaller;
      Figures figures = ModelLoads.probe(harness, probe, loaded, Pool.CUDA);
      for (PageCache state : PageCache.values()) {
        String sluice = key(state, SLUICE);
        for (String rival : rivals(figures, state)) {
          String byHand = key(state, rival);
          table.add(
              state.id(),
              Units.speed(loaded.bytes(), figures.min(sluice)),
              Units.mebibytes(figures.max(ModelLoads.STAGING + sluice)),
              rival,
              Units.speed(loaded.bytes(), figures.min(byHand)),
              Units.mebibytes(figures.max(ModelLoads.STAGING + byHand)),
              target.judge(figures.min(byHand) / figures.min(sluice)));
        }
      }
      report.print(
          "A model of %s into fresh memory of %s. By hand, each thread reads into one pinned slot while its other one is uploaded, to one allocation; it is the fastest of one, two and four threads, and for a cold file with and without `O_DIRECT`. Sluice's staging is its rings and the most that the host pool reserved."
              .formatted(Units.mebibytes((double) loaded.bytes()), Machine.label(device)),
          table);
    }
  }

  /** Returns a new model of 7/8 of a device's memory, or null if this one is no larger. */
  private static @Nullable Model smallerFor(Device device, Model model) throws IOException {
    long room = device.totalBytes() / 8 * 7;
    return room < model.bytes() ? Model.generate(Folders.WORK, room) : null;
  }

  private static void reportDevices(Harness harness, Report report, Model model, Figures host)
      throws IOException {
    List<Pool> pools = harness.pools(Pool.OPENCL, Pool.VULKAN);
    if (pools.isEmpty()) {
      return;
    }
    Table speeds = new Table("device", "model", "file", SLUICE, "read", "upload", "ratio");
    Table memory = new Table("device", "model", "peak growth", "over the model");
    for (Pool pool : pools) {
      Device device = pool.device(0);
      try (Model smaller = smallerFor(device, model)) {
        Model loaded = smaller == null ? model : smaller;
        long bytes = loaded.bytes();
        Figures figures = ModelLoads.probe(harness, ModelLoads.BesideUpload.class, loaded, pool);
        List<String> labels = List.of(Machine.label(device), Units.mebibytes((double) bytes));
        double upload = figures.min(ModelLoads.UPLOAD);
        for (PageCache state : PageCache.values()) {
          double sluice = figures.min(key(state, SLUICE));
          double read = plainNanos(host, state) * bytes / model.bytes();
          speeds.add(
              labels,
              state.id(),
              Stream.of(sluice, read, upload).map(nanos -> Units.speed(bytes, nanos)).toList(),
              Target.atLeast(0.8).judge(Math.max(read, upload) / sluice));
        }
        double peak = figures.max(ModelLoads.PEAK);
        memory.add(labels, Units.mebibytes(peak), Target.atMost(1.5).judge(peak / bytes));
      }
    }
    report.print(
        "The model into a device, cut to 7/8 of the device's memory if it is larger. The ratio is to the slower of the plain read above and an upload of as many bytes from resident host memory to fresh device memory.",
        speeds);
    report.print(
        "How far those loads raised the process's resident memory, mapped pages included. A driver on the CPU keeps its device memory in the process, so there 1 is the least, and a second copy would make 2.",
        memory);
  }

  private static double plainNanos(Figures figures, PageCache state) {
    return rivals(figures, state).stream()
        .filter(rival -> rival.startsWith(PLAIN))
        .mapToDouble(rival -> figures.min(key(state, rival)))
        .min()
        .orElse(Double.NaN);
  }
}
