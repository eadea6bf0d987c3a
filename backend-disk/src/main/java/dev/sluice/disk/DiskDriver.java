package dev.sluice.disk;

import dev.sluice.Device;
import dev.sluice.internal.Libc;
import dev.sluice.internal.Mappings;
import dev.sluice.spi.Chunk;
import dev.sluice.spi.DeviceInfo;
import dev.sluice.spi.FileChunk;
import dev.sluice.spi.FileDriver;
import dev.sluice.spi.SparseChunk;
import java.io.IOException;
import java.nio.channels.FileChannel.MapMode;
import java.nio.file.FileSystemException;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import org.jspecify.annotations.Nullable;

/** Scratch files and users' files, through the C library on Linux and through NIO elsewhere. */
final class DiskDriver implements FileDriver {
  private static final long ALIGNMENT = 64;

  private final ScratchFolder folder;
  private final boolean usesLibc;
  private final DeviceInfo info;

  DiskDriver(ScratchFolder folder, boolean usesLibc) {
    this.folder = folder;
    this.usesLibc = usesLibc;
    long total = folder.totalBytes();
    this.info =
        new DeviceInfo(
            "scratch files in " + folder.name(),
            Device.Type.CPU,
            total,
            total,
            ALIGNMENT,
            true,
            DeviceInfo.HostAccess.NONE,
            "memcpy");
  }

  @Override
  public DeviceInfo info() {
    return info;
  }

  @Override
  public long freeBytes() {
    return folder.freeBytes();
  }

  @Override
  public Chunk allocate(long bytes) {
    return usesLibc
        ? LinuxScratch.allocate(folder, bytes)
        : PortableScratch.allocate(folder, bytes);
  }

  @Override
  public @Nullable SparseChunk reserve(long bytes) {
    return usesLibc && Libc.canReserveAhead(bytes) ? LinuxScratch.reserve(folder, bytes) : null;
  }

  @Override
  public FileChunk map(Path file, MapMode mode, long offset, long bytes) throws IOException {
    if (!file.getFileSystem().equals(FileSystems.getDefault())) {
      throw unmappable(file, "it is not on the default file system; copy it there first");
    }
    // Look before opening: opening a pipe or a device can block, or have effects.
    BasicFileAttributes attributes = Files.readAttributes(file, BasicFileAttributes.class);
    if (!attributes.isRegularFile()) {
      throw unmappable(
          file, attributes.isDirectory() ? "it is a directory" : "it is not a regular file");
    }
    if (!Mappings.tryAdd()) {
      throw unmappable(file, Mappings.refusal());
    }
    try {
      return usesLibc
          ? LinuxMappedFile.map(file, mode, offset, bytes)
          : PortableMappedFile.map(file, mode, offset, bytes);
    } catch (IOException | RuntimeException | Error e) {
      Mappings.remove();
      throw e;
    }
  }

  private static FileSystemException unmappable(Path file, String reason) {
    return new FileSystemException(file.toString(), null, "cannot be mapped: " + reason);
  }
}
