package dev.sluice;

/** How {@link Buffer#map(java.nio.file.Path, MapOption...)} maps a file. */
public enum MapOption {
  /** Writes to the buffer change the file. {@link Buffer#force} makes them durable. */
  WRITABLE,
  /**
   * The buffer may be written, and the file never changes: a page is copied when it is first
   * written. Those copies count against no limit. Pages not yet written still follow the file, and
   * truncating it discards written ones too. It cannot be combined with {@link #WRITABLE}.
   */
  PRIVATE,
  /**
   * The caller promises that the file will not shrink while it is mapped, which lets drivers read
   * the mapping in place. Breaking the promise can kill the JVM. The file may be sparse: a read,
   * write, fill or copy first claims the storage that it needs, and throws {@link
   * java.io.UncheckedIOException} if the volume is full. A lease claims none.
   */
  STABLE
}
