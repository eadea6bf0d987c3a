/* Streams: lists of commands that run only when something waits for them. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "sim.h"

/* By handle. A destroyed stream stays until its work has run. */
static struct table streams;

static unsigned stalled_engines;

uint64_t new_handle(void) {
  static uint64_t next = 0x100; /* clear of CU_STREAM_LEGACY and its kin */
  return next++;
}

static struct stream *stream_at(size_t row) { return streams.rows[row].value; }

static struct stream *create(uint64_t handle, int kind) {
  struct stream *stream = checked(malloc(sizeof *stream));
  *stream = (struct stream){.handle = handle, .context = current_context(), .kind = kind};
  table_put(&streams, handle, stream);
  return stream;
}

static void forget_if_over(struct stream *stream) {
  if (stream->destroyed && !stream->head) {
    table_remove(&streams, stream->handle);
    free(stream);
  }
}

static struct stream *created_stream(CUstream handle) {
  struct stream *stream = table_get(&streams, (uintptr_t)handle);
  return stream && stream->kind != LEGACY && !stream->destroyed ? stream : NULL;
}

static struct stream *legacy_stream(void) {
  uint64_t handle = current_context()->legacy_stream;
  struct stream *stream = table_get(&streams, handle);
  return stream ? stream : create(handle, LEGACY);
}

/* A context's legacy stream and its blocking streams wait for each other. */
static void add_implicit_waits(struct stream *stream) {
  if (stream->kind == NON_BLOCKING) return;
  for (size_t i = 0; i < streams.size; i++) {
    struct stream *other = stream_at(i);
    if (other->context == stream->context && other->head && other->kind != NON_BLOCKING &&
        other->kind != stream->kind) {
      enqueue(stream, (struct command){.kind = WAIT, .awaited = end_of(other)});
    }
  }
}

CUresult find_stream(CUstream handle, struct stream **stream) {
  *stream = !handle || handle == CU_STREAM_LEGACY ? legacy_stream() : created_stream(handle);
  REQUIRE(*stream, CUDA_ERROR_INVALID_HANDLE);
  return CUDA_SUCCESS;
}

