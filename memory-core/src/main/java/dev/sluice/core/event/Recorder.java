package dev.sluice.core.event;

import static dev.sluice.internal.Sizes.MIB;

import dev.sluice.Diagnosis;
import dev.sluice.ProcessMemory;
import dev.sluice.Route;
import dev.sluice.core.device.DeviceContext;
import dev.sluice.core.heap.Block;
import dev.sluice.core.heap.BlockExtras;
import dev.sluice.internal.RecordingFormat.RecordType;
import dev.sluice.internal.Settings;
import org.eclipse.collections.impl.map.mutable.primitive.ObjectIntHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Turns events into the records of a {@link RecordingFile}, whose format docs/recording.md gives.
 * While nothing is recorded, the JIT compiles the calls away.
 */
public final class Recorder {
  /** Read under the recording's lock, so that a device's last record has its last levels. */
  public interface Levels {
    long reservedBytes();

    long limitBytes();
  }

  /** Its monitor also guards the fields below, and every block's {@link BlockExtras#serial}. */
  private static final @Nullable RecordingFile FILE =
      Settings.text("sluice.record").map(RecordingFile::create).orElse(null);

  private static long allocations;
  private static @Nullable ProcessMemory lastProcess;

  /** The number of each device's id. Apart, so that only a recording loads the map's classes. */
  private static final class Devices {
    static final ObjectIntHashMap<String> NUMBERS = new ObjectIntHashMap<>();
  }

  private Recorder() {}

  public static boolean isOn() {
    return FILE != null;
  }

  public static void allocated(DeviceContext device, Block block) {
    if (FILE != null && block.size > 0) {
      BlockExtras extras = block.writableExtras();
      synchronized (FILE) {
        FILE.awaitRoom();
        allocate(FILE, device, block, extras);
      }
    }
  }

  private static void allocate(
      RecordingFile file, DeviceContext device, Block block, BlockExtras extras) {
    long bytes = block.liveBytes();
    extras.serial = 0;
    if (bytes > 0) {
      int number = numberOf(file, device);
      file.begin(RecordType.ALLOCATE)
          .number(number)
          .number(bytes)
          .number(block.backing.serial)
          .number(block.offset);
      extras.serial = ++allocations;
    }
  }

  public static void freed(BlockExtras extras) {
    if (FILE != null) {
      synchronized (FILE) {
        FILE.awaitRoom();
        if (beginAbout(FILE, RecordType.FREE, extras)) {
          extras.serial = 0; // A wake may still be about to record it.
        }
      }
    }
  }

  /** Records a buffer that grows in place as a new allocation of its committed bytes. */
  public static void resized(DeviceContext device, Block block) {
    if (FILE != null) {
      BlockExtras extras = block.writableExtras();
      synchronized (FILE) {
        FILE.awaitRoom();
        beginAbout(FILE, RecordType.FREE, extras);
        allocate(FILE, device, block, extras);
        label(FILE, block, block);
      }
    }
  }

  public static void moved(Block block) {
    if (FILE != null) {
      synchronized (FILE) {
        FILE.awaitRoom();
        if (beginAbout(FILE, RecordType.MOVE, block.extras())) {
          FILE.number(block.backing.serial).number(block.offset);
        }
      }
    }
  }

  public static void spilled(Block block) {
    if (FILE != null) {
      synchronized (FILE) {
        FILE.awaitRoom();
        beginAbout(FILE, RecordType.SPILL, block.extras());
      }
    }
  }

  public static void labelled(Block block) {
    labelled(block, block);
  }

  /** Records a block's tag under the scope of another, whose bytes it keeps. */
  public static void labelled(Block block, Block owner) {
    if (FILE != null) {
      synchronized (FILE) {
        FILE.awaitRoom();
        label(FILE, block, owner);
      }
    }
  }

  private static void label(RecordingFile file, Block block, Block owner) {
    BlockExtras extras = block.extras();
    if (extras != null && beginAbout(file, RecordType.LABEL, extras)) {
      file.text(owner.scopeName()).text(extras.tag);
    }
  }

