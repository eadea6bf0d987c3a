/*
 * Copies and fills. Each is as late as "API synchronization behavior" in NVIDIA's manual allows:
 *
 *                            plain call                     Async call
 *   pageable to device       source read, arrival late      the same
 *   pinned to device         complete                       late
 *   device to pageable       complete                       late, or see sluiceSimBlockPageable
 *   device to pinned         complete                       late
 *   device to device, fill   late                           late
 *   host to host             complete                       complete
 *
 * A pageable source is read at the call, before earlier work on its stream has run.
 * Registered memory is pinned, and managed memory is the device's.
 */
#include <stdlib.h>
#include <string.h>

#include "sim.h"

/* Of the pitches that cuMemAllocPitch would choose. */
enum { PITCH_ALIGNMENT = 512 };

enum mode { PLAIN, ASYNC };

static bool pageable_blocks;

/* Makes a pageable download complete on return, which the manual allows too. 0 withdraws that. */
EXPORT void sluiceSimBlockPageable(int blocks) {
  lock();
  pageable_blocks = blocks;
  unlock();
}

/* One end of a copy: what the caller says, and then what is found there. */
struct end {
  enum { ON_HOST, NOT_ON_HOST, EITHER } expected;
  CUdeviceptr address;
  const struct context *owner;   /* NULL if any will do */
  struct allocation *allocation; /* NULL for pageable memory */
  char *bytes;
};

static struct end host(const void *pointer) {
  return (struct end){.expected = ON_HOST, .address = (uintptr_t)pointer};
}

static struct end device(CUdeviceptr address) {
  return (struct end){.expected = NOT_ON_HOST, .address = address};
}

static struct end either(CUdeviceptr address) {
  return (struct end){.expected = EITHER, .address = address};
}

static bool on_device(const struct end *end) {
  return end->allocation && !is_host(end->allocation);
}

static bool owns(const struct context *context, const struct allocation *memory) {
  return memory->context ? memory->context == context : memory->device == context->device;
}

