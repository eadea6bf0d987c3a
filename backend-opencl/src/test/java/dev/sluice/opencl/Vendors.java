package dev.sluice.opencl;

import dev.sluice.testsupport.ChildJvm;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** The drivers that the OpenCL loader of a fresh JVM finds. */
final class Vendors {
  private static final Path OCLGRIND = Path.of("/usr/lib/oclgrind/liboclgrind-rt-icd.so");
  private static final Path POCL = Path.of("/etc/OpenCL/vendors/pocl.icd");

  private final Path folder;
  private final Path vendors;

  /** Starts with none. */
  Vendors(Path folder) throws IOException {
    this.folder = folder;
    this.vendors = Files.createDirectory(folder.resolve("vendors"));
  }

  Vendors withPocl() throws IOException {
    Pocl.require(Files.exists(POCL), "needs pocl-opencl-icd");
    Files.copy(POCL, vendors.resolve("pocl.icd"));
    return this;
  }

  Vendors withOclgrind() throws IOException {
    Pocl.require(Files.exists(OCLGRIND), "needs oclgrind");
    Files.writeString(vendors.resolve("oclgrind.icd"), OCLGRIND + "\n");
    return this;
  }

  Vendors withMissingDriver() throws IOException {
    Files.writeString(vendors.resolve("missing.icd"), folder.resolve("uninstalled.so") + "\n");
    return this;
  }

  /** Returns a JVM that finds no other driver, and prints what they say with its own output. */
  ChildJvm jvm() {
    return new ChildJvm()
        .variable("OCL_ICD_VENDORS", vendors.toString())
        .withoutVariable("OCL_ICD_FILENAMES")
        .mergingErrors();
  }
}
