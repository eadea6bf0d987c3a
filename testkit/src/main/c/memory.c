/*
 * Allocations of every kind. Device memory is two mappings: one that nobody may touch, which
 * supplies the addresses, and one that holds the bytes and takes RAM only as they are written.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim.h"

enum {
  ALIGNMENT = 256,          /* all that the driver promises, so addresses start this far in */
  DIRTY_BYTES = 256 << 10,  /* how much of a new allocation is not zero */
  DIRT = 0xCD,
};

struct table allocations;
static size_t used_bytes[MAX_DEVICES];

struct allocation *allocation_at(CUdeviceptr address) {
  struct allocation *below = table_floor(&allocations, address);
  return below && address - below->address < below->bytes ? below : NULL;
}

/*
 * Returns whether a range meets an allocation or the forbidden slack round it, so that an address
 * just outside device memory is not taken for pageable memory.
 */
bool allocation_borders(CUdeviceptr address, size_t bytes) {
  CUdeviceptr page = (CUdeviceptr)sysconf(_SC_PAGESIZE);
  const struct allocation *other = table_floor(&allocations, address + bytes - 1 + ALIGNMENT);
  for (; other; other = table_floor(&allocations, other->address - 1)) {
    CUdeviceptr unit = other->kind == REGISTERED ? 1 : page;
    CUdeviceptr start = other->address / unit * unit;
    CUdeviceptr end = (other->address + other->bytes + unit - 1) / unit * unit;
    if (start < address + bytes) return address < end;
  }
  return false;
}

bool reaches(const struct context *from, const struct allocation *to, CUdeviceptr address,
             size_t bytes) {
  if (to->pool) return pool_allows(to->pool, from->device);
  if (to->kind == RANGE) return range_allows(to, from->device, address, bytes);
  return to->kind >= MANAGED || can_access(from, to->context);
}

char *map_anonymous(size_t bytes, int protection) {
  void *at = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return at == MAP_FAILED ? NULL : at;
}

void soil(char *fresh, size_t bytes) {
  memset(fresh, DIRT, bytes < DIRTY_BYTES ? bytes : DIRTY_BYTES);
}

bool is_mapped(CUdeviceptr address, size_t bytes) {
  uintptr_t into_page = address % (uintptr_t)sysconf(_SC_PAGESIZE);
  return bytes <= SIZE_MAX - address &&
         !msync((void *)(uintptr_t)(address - into_page), into_page + bytes, MS_ASYNC);
}

static void account(enum kind kind, CUdevice device, int64_t change) {
  if (kind == MANAGED) counts.managedBytes += change;
  if (kind == PINNED) counts.pinnedBytes += change;
  if (kind == REGISTERED) counts.registeredBytes += change;
  if (kind == DEVICE) {
    counts.deviceBytes += change;
    used_bytes[device] += (size_t)change;
  }
}

bool charge(enum kind kind, CUdevice device, size_t bytes) {
  int64_t pinnable = max_pinned_bytes - counts.pinnedBytes - counts.registeredBytes;
  if (kind >= PINNED && (pinnable < 0 || bytes > (size_t)pinnable)) return false;
  if (bytes > (kind == DEVICE ? device_bytes - used_bytes[device] : 1ull << 46)) return false;
  account(kind, device, (int64_t)bytes);
  return true;
}

void refund(enum kind kind, CUdevice device, size_t bytes) {
  account(kind, device, -(int64_t)bytes);
}

bool charge_overhead(CUdevice device, size_t bytes) {
  if (bytes > device_bytes - used_bytes[device]) return false;
  used_bytes[device] += bytes;
  return true;
}

void refund_overhead(CUdevice device, size_t bytes) { used_bytes[device] -= bytes; }

struct allocation *enlist(struct allocation allocation) {
  struct allocation *listed = checked(malloc(sizeof *listed));
  *listed = allocation;
  table_put(&allocations, listed->address, listed);
  return listed;
}

struct allocation *allocate(enum kind kind, size_t bytes) {
  struct allocation made = {.kind = kind,
                            .context = current_context(),
                            .device = current_context()->device,
                            .bytes = bytes,
                            .backing = map_anonymous(bytes, PROT_READ | PROT_WRITE)};
  if (!made.backing) return NULL;
  made.address = (uintptr_t)made.backing;
  made.mappings[0] = (struct mapping){made.backing, bytes};
  if (kind < MANAGED) {
    size_t slack = kind == RANGE ? GRANULE : ALIGNMENT;
    char *forbidden = map_anonymous(slack + bytes, PROT_NONE);
    if (!forbidden) {
      munmap(made.backing, bytes);
      return NULL;
    }
    made.address = ((uintptr_t)forbidden + slack) / slack * slack;
    made.mappings[1] = (struct mapping){forbidden, slack + bytes};
  }
  soil(made.backing, bytes);
  return enlist(made);
}