static CUresult find_uncaptured(CUstream handle, struct stream **stream) {
  TRY(find_stream(handle, stream));
  TRY(permit_use_of(*stream));
  return (*stream)->capture ? spoil((*stream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
                            : CUDA_SUCCESS;
}

CUresult open_stream(CUstream handle, struct stream **stream) {
  TRY(find_uncaptured(handle, stream));
  add_implicit_waits(*stream);
  return CUDA_SUCCESS;
}

CUresult open_capturable(CUstream handle, struct stream **stream) {
  TRY(find_stream(handle, stream));
  TRY(permit_use_of(*stream));
  if (!(*stream)->capture) add_implicit_waits(*stream);
  return CUDA_SUCCESS;
}

struct point end_of(const struct stream *stream) {
  return (struct point){stream->handle, stream->queued};
}

struct point enqueue(struct stream *stream, struct command command) {
  struct command *queued = checked(malloc(sizeof *queued));
  *queued = command;
  *(stream->head ? &stream->tail->next : &stream->head) = queued;
  stream->tail = queued;
  stream->queued++;
  counts.queuedCommands++;
  return end_of(stream);
}

static void fill(char *target, size_t bytes, uint32_t pattern) {
  if (pattern == (pattern & 0xFF) * 0x01010101u) {
    memset(target, (int)(pattern & 0xFF), bytes);
    return;
  }
  size_t whole = bytes - bytes % sizeof pattern;
  for (size_t at = 0; at < whole; at += sizeof pattern) {
    memcpy(target + at, &pattern, sizeof pattern);
  }
  memcpy(target + whole, &pattern, bytes - whole);
}

/* Returns the point's stream, unless the point has been reached. */
static struct stream *short_of(struct point point) {
  struct stream *stream = table_get(&streams, point.stream);
  return stream && stream->done < point.position ? stream : NULL;
}

static void move_bytes(const struct command *command) {
  if (command->kind == FILL) {
    fill(command->target, command->bytes, command->pattern);
    return;
  }
  for (size_t row = 0; row <= command->later_rows; row++) {
    memcpy(command->target + row * command->target_pitch,
           command->source + row * command->source_pitch, command->bytes);
  }
}

/* Unlocks. Waits cannot form a cycle, since each names a point that was queued before it. */
static void run_head(struct stream *stream) {
  struct command *command = stream->head;
  stream->running = true;
  while ((command->engine & stalled_engines) && !stream->context->lost) {
    counts.stalledWaits++;
    await_progress();
    counts.stalledWaits--;
  }
  if (command->kind == WAIT) {
    finish(command->awaited);
  } else if (command->kind == FREE) {
    return_to_pool(command->freed);
  } else if (command->kind == DELAY) {
    struct timespec time = {(time_t)(command->nanos / 1000000000), command->nanos % 1000000000};
    unlock();
    nanosleep(&time, NULL);
    lock();
  } else if (command->kind != NOTHING && !stream->context->lost) {
    counts.refusals += short_of(command->needs[0]) || short_of(command->needs[1]);
    unlock();
    move_bytes(command);
    lock();
  }
  stream->running = false;
  stream->head = command->next;
  stream->done++;
  counts.queuedCommands--;
  free(command->staging);
  free(command);
  forget_if_over(stream);
  announce_progress();
}

CUresult synchronized(void) {
  trim_pools_to_thresholds();
  return current_context()->lost;
}

/* Holds up the commands of some engines, and whoever waits for them, until the next call. */
EXPORT void sluiceSimStall(unsigned engines) {
  lock();
  stalled_engines = engines;
  announce_progress();
  unlock();
}

void finish(struct point point) {
  for (struct stream *stream; (stream = short_of(point));) {
    if (stream->running) {
      await_progress();
    } else {
      run_head(stream);
    }
  }
}

/* The first poll of a point finds it unfinished, so that a caller must loop; the second ends it. */
CUresult poll_point(struct point point) {
  struct stream *stream = short_of(point);
  if (stream && stream->polled < point.position) {
    stream->polled = point.position;
    return CUDA_ERROR_NOT_READY;
  }
  finish(point);
  return CUDA_SUCCESS;
}

/* Goes by handle rather than by row, because the table may change during each wait. */
#define FOR_EACH_STREAM(stream)                                                       \
  for (uint64_t below = UINT64_MAX; (stream = table_floor(&streams, below)) &&        \
                                    (below = stream->handle - 1, true);)

void finish_context(const struct context *context) {
  struct stream *stream;
  FOR_EACH_STREAM(stream) {
    if (stream->context == context) finish(end_of(stream));
  }
}

static bool touches(const struct command *command, const char *start, size_t pitch,
                    const char *memory, size_t bytes) {
  for (size_t row = 0; start && row <= command->later_rows; row++, start += pitch) {
    if (start < memory + bytes && memory < start + command->bytes) return true;
  }
  return false;
}

/* Returns the position after a stream's last queued use of some memory, or 0. */
static uint64_t last_use_in(const struct stream *stream, const char *memory, size_t bytes) {
  uint64_t position = stream->done, last_use = 0;
  for (const struct command *command = stream->head; command; command = command->next) {
    position++;
    if (touches(command, command->target, command->target_pitch, memory, bytes) ||
        touches(command, command->source, command->source_pitch, memory, bytes)) {
      last_use = position;
    }
  }
  return last_use;
}

void finish_uses_of(const char *memory, size_t bytes) {
  bool used = false;
  struct stream *stream;
  FOR_EACH_STREAM(stream) {
    uint64_t last_use = last_use_in(stream, memory, bytes);
    used |= last_use > 0 && !stream->context->lost; /* Its work has been dropped. */
    finish((struct point){stream->handle, last_use});
  }
  counts.busyFrees += used;
}

void fault_uses_of(const char *memory, size_t bytes) {
  for (size_t i = 0; i < streams.size; i++) {
    struct stream *stream = stream_at(i);
    if (!stream->context->lost && last_use_in(stream, memory, bytes)) {
      stream->context->lost = CUDA_ERROR_ILLEGAL_ADDRESS;
      counts.busyFrees++;
      announce_progress();
    }
  }
}

static void destroy(struct stream *stream) {
  stream->destroyed = true;
  counts.streams--;
  refund_overhead(stream->context->device, STREAM_BYTES);
  forget_if_over(stream);
}

void destroy_streams_of(const struct context *context) {
  struct stream *stream;
  FOR_EACH_STREAM(stream) {
    if (stream->context == context && stream->kind != LEGACY && !stream->destroyed) destroy(stream);
  }
}

EXPORT CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(handle && !(flags & ~(unsigned)CU_STREAM_NON_BLOCKING), CUDA_ERROR_INVALID_VALUE);
  if (!charge_overhead(current_context()->device, STREAM_BYTES)) return CUDA_ERROR_OUT_OF_MEMORY;
  *handle = (CUstream)(uintptr_t)create(new_handle(), flags ? NON_BLOCKING : BLOCKING)->handle;
  counts.streams++;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuStreamDestroy_v2(CUstream handle) {
  ENTER(NEEDS_CONTEXT);
  struct stream *stream = created_stream(handle);
  REQUIRE(stream, CUDA_ERROR_INVALID_HANDLE);
  if (stream->capture) return spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  destroy(stream);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuStreamGetCtx(CUstream handle, CUcontext *context) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
  struct stream *stream;
  TRY(find_stream(handle, &stream));
  *context = (CUcontext)stream->context;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuStreamSynchronize(CUstream handle) {
  ENTER(NEEDS_CONTEXT);
  struct stream *stream;
  TRY(open_stream(handle, &stream));
  TRY(permit_unsafe_call());
  finish(end_of(stream));
  return synchronized();
}

EXPORT CUresult cuStreamQuery(CUstream handle) {
  ENTER(NEEDS_CONTEXT);
  struct stream *stream;
  TRY(find_uncaptured(handle, &stream));
  TRY(permit_unsafe_call());
  /* New waits on every poll would move the end away for ever. */
  if (!stream->head || stream->polled < stream->queued) add_implicit_waits(stream);
  return poll_point(end_of(stream));
}
