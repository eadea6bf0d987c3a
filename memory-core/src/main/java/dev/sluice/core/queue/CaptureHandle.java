package dev.sluice.core.queue;

import dev.sluice.Capture;
import dev.sluice.Launch;
import dev.sluice.core.leak.OwnerRef;
import java.lang.ref.Reference;

/** The caller's side of a capture. Nothing in Sluice refers to it, so a dropped one is noticed. */
public final class CaptureHandle implements Capture {
  public final CoreCapture capture;
  private final OwnerRef leakRef;

  CaptureHandle(CoreCapture capture) {
    this.capture = capture;
    this.leakRef = OwnerRef.start(this, capture::abandon);
  }

  @Override
  public void end() {
    try {
      capture.end();
      leakRef.cancel();
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  @Override
  public Launch replay() {
    return capture.replay();
  }

  @Override
  public long peakBytes() {
    return capture.region.peakBytes();
  }

  @Override
  public void close() {
    end();
    capture.close();
  }
}
