package dev.sluice.weights;

import java.io.File;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.channels.FileChannel;
import java.nio.channels.OverlappingFileLockException;
import java.nio.file.AccessDeniedException;
import java.nio.file.DirectoryStream;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.FileAttribute;
import java.nio.file.attribute.PosixFileAttributeView;
import java.nio.file.attribute.PosixFilePermission;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Instant;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * A file written under a hidden name. It takes its real name whole, or is deleted on close.
 *
 * <p>Its writer locks it, so a hidden file without a lock was left by a kill. A process id could
 * not tell: a restarted container has the same one, and another machine's means nothing here.
 */
final class PendingFile implements AutoCloseable {
  interface Content {
    void writeTo(FileChannel channel) throws IOException;
  }

  /** Marks this process's files, which a sweep must not open: closing one would drop its lock. */
  private static final String OWN =
      ".sluice-"
          + ProcessHandle.current().pid()
          + "-"
          + ProcessHandle.current().info().startInstant().orElse(Instant.EPOCH).toEpochMilli()
          + "-";

  private static final String IN_USE =
      "Windows keeps a file that is mapped or open in any process, or read-only";

  private final Path hidden;
  private final Path target;
  private final FileChannel channel;
  private boolean isPublished;

  private PendingFile(Path target, FileAttribute<?>... attributes) throws IOException {
    this.target = target;
    hidden = target.resolveSibling(OWN + UUID.randomUUID() + ".tmp");
    channel =
        FileChannel.open(
            hidden, Set.of(StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE), attributes);
  }

  /**
   * Writes the content through to storage.
   *
   * @param replaced the file whose permissions this one gets, if it exists
   */
  static PendingFile write(Path target, Path replaced, Content content) throws IOException {
    try {
      Set<PosixFilePermission> permissions = permissionsOf(replaced);
      PendingFile file =
          permissions == null
              ? locked(target)
              : locked(target, PosixFilePermissions.asFileAttribute(permissions));
      try {
        if (permissions != null) {
          Files.setPosixFilePermissions(file.hidden, permissions); // The umask has narrowed them.
        }
        content.writeTo(file.channel);
        file.channel.force(true);
        return file;
      } catch (Throwable failure) {
        file.close();
        throw failure;
      }
    } catch (IOException e) {
      if (Thread.currentThread().isInterrupted()) {
        throw new InterruptedIOException("the save was cancelled by an interrupt");
      }
      String reason = e instanceof AccessDeniedException ? "permission denied" : e.getMessage();
      throw new ModelFileException(target, "cannot be written: " + reason, e);
    }
  }

  private static PendingFile locked(Path target, FileAttribute<?>... attributes)
      throws IOException {
    while (true) {
      PendingFile file = new PendingFile(target, attributes);
      boolean isLocked;
      try {
        // An interrupt inside lock() can leave the file open under Wine, and so undeleted.
        isLocked = file.channel.tryLock() != null;
      } catch (IOException _) {
        return file; // Where there are no locks, a sweep gets none either, and deletes nothing.
      }
      if (isLocked && !Files.notExists(file.hidden)) {
        return file;
      }
      file.close(); // A sweep came before the lock.
    }
  }

  private static @Nullable Set<PosixFilePermission> permissionsOf(Path file) throws IOException {
    PosixFileAttributeView view = Files.getFileAttributeView(file, PosixFileAttributeView.class);
    return view != null && Files.exists(file) ? view.readAttributes().permissions() : null;
  }

  /** Deletes what processes that were killed while saving have left in a folder. */
  static void sweep(Path folder) throws IOException {
    try (DirectoryStream<Path> files = Files.newDirectoryStream(folder, ".sluice-*.tmp")) {
      for (Path file : files) {
        if (!file.getFileName().toString().startsWith(OWN) && Files.isRegularFile(file)) {
          deleteUnlessLocked(file);
        }
      }
    }
  }

  private static void deleteUnlessLocked(Path file) {
    try (FileChannel probe = FileChannel.open(file)) {
      if (probe.tryLock(0, Long.MAX_VALUE, /* shared= */ true) != null) {
        delete(file);
      }
    } catch (IOException | OverlappingFileLockException _) {
      // It is gone, another user's, or being swept by another thread.
    }
  }

  /** Deletes a file that no model needs. Failing to is no reason to fail a save. */
  static void delete(Path file) {
    try {
      Files.deleteIfExists(file);
    } catch (IOException e) {
      String hint = mayBeInUse(e) ? ": " + IN_USE + "; the next save tries again" : "";
      System.getLogger("dev.sluice.weights")
          .log(System.Logger.Level.WARNING, "cannot delete " + file + hint, e);
    }
  }

  private static boolean mayBeInUse(IOException failure) {
    return File.separatorChar == '\\' && !(failure instanceof NoSuchFileException);
  }

  /** Gives the file its name, in a way that outlasts a power cut before anything later does. */
  void publish() throws IOException {
    try {
      Files.move(hidden, target, StandardCopyOption.ATOMIC_MOVE);
    } catch (FileSystemException e) {
      String reason =
          mayBeInUse(e)
              ? IN_USE + "; close the weights and models that use it, or save to another path"
              : Objects.requireNonNullElse(
                  e.getReason(),
                  e instanceof AccessDeniedException ? "permission denied" : e.toString());
      throw new ModelFileException(target, "cannot be replaced: " + reason, e);
    }
    isPublished = true;
    unlock();
    boolean wasInterrupted = Thread.interrupted(); // Or the channel would close unsynced.
    try (FileChannel folder = FileChannel.open(target.toAbsolutePath().getParent())) {
      folder.force(true);
    } catch (IOException _) {
      // Windows and some network file systems cannot sync a folder. The rename stands.
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  boolean isPublished() {
    return isPublished;
  }

  @Override
  public void close() {
    unlock();
    delete(hidden);
  }

  private void unlock() {
    try {
      channel.close();
    } catch (IOException _) {
      // The content is on storage already, or unwanted.
    }
  }
}