  public static void reserved(DeviceContext device, Levels levels) {
    if (FILE != null) {
      synchronized (FILE) {
        FILE.awaitRoom();
        int number = numberOf(FILE, device);
        FILE.begin(RecordType.RESERVED)
            .number(number)
            .number(levels.reservedBytes())
            .number(levels.limitBytes());
      }
    }
  }

  public static void copied(
      DeviceContext from, DeviceContext to, Route.Kind kind, long bytes, long nanos) {
    if (FILE != null) {
      synchronized (FILE) {
        FILE.awaitRoom();
        int source = numberOf(FILE, from);
        int target = numberOf(FILE, to);
        FILE.begin(RecordType.COPY)
            .number(source)
            .number(target)
            .number(kind == Route.Kind.DIRECT ? 0 : 1)
            .number(bytes)
            .number(nanos);
      }
    }
  }

  /** Records a {@link RecordType#SLEEP} or a {@link RecordType#WAKE} of a scope on one device. */
  public static void slept(
      RecordType type, DeviceContext device, String scope, long bytes, long nanos) {
    if (FILE != null) {
      synchronized (FILE) {
        FILE.awaitRoom();
        int number = numberOf(FILE, device);
        FILE.begin(type).number(number).text(scope).number(bytes).number(nanos);
      }
    }
  }

  /** Records the process's memory, if this device is its RAM and that has changed. */
  public static void process(DeviceContext device) {
    ProcessMemory now = FILE == null ? null : device.driver.processMemory();
    if (FILE != null && now != null) {
      synchronized (FILE) {
        FILE.awaitRoom();
        if (differ(now, lastProcess)) {
          lastProcess = now;
          FILE.begin(RecordType.PROCESS)
              .number(now.residentBytes())
              .number(now.limitBytes())
              .number(now.isContainerLimit() ? 1 : 0)
              .number(now.poolBytes())
              .number(now.javaHeapBytes())
              .number(now.fileBytes());
        }
      }
    }
  }

  /** An idle JVM's resident memory moves by a few pages, which must not fill the file. */
  private static boolean differ(ProcessMemory now, @Nullable ProcessMemory last) {
    return last == null
        || Math.abs(now.outsideBytes() - last.outsideBytes()) >= MIB
        || Math.abs(now.poolBytes() - last.poolBytes()) >= MIB
        || now.javaHeapBytes() != last.javaHeapBytes();
  }

  /** Records an out-of-memory error. The scope is the one whose limit refused, or empty. */
  public static void refused(DeviceContext device, Diagnosis why, String scope) {
    if (FILE != null) {
      process(device);
      synchronized (FILE) {
        FILE.awaitRoom();
        int number = numberOf(FILE, device);
        FILE.begin(RecordType.REFUSED).number(number).number(why.requestedBytes());
        FILE.begin(RecordType.DIAGNOSIS)
            .text(why.refusedBy().name())
            .text(why.cause().name())
            .number(why.limitBytes())
            .text(scope);
      }
    }
  }

  /** Writes out what there is, and removes the shutdown hook until the next event. */
  public static void pause() {
    if (FILE != null) {
      FILE.pause();
    }
  }

  /** Begins a record about an allocation, unless that is not in the recording. */
  private static boolean beginAbout(
      RecordingFile file, RecordType type, @Nullable BlockExtras extras) {
    if (extras == null || extras.serial == 0) {
      return false;
    }
    file.begin(type).number(allocations - extras.serial);
    return true;
  }

  private static int numberOf(RecordingFile file, DeviceContext device) {
    int number = Devices.NUMBERS.getIfAbsent(device.id(), -1);
    if (number < 0) {
      number = Devices.NUMBERS.size();
      Devices.NUMBERS.put(device.id(), number);
      file.begin(RecordType.DEVICE).number(number).text(device.id()).number(device.totalBytes());
    }
    return number;
  }
}
