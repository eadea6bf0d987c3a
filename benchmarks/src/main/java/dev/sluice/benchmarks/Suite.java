package dev.sluice.benchmarks;

import dev.sluice.benchmarks.allocation.Allocate;
import dev.sluice.benchmarks.allocation.Crowd;
import dev.sluice.benchmarks.allocation.Devices;
import dev.sluice.benchmarks.allocation.FullDevice;
import dev.sluice.benchmarks.allocation.Garbage;
import dev.sluice.benchmarks.allocation.Packing;
import dev.sluice.benchmarks.allocation.Recording;
import dev.sluice.benchmarks.allocation.Threads;
import dev.sluice.benchmarks.allocation.Touch;
import dev.sluice.benchmarks.allocation.Traces;
import dev.sluice.benchmarks.driver.DriverSuite;
import dev.sluice.benchmarks.engines.Engines;
import dev.sluice.benchmarks.engines.Overload;
import dev.sluice.benchmarks.engines.Sleep;
import dev.sluice.benchmarks.harness.Harness;
import dev.sluice.benchmarks.loading.Convert;
import dev.sluice.benchmarks.loading.DjlSuite;
import dev.sluice.benchmarks.loading.GgufOpen;
import dev.sluice.benchmarks.loading.Load;
import dev.sluice.benchmarks.loading.Models;
import dev.sluice.benchmarks.loading.Products;
import dev.sluice.benchmarks.report.Report;
import dev.sluice.benchmarks.transfer.Copy;
import dev.sluice.benchmarks.transfer.Neighbours;
import dev.sluice.benchmarks.transfer.Regions;
import dev.sluice.benchmarks.transfer.Routes;
import dev.sluice.benchmarks.transfer.Spill;
import java.io.IOException;
import java.util.Locale;

/** What can be asked for by name, in the order of a whole run. */
@SuppressWarnings("ImmutableEnumChecker")
enum Suite {
  ALLOCATE("allocate and close on the host, warm", Allocate::report),
  TOUCH("allocate 64 MiB, touch every page and close", Touch::report),
  TRACES("replay real workloads with their pages touched", Traces::report),
  DEVICES("allocate and close on CUDA, OpenCL and Vulkan, warm", Devices::report),
  THREADS("two threads, closing on another thread, and virtual threads", Threads::report),
  COPY("host to host, 4 KiB and 256 MiB", Copy::report),
  GARBAGE("Java garbage per allocation", Garbage::report),
  RECORDING("allocate and close while a recording is written", Recording::report),
  CROWD("one operation among 1,000 and 1,000,000 live buffers", Crowd::report),
  PACKING("peak reserved over peak live bytes, for each trace and pool", Packing::report),
  ROUTES("every route at 256 MiB, beside a copy by hand", Routes::report),
  LOAD("a 2 GiB safetensors file into the host pool", Load::report),
  CONVERT("a BF16 model as F32, beside the F32 file and Python", Convert::report),
  GGUF("open a GGUF file of 128,000 tokens in a fresh JVM", GgufOpen::report),
  REGIONS("1,000 regions of 4 KiB in one call, beside one by one", Regions::report),
  PRODUCTS("Vector API products over leased weights, beside FileChannel.map", Products::report),
  NEIGHBOURS("readers of disk buffers, while small ones come and go", Neighbours::report),
  SPILL("a sweep over 4 times a device's limit, beside plain uploads", Spill::report),
  FULL("allocations that spill, and refusals, on a device at its limit", FullDevice::report),
  MODELS("a 4 GiB model, cached and cold, beside reads by hand, Python and DJL", Models::report),
  DRIVER(
      "allocation, copies and a model load on CUDA, beside the bare driver", DriverSuite::report),
  DJL("weights and a serving loop in DJL, beside DJL alone", DjlSuite::report),
  ENGINES("real models on ONNX Runtime and PyTorch, beside other allocators", Engines::report),
  OVERLOAD("both engines from 8 threads, asking for more than a limit", Overload::report),
  SLEEP("twelve models in the room of three; what a sleep and a wake cost", Sleep::report);

  interface Body {
    void run(Harness harness, Report report) throws IOException;
  }

  final String description;
  final Body body;

  Suite(String description, Body body) {
    this.description = description;
    this.body = body;
  }

  String id() {
    return name().toLowerCase(Locale.ROOT);
  }
}
