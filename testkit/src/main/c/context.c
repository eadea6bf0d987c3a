/* Contexts, each thread's stack of current ones, and peer access between them. */
#include <stdlib.h>

#include "sim.h"

enum { MAX_DEPTH = 64 };

static struct context primaries[MAX_DEVICES];
static struct table alive; /* by address */

static _Thread_local struct context *stack[MAX_DEPTH];
static _Thread_local int depth;

struct context *current_context(void) { return depth > 0 ? stack[depth - 1] : NULL; }

struct context *context_of(CUcontext handle) { return table_get(&alive, (uintptr_t)handle); }

bool can_access(const struct context *from, const struct context *to) {
  return from == to || table_get(&from->peers, (uintptr_t)to);
}

/* Returns NULL if the device has no room for a new one. */
static CUcontext retain(struct context *context, CUdevice device) {
  if (context->retains == 0 && !charge_overhead(device, context_bytes())) return NULL;
  if (context->retains++ == 0) {
    *context = (struct context){.device = device, .retains = 1, .legacy_stream = new_handle()};
    table_put(&alive, (uintptr_t)context, context);
    counts.contexts++;
  }
  return (CUcontext)context;
}

/* Unlocks. The last release takes everything in the context with it. */
static void let_go(struct context *context) {
  if (--context->retains > 0) return;
  counts.contexts--;
  refund_overhead(context->device, context_bytes());
  table_remove(&alive, (uintptr_t)context);
  for (size_t i = 0; i < alive.size; i++) {
    struct context *other = alive.rows[i].value;
    if (can_access(other, context)) table_remove(&other->peers, (uintptr_t)context);
  }
  free(context->peers.rows);
  context->peers = (struct table){0};
  abandon_captures_in(context);
  destroy_events_of(context);
  finish_context(context);
  destroy_streams_of(context);
  free_allocations_of(context);
}

EXPORT CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice ordinal) {
  ENTER(NEEDS_INIT);
  REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(is_device(ordinal), CUDA_ERROR_INVALID_DEVICE);
  *context = retain(&primaries[ordinal], ordinal);
  return *context ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

EXPORT CUresult cuDevicePrimaryCtxRelease_v2(CUdevice ordinal) {
  ENTER(NEEDS_INIT);
  REQUIRE(is_device(ordinal), CUDA_ERROR_INVALID_DEVICE);
  REQUIRE(primaries[ordinal].retains > 0, CUDA_ERROR_INVALID_CONTEXT);
  let_go(&primaries[ordinal]);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxCreate_v2(CUcontext *handle, unsigned flags, CUdevice ordinal) {
  ENTER(NEEDS_INIT);
  (void)flags; /* They choose how a thread waits. */
  REQUIRE(handle, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(is_device(ordinal), CUDA_ERROR_INVALID_DEVICE);
  REQUIRE(depth < MAX_DEPTH, CUDA_ERROR_OUT_OF_MEMORY);
  struct context *context = checked(calloc(1, sizeof *context));
  if (!(*handle = retain(context, ordinal))) {
    free(context);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxDestroy_v2(CUcontext handle) {
  ENTER(NEEDS_INIT);
  struct context *context = context_of(handle);
  REQUIRE(context && context != &primaries[context->device], CUDA_ERROR_INVALID_CONTEXT);
  if (current_context() == context) depth--;
  let_go(context);
  return CUDA_SUCCESS;
}

/*
 * Gives a context a sticky error, as a faulting kernel does: its queued work is dropped, and every
 * wait and later call in it returns the error. Returns -1 if there is no such context, else 0.
 */
EXPORT int sluiceSimLose(CUcontext handle, CUresult error) {
  lock();
  struct context *context = context_of(handle);
  if (context) context->lost = error;
  announce_progress();
  unlock();
  return context ? 0 : -1;
}

EXPORT CUresult cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned *flags, int *active) {
  ENTER(NEEDS_INIT);
  REQUIRE(flags && active, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(is_device(ordinal), CUDA_ERROR_INVALID_DEVICE);
  *flags = 0;
  *active = primaries[ordinal].retains > 0;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxPushCurrent_v2(CUcontext context) {
  ENTER(NEEDS_INIT);
  REQUIRE(context_of(context), CUDA_ERROR_INVALID_CONTEXT);
  REQUIRE(depth < MAX_DEPTH, CUDA_ERROR_OUT_OF_MEMORY);
  stack[depth++] = context_of(context);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  ENTER(NEEDS_INIT);
  REQUIRE(depth > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (context) *context = (CUcontext)current_context();
  depth--;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER(NEEDS_INIT);
  REQUIRE(!context || context_of(context), CUDA_ERROR_INVALID_CONTEXT);
  if (depth > 0) depth--;
  if (context) stack[depth++] = context_of(context);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxGetCurrent(CUcontext *context) {
  ENTER(NEEDS_INIT);
  REQUIRE(context, CUDA_ERROR_INVALID_VALUE);
  *context = (CUcontext)current_context();
  return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxGetDevice(CUdevice *ordinal) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(ordinal, CUDA_ERROR_INVALID_VALUE);
  *ordinal = current_context()->device;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxSynchronize(void) {
  ENTER(NEEDS_CONTEXT);
  TRY(permit_wait_for(current_context()));
  finish_context(current_context());
  return synchronized();
}

EXPORT CUresult cuCtxEnablePeerAccess(CUcontext context, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(permit_unsafe_call());
  struct context *peer = context_of(context);
  REQUIRE(peer && peer != current_context(), CUDA_ERROR_INVALID_CONTEXT);
  REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(peers_connected && peer->device != current_context()->device,
          CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  if (can_access(current_context(), peer)) return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
  table_put(&current_context()->peers, (uintptr_t)peer, peer);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxDisablePeerAccess(CUcontext context) {
  ENTER(NEEDS_CONTEXT);
  TRY(permit_unsafe_call());
  struct context *peer = context_of(context);
  REQUIRE(peer && peer != current_context(), CUDA_ERROR_INVALID_CONTEXT);
  if (!can_access(current_context(), peer)) return CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
  table_remove(&current_context()->peers, (uintptr_t)peer);
  return CUDA_SUCCESS;
}