static CUresult resolve(struct end *end, size_t bytes) {
  const struct allocation *allocation = end->allocation = allocation_at(end->address);
  bool is_both = allocation && allocation->kind == MANAGED;
  REQUIRE(is_both || end->expected != (on_device(end) ? ON_HOST : NOT_ON_HOST),
          CUDA_ERROR_INVALID_VALUE);
  if (allocation) {
    size_t offset = end->address - allocation->address;
    REQUIRE(bytes <= allocation->bytes - offset, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(!end->owner || owns(end->owner, allocation), CUDA_ERROR_INVALID_VALUE);
    REQUIRE(allocation->kind != RANGE ||
                range_allows(allocation, allocation->device, end->address, bytes),
            CUDA_ERROR_INVALID_VALUE);
    end->bytes = allocation->backing + offset;
  } else {
    REQUIRE(!allocation_borders(end->address, bytes) && is_mapped(end->address, bytes),
            CUDA_ERROR_INVALID_VALUE);
    end->bytes = (char *)(uintptr_t)end->address;
  }
  return CUDA_SUCCESS;
}

/* Checks that a stream may use a resolved end, and notes in the command what that end needs. */
static CUresult admit(const struct stream *stream, const struct end *end, size_t bytes,
                      struct command *command, bool *is_reached) {
  if (!end->allocation) return CUDA_SUCCESS;
  *is_reached &= reaches(stream->context, end->allocation, end->address, bytes);
  command->needs[command->needs[0].stream != 0] = end->allocation->ready;
  /* A GPU would use the pages that it had locked, which nobody else can see any more. */
  if (is_stale(end->allocation, end->address, bytes)) command->kind = NOTHING;
  REQUIRE(on_device(end) || reaches(stream->context, end->allocation, end->address, bytes),
          CUDA_ERROR_INVALID_VALUE);
  return CUDA_SUCCESS;
}

static CUresult plan(const struct stream *stream, const struct end *to, size_t to_bytes,
                     const struct end *from, size_t from_bytes, struct command *command) {
  *command = (struct command){
      .kind = COPY, .engine = !on_device(to) ? DOWNLOADS : on_device(from) ? ON_DEVICE : UPLOADS};
  bool is_reached = true;
  TRY(admit(stream, to, to_bytes, command, &is_reached));
  TRY(admit(stream, from, from_bytes, command, &is_reached));
  counts.hostStagedPeerCopies += command->engine == ON_DEVICE && !is_reached;
  counts.pageableCopies += !to->allocation || !from->allocation;
  return CUDA_SUCCESS;
}

static CUresult capture_between(struct stream *stream, struct command command, const struct end *to,
                                const struct end *from) {
  command.target = to->bytes;
  command.target_address = to->address;
  command.source = from->bytes;
  command.source_address = from->address;
  capture_command(stream, command);
  return CUDA_SUCCESS;
}

/* Queues the copy, from `staging` if there is one, and waits as the table says. */
static CUresult submit(struct end to, struct end from, size_t bytes, char *staging,
                       CUstream handle, enum mode mode) {
  struct stream *stream;
  TRY(resolve(&to, bytes));
  REQUIRE(to.address >= from.address + bytes || from.address >= to.address + bytes,
          CUDA_ERROR_INVALID_VALUE);
  TRY(open_capturable(handle, &stream));
  if (mode == PLAIN) TRY(permit_unsafe_call());
  struct command command;
  TRY(plan(stream, &to, bytes, &from, bytes, &command));
  if (stream->capture) {
    free(staging); /* A graph reads its source when it runs. */
    command.bytes = bytes;
    return capture_between(stream, command, &to, &from);
  }
  struct point earlier = end_of(stream);
  command.target = to.bytes;
  command.source = staging ? staging : from.bytes;
  command.staging = staging;
  command.bytes = bytes;
  struct point end = enqueue(stream, command);
  if (on_device(&to)) {
    if (mode == PLAIN && !on_device(&from)) finish(staging ? earlier : end);
  } else if (mode == PLAIN || !on_device(&from) || (pageable_blocks && !to.allocation)) {
    finish(end_of(stream));
  }
  return CUDA_SUCCESS;
}

static CUresult copy(struct end to, struct end from, size_t bytes, CUstream handle,
                     enum mode mode) {
  if (bytes == 0) return CUDA_SUCCESS;
  TRY(resolve(&from, bytes));
  const struct allocation *target = allocation_at(to.address);
  if (from.allocation || !target || is_host(target)) {
    return submit(to, from, bytes, NULL, handle, mode);
  }
  unlock();
  char *staging = memcpy(checked(malloc(bytes)), from.bytes, bytes);
  lock();
  CUresult result = submit(to, from, bytes, staging, handle, mode);
  if (result != CUDA_SUCCESS) free(staging);
  return result;
}

static CUresult copy_peer(struct end to, CUcontext to_context, struct end from,
                          CUcontext from_context, size_t bytes, CUstream handle, enum mode mode) {
  to.owner = context_of(to_context);
  from.owner = context_of(from_context);
  REQUIRE(to.owner && from.owner, CUDA_ERROR_INVALID_CONTEXT);
  return copy(to, from, bytes, handle, mode);
}

static CUresult fill(CUdeviceptr address, uint32_t pattern, size_t width, size_t count,
                     CUstream handle) {
  if (count == 0) return CUDA_SUCCESS;
  REQUIRE(address % width == 0 && count <= SIZE_MAX / width, CUDA_ERROR_INVALID_VALUE);
  struct end to = either(address);
  struct stream *stream;
  TRY(resolve(&to, count * width));
  TRY(open_capturable(handle, &stream));
  REQUIRE(to.allocation && reaches(stream->context, to.allocation, address, count * width),
          CUDA_ERROR_INVALID_VALUE);
  struct command command = {.kind = FILL,
                            .engine = ON_DEVICE,
                            .target = to.bytes,
                            .bytes = count * width,
                            .pattern = pattern,
                            .needs = {to.allocation->ready}};
  if (stream->capture) return capture_between(stream, command, &to, &(struct end){0});
  enqueue(stream, command);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  ENTER(NEEDS_CONTEXT);
  return copy(either(to), either(from), bytes, NULL, PLAIN);
}

EXPORT CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return copy(either(to), either(from), bytes, stream, ASYNC);
}

static CUresult copy_batch(const CUdeviceptr *targets, const CUdeviceptr *sources,
                           const size_t *sizes, size_t count, const CUmemcpyAttributes *attributes,
                           const size_t *firsts, size_t attribute_count, CUstream stream) {
  REQUIRE(targets && sources && sizes && attributes && firsts && firsts[0] == 0 &&
              attribute_count == 1 && count > 0 && stream && stream != CU_STREAM_LEGACY &&
              attributes->srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
          CUDA_ERROR_INVALID_VALUE);
  /* A batch has no order. */
  while (count-- > 0) {
    TRY(copy(either(targets[count]), either(sources[count]), sizes[count], stream, ASYNC));
  }
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemcpyBatchAsync_v2(CUdeviceptr *targets, CUdeviceptr *sources, size_t *sizes,
                                      size_t count, CUmemcpyAttributes *attributes, size_t *firsts,
                                      size_t attribute_count, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return copy_batch(targets, sources, sizes, count, attributes, firsts, attribute_count, stream);
}

CUresult copy_on_device(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(device(to), device(from), bytes, stream, ASYNC);
}

EXPORT CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
  ENTER(NEEDS_CONTEXT);
  return copy(device(to), host(from), bytes, NULL, PLAIN);
}

EXPORT CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes,
                                     CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return copy(device(to), host(from), bytes, stream, ASYNC);
}

EXPORT CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) {
  ENTER(NEEDS_CONTEXT);
  return copy(host(to), device(from), bytes, NULL, PLAIN);
}

EXPORT CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return copy(host(to), device(from), bytes, stream, ASYNC);
}