/*
 * A free "may perform implicit synchronization", so the work that uses this memory ends first; but
 * no other work does, and a caller who relies on even that shows in busyFrees.
 */
void discard(struct allocation *unlisted) {
  finish_uses_of(unlisted->backing, unlisted->bytes);
  unlock();
  for (int i = 0; i < 2; i++) {
    struct mapping mapping = unlisted->mappings[i];
    if (mapping.start) munmap(mapping.start, mapping.bytes);
  }
  free(unlisted->granules);
  free(unlisted);
  lock();
}

void release(struct allocation *allocation) {
  table_remove(&allocations, allocation->address);
  refund(allocation->kind, allocation->device, allocation->bytes);
  discard(allocation);
}

void free_allocations_of(struct context *context) {
  for (size_t i = 0; i < allocations.size;) {
    struct allocation *allocation = allocations.rows[i++].value;
    if (allocation->context == context) {
      release(allocation);
      i = 0;
    }
  }
}

static CUresult allocate_charged(CUdeviceptr *address, enum kind kind, size_t bytes) {
  REQUIRE(address && bytes > 0, CUDA_ERROR_INVALID_VALUE);
  TRY(permit_unsafe_call());
  if (!charge(kind, current_context()->device, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  const struct allocation *allocation = allocate(kind, bytes);
  if (!allocation) {
    refund(kind, current_context()->device, bytes);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  *address = allocation->address;
  return CUDA_SUCCESS;
}

static CUresult allocate_pinned(void **pointer, size_t bytes) {
  REQUIRE(pointer, CUDA_ERROR_INVALID_VALUE);
  CUdeviceptr address;
  TRY(allocate_charged(&address, PINNED, bytes));
  *pointer = (void *)(uintptr_t)address;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  ENTER(NEEDS_CONTEXT);
  return allocate_charged(address, DEVICE, bytes);
}

EXPORT CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(flags == CU_MEM_ATTACH_GLOBAL, CUDA_ERROR_NOT_SUPPORTED);
  return allocate_charged(address, MANAGED, bytes);
}

EXPORT CUresult cuMemFree_v2(CUdeviceptr address) {
  ENTER(NEEDS_CONTEXT);
  struct allocation *allocation = table_get(&allocations, address);
  REQUIRE(allocation && allocation->context && !is_host(allocation), CUDA_ERROR_INVALID_VALUE);
  TRY(permit_wait_for(allocation->context));
  release(allocation);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAllocHost_v2(void **pointer, size_t bytes) {
  ENTER(NEEDS_CONTEXT);
  return allocate_pinned(pointer, bytes);
}

/* With unified addressing all pinned memory is portable and mapped, whatever the flags. */
EXPORT CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  unsigned known =
      CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
  REQUIRE(!(flags & ~known), CUDA_ERROR_INVALID_VALUE);
  return allocate_pinned(pointer, bytes);
}

EXPORT CUresult cuMemFreeHost(void *pointer) {
  ENTER(NEEDS_CONTEXT);
  struct allocation *allocation = table_get(&allocations, (uintptr_t)pointer);
  REQUIRE(allocation && allocation->context && allocation->kind == PINNED,
          CUDA_ERROR_INVALID_VALUE);
  TRY(permit_wait_for(allocation->context));
  release(allocation);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
  ENTER(NEEDS_CONTEXT);
  if (free_bytes) *free_bytes = device_bytes - used_bytes[current_context()->device];
  if (total_bytes) *total_bytes = device_bytes;
  return CUDA_SUCCESS;
}

#define ANSWER(type, value) (memcpy(data, &(type){value}, sizeof(type)), CUDA_SUCCESS)

EXPORT CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute,
                                      CUdeviceptr address) {
  ENTER(NEEDS_INIT);
  REQUIRE(data, CUDA_ERROR_INVALID_VALUE);
  const struct allocation *allocation = allocation_at(address);
  if (!allocation ||
      (allocation->kind == RANGE && !range_allows(allocation, allocation->device, address, 1))) {
    return CUDA_ERROR_INVALID_VALUE; /* an answer, not a broken rule */
  }
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return ANSWER(CUcontext, (CUcontext)allocation->context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return ANSWER(unsigned, is_host(allocation) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return ANSWER(CUdeviceptr, address);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return ANSWER(unsigned, allocation->kind == MANAGED);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return ANSWER(int, allocation->device);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return ANSWER(CUdeviceptr, allocation->address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return ANSWER(size_t, allocation->bytes);
    default:
      return CUDA_ERROR_NOT_SUPPORTED;
  }
}
