/*
 * Registered host memory. A GPU keeps the pages that it has locked, even after the host has given
 * them back. So registering makes every page resident, and a registration with a page that is not
 * is stale: it is counted, and copies through it move nothing. That is looked for at each copy, at
 * the unregistration, and when the count is read; pages touched again before then go unnoticed.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim.h"

enum { POPULATE_WRITE = 23 }; /* MADV_POPULATE_WRITE, from Linux 5.14 on */

static size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static bool make_resident(char *start, size_t bytes) {
  char *first = start - (uintptr_t)start % page_bytes();
  if (!madvise(first, 0, POPULATE_WRITE)) {
    return !madvise(first, (size_t)(start + bytes - first), POPULATE_WRITE);
  }
  for (char *page = first; page < start + bytes; page += page_bytes()) {
    __atomic_fetch_add((volatile char *)page, 0, __ATOMIC_RELAXED);
  }
  return true;
}

static bool is_resident(CUdeviceptr address, size_t bytes) {
  size_t into_page = address % page_bytes();
  size_t pages = (into_page + bytes + page_bytes() - 1) / page_bytes();
  unsigned char *states = checked(malloc(pages));
  bool resident = !mincore((void *)(uintptr_t)(address - into_page), into_page + bytes, states);
  for (size_t page = 0; resident && page < pages; page++) resident = states[page] & 1;
  free(states);
  return resident;
}

bool is_stale(struct allocation *allocation, CUdeviceptr address, size_t bytes) {
  if (allocation->kind == REGISTERED && !allocation->stale && !is_resident(address, bytes)) {
    allocation->stale = true;
    counts.staleRegistrations++;
  }
  return allocation->stale;
}

void find_stale_registrations(void) {
  for (size_t i = 0; i < allocations.size; i++) {
    struct allocation *allocation = allocations.rows[i].value;
    is_stale(allocation, allocation->address, allocation->bytes);
  }
}

EXPORT CUresult cuMemHostRegister_v2(void *pointer, size_t bytes, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(permit_unsafe_call());
  CUdeviceptr address = (uintptr_t)pointer;
  unsigned known = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  REQUIRE(bytes > 0 && !(flags & ~known) && is_mapped(address, bytes), CUDA_ERROR_INVALID_VALUE);
  REQUIRE(!allocation_borders(address, bytes), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  REQUIRE(make_resident(pointer, bytes), CUDA_ERROR_INVALID_VALUE);
  /* The kernel module reports a pin that falls short as an invalid address. */
  if (!charge(REGISTERED, 0, bytes)) return CUDA_ERROR_INVALID_VALUE;
  enlist((struct allocation){.kind = REGISTERED,
                             .context = current_context(),
                             .device = current_context()->device,
                             .address = address,
                             .bytes = bytes,
                             .backing = pointer});
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemHostUnregister(void *pointer) {
  ENTER(NEEDS_CONTEXT);
  TRY(permit_wait_for(NULL));
  struct allocation *allocation = table_get(&allocations, (uintptr_t)pointer);
  REQUIRE(allocation && allocation->kind == REGISTERED, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  is_stale(allocation, allocation->address, allocation->bytes);
  release(allocation);
  return CUDA_SUCCESS;
}
