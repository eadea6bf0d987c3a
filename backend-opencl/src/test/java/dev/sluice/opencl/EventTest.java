package dev.sluice.opencl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.sluice.Buffer;
import dev.sluice.Device;
import dev.sluice.DeviceException;
import dev.sluice.Fence;
import dev.sluice.Transfer;
import java.time.Duration;
import java.util.List;
import org.jocl.CL;
import org.jocl.cl_context;
import org.jocl.cl_event;
import org.junit.jupiter.api.Test;

/** Fences from and for a framework's own events. */
class EventTest {
  private final Device device = Pocl.olderDevice(false);
  private final cl_event theirs = CL.clCreateUserEvent(device.handle(cl_context.class), null);

  @Test
  void aCopyWaitsForAnEventAndLendsItsOwn() {
    byte[] data = Contents.random(1000);
    try (Buffer source = Contents.on(device, data);
        Buffer target = device.allocate(data.length)) {
      Transfer copy = source.copyAfter(List.of(device.adoptFence(theirs)), target);
      assertThat(copy.await(Duration.ofMillis(20))).isFalse();
      boolean wasLent =
          copy.withHandle(
              cl_event.class,
              ours -> {
                CL.clSetUserEventStatus(theirs, CL.CL_COMPLETE);
                assertThat(CL.clWaitForEvents(1, new cl_event[] {ours})).isZero();
              });
      assertThat(wasLent).isTrue();
      assertThat(Contents.of(target)).isEqualTo(data);
    }
    CL.clReleaseEvent(theirs);
  }

  @Test
  void anEventThatHasEndedIsAFenceThatEndsAsItDid() {
    CL.clSetUserEventStatus(theirs, CL.CL_COMPLETE);
    Fence passed = device.adoptFence(theirs);
    passed.await();
    assertThat(passed.withHandle(cl_event.class, _ -> {})).isFalse();

    cl_event failed = CL.clCreateUserEvent(device.handle(cl_context.class), null);
    CL.clSetUserEventStatus(failed, CL.CL_OUT_OF_RESOURCES);
    assertThatThrownBy(() -> device.adoptFence(failed)).isInstanceOf(DeviceException.class);
    List.of(theirs, failed).forEach(CL::clReleaseEvent);
  }

  @Test
  void refusesTheWrongThing() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Pocl.newDevice().adoptFence(theirs))
        .withMessageContaining("another context");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> device.adoptFence(new cl_event()))
        .withMessageContaining("null");
    CL.clReleaseEvent(theirs);
  }
}