EXPORT CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  ENTER(NEEDS_CONTEXT);
  return copy(device(to), device(from), bytes, NULL, PLAIN);
}

EXPORT CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                                     CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return copy_on_device(to, from, bytes, stream);
}

EXPORT CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                             CUcontext from_context, size_t bytes) {
  ENTER(NEEDS_CONTEXT);
  return copy_peer(device(to), to_context, device(from), from_context, bytes, NULL, PLAIN);
}

EXPORT CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                                  CUcontext from_context, size_t bytes, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return copy_peer(device(to), to_context, device(from), from_context, bytes, stream, ASYNC);
}

static CUresult resolve_rows(struct end *end, unsigned type, const void *on_host,
                             CUdeviceptr elsewhere, size_t offset, size_t bytes) {
  REQUIRE(type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE ||
              type == CU_MEMORYTYPE_UNIFIED,
          CUDA_ERROR_INVALID_VALUE);
  *end = type == CU_MEMORYTYPE_HOST     ? host(on_host)
         : type == CU_MEMORYTYPE_DEVICE ? device(elsewhere)
                                        : either(elsewhere);
  end->address += offset;
  return resolve(end, bytes);
}

/* With a pageable source it is complete on return, and that source is read first. */
EXPORT CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *rows, CUstream handle) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(rows, CUDA_ERROR_INVALID_VALUE);
  size_t width = rows->WidthInBytes, to_pitch = rows->dstPitch, from_pitch = rows->srcPitch;
  if (width == 0 || rows->Height == 0) return CUDA_SUCCESS;
  REQUIRE(to_pitch <= MAX_PITCH && from_pitch <= MAX_PITCH && rows->Height <= UINT32_MAX,
          CUDA_ERROR_INVALID_VALUE);
  REQUIRE(width + rows->dstXInBytes <= to_pitch && width + rows->srcXInBytes <= from_pitch,
          CUDA_ERROR_INVALID_VALUE);
  size_t later_rows = rows->Height - 1;
  size_t to_bytes = later_rows * to_pitch + width, from_bytes = later_rows * from_pitch + width;
  struct end to, from;
  TRY(resolve_rows(&to, rows->dstMemoryType, rows->dstHost, rows->dstDevice,
                   rows->dstY * to_pitch + rows->dstXInBytes, to_bytes));
  TRY(resolve_rows(&from, rows->srcMemoryType, rows->srcHost, rows->srcDevice,
                   rows->srcY * from_pitch + rows->srcXInBytes, from_bytes));
  /* Within a device, other pitches "may fail": an answer, not a broken rule. */
  if (on_device(&to) && on_device(&from) && (to_pitch | from_pitch) % PITCH_ALIGNMENT) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  struct stream *stream;
  struct command command;
  TRY(open_capturable(handle, &stream));
  TRY(plan(stream, &to, to_bytes, &from, from_bytes, &command));
  command.target = to.bytes;
  command.source = from.bytes;
  command.bytes = width;
  command.later_rows = later_rows;
  command.target_pitch = to_pitch;
  command.source_pitch = from_pitch;
  if (stream->capture) return capture_between(stream, command, &to, &from);
  if (!from.allocation && on_device(&to)) {
    command.source = command.staging = memcpy(checked(malloc(from_bytes)), from.bytes, from_bytes);
  }
  struct point end = enqueue(stream, command);
  if (!from.allocation || (!on_device(&to) && !on_device(&from))) finish(end);
  return CUDA_SUCCESS;
}

/* The symbol that takes a CUdevice. Nothing migrates, but the call has its place in the stream. */
#undef cuMemPrefetchAsync
EXPORT CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t bytes, CUdevice to,
                                   CUstream handle) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(to == -1 || is_device(to), CUDA_ERROR_INVALID_DEVICE);
  struct end memory = either(address);
  struct stream *stream;
  TRY(resolve(&memory, bytes));
  REQUIRE(bytes > 0 && memory.allocation && memory.allocation->kind == MANAGED,
          CUDA_ERROR_INVALID_VALUE);
  TRY(open_stream(handle, &stream));
  enqueue(stream, (struct command){
                      .kind = NOTHING, .engine = UPLOADS, .target = memory.bytes, .bytes = bytes});
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count) {
  ENTER(NEEDS_CONTEXT);
  return fill(to, value * 0x01010101u, sizeof value, count, NULL);
}

EXPORT CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count,
                                CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return fill(to, value * 0x01010101u, sizeof value, count, stream);
}

EXPORT CUresult cuMemsetD16_v2(CUdeviceptr to, unsigned short value, size_t count) {
  ENTER(NEEDS_CONTEXT);
  return fill(to, value * 0x00010001u, sizeof value, count, NULL);
}

EXPORT CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count,
                                 CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return fill(to, value * 0x00010001u, sizeof value, count, stream);
}

EXPORT CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count) {
  ENTER(NEEDS_CONTEXT);
  return fill(to, value, sizeof value, count, NULL);
}

EXPORT CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return fill(to, value, sizeof value, count, stream);
}
