package dev.sluice.core.event;

import dev.sluice.Leak;
import dev.sluice.Pressure;
import dev.sluice.Route;
import dev.sluice.core.device.DeviceContext;
import java.util.List;
import jdk.jfr.Category;
import jdk.jfr.DataAmount;
import jdk.jfr.Description;
import jdk.jfr.Event;
import jdk.jfr.FlightRecorder;
import jdk.jfr.Label;
import jdk.jfr.Name;
import jdk.jfr.StackTrace;
import jdk.jfr.Threshold;

/** The Flight Recorder's events. Their classes load only once a recording has been asked for. */
public final class JfrEvents {
  private static final boolean IS_PRESENT = ModuleLayer.boot().findModule("jdk.jfr").isPresent();

  private JfrEvents() {}

  public static boolean isOn() {
    return IS_PRESENT && FlightRecorder.isInitialized();
  }

  @Name("dev.sluice.ChunkGrowth")
  @Label("Chunk Growth")
  @Description("A device took memory from its driver or the OS")
  @Category("Sluice")
  public static final class ChunkGrowth extends Event {
    @Label("Device")
    String device = "";

    @Label("Size")
    @DataAmount
    long bytes;

    public static ChunkGrowth start() {
      ChunkGrowth event = new ChunkGrowth();
      event.begin();
      return event;
    }

    public void finish(DeviceContext grown, long size) {
      device = grown.id();
      bytes = size;
      commit();
    }
  }

  @Name("dev.sluice.SlowTransfer")
  @Label("Slow Transfer")
  @Category("Sluice")
  @Threshold("10 ms")
  public static final class SlowTransfer extends Event {
    @Label("Source")
    String source = "";

    @Label("Target")
    String target = "";

    @Label("Route")
    String via = "";

    @Label("Size")
    @DataAmount
    long bytes;

    public static SlowTransfer start() {
      SlowTransfer event = new SlowTransfer();
      event.begin();
      return event;
    }

    public void finish(DeviceContext from, DeviceContext to, Route route, long size) {
      end();
      if (shouldCommit()) {
        source = from.id();
        target = to.id();
        via = route.via();
        bytes = size;
        commit();
      }
    }
  }

  @Name("dev.sluice.Pressure")
  @Label("Pressure Change")
  @Category("Sluice")
  @StackTrace(false)
  public static final class PressureChange extends Event {
    @Label("Device")
    String device = "";

    @Label("Level")
    String level = "";

    @Label("In Use")
    @DataAmount
    long usedBytes;

    @Label("Limit")
    @DataAmount
    long limitBytes;

    public static void emit(DeviceContext pressed, Pressure now, long usedBytes, long limitBytes) {
      PressureChange event = new PressureChange();
      event.device = pressed.id();
      event.level = now.name();
      event.usedBytes = usedBytes;
      event.limitBytes = limitBytes;
      event.commit();
    }
  }

  @Name("dev.sluice.Leak")
  @Label("Leak")
  @Description("A buffer or a lease was dropped without close")
  @Category("Sluice")
  @StackTrace(false)
  public static final class Dropped extends Event {
    @Label("Device")
    String device = "";

    @Label("Size")
    @DataAmount
    long bytes;

    @Label("Report")
    String report = "";

    public static void emit(Leak leak) {
      Dropped event = new Dropped();
      event.device = leak.device();
      event.bytes = leak.bytes();
      event.report = Leak.report(List.of(leak));
      event.commit();
    }
  }
}
