/*
 * The virtual memory API. A range has backing of its own throughout, and physical memory is only
 * bookkeeping, so it can be mapped once and a range can hold the memory of only one device.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "sim.h"

struct physical {
  CUdevice device;
  size_t bytes;
  int holders; /* the handle, and the mapping */
  bool was_mapped, allows_rdma;
};

struct granule {
  struct physical *memory; /* NULL where nothing is mapped */
  unsigned devices;        /* a bit for each that has access */
};

static struct table physicals; /* by handle */
static int64_t max_resident_bytes; /* 0 for no limit */

/*
 * As on WSL2, where a full card still creates and maps memory: cuMemSetAccess answers
 * CUDA_ERROR_NOT_READY while deviceBytes is above so many MiB. 0 withdraws that.
 */
EXPORT void sluiceSimLimitResidency(int mebibytes) {
  lock();
  max_resident_bytes = (int64_t)mebibytes << 20;
  unlock();
}

static void let_go(struct physical *memory) {
  if (--memory->holders == 0) {
    refund(DEVICE, memory->device, memory->bytes);
    counts.rdmaBytes -= memory->allows_rdma ? (int64_t)memory->bytes : 0;
    free(memory);
  }
}

static struct granule *granule_at(const struct allocation *range, CUdeviceptr address) {
  return &range->granules[(address - range->address) / GRANULE];
}

bool range_allows(const struct allocation *range, CUdevice device, CUdeviceptr address,
                  size_t bytes) {
  const struct granule *last = granule_at(range, address + bytes - 1);
  for (const struct granule *each = granule_at(range, address); each <= last; each++) {
    if (!(each->devices & 1u << device)) return false;
  }
  return true;
}

CUresult change_access(unsigned *devices, CUdevice owner, const CUmemAccessDesc *changes,
                       size_t count) {
  REQUIRE(changes && count > 0, CUDA_ERROR_INVALID_VALUE);
  unsigned changed = *devices;
  for (const CUmemAccessDesc *change = changes; change < changes + count; change++) {
    CUdevice device = change->location.id;
    bool grants = change->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    REQUIRE(change->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                (grants || change->flags == CU_MEM_ACCESS_FLAGS_PROT_NONE),
            CUDA_ERROR_INVALID_VALUE);
    REQUIRE(is_device(device) && (owner < 0 || device == owner || peers_connected),
            CUDA_ERROR_INVALID_DEVICE);
    changed = grants ? changed | 1u << device : changed & ~(1u << device);
  }
  *devices = changed;
  return CUDA_SUCCESS;
}

static CUresult check_properties(const CUmemAllocationProp *properties) {
  REQUIRE(properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
              properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
          CUDA_ERROR_INVALID_VALUE);
  REQUIRE(is_device(properties->location.id), CUDA_ERROR_INVALID_DEVICE);
  return CUDA_SUCCESS;
}

static CUresult find_granules(CUdeviceptr address, size_t bytes, struct allocation **range) {
  *range = allocation_at(address);
  REQUIRE(*range && (*range)->kind == RANGE && bytes > 0 && (address | bytes) % GRANULE == 0 &&
              bytes <= (*range)->address + (*range)->bytes - address,
          CUDA_ERROR_INVALID_VALUE);
  return CUDA_SUCCESS;
}

/* Demands one or more whole mappings, with no gap. */
static CUresult find_mappings(CUdeviceptr address, size_t bytes, struct allocation **range) {
  TRY(find_granules(address, bytes, range));
  const struct granule *first = granule_at(*range, address);
  REQUIRE(first == (*range)->granules || first[-1].memory != first->memory,
          CUDA_ERROR_INVALID_VALUE);
  for (size_t at = 0; at < bytes; at += first[at / GRANULE].memory->bytes) {
    const struct physical *memory = first[at / GRANULE].memory;
    REQUIRE(memory && memory->bytes <= bytes - at, CUDA_ERROR_INVALID_VALUE);
  }
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *properties,
                                              CUmemAllocationGranularity_flags option) {
  ENTER(NEEDS_INIT);
  REQUIRE(bytes && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, CUDA_ERROR_INVALID_VALUE);
  TRY(check_properties(properties));
  *bytes = GRANULE;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment,
                                    CUdeviceptr hint, unsigned long long flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(permit_unsafe_call());
  REQUIRE(address && bytes > 0 && (bytes | hint) % GRANULE == 0 && flags == 0 &&
              !(alignment & (alignment - 1)),
          CUDA_ERROR_INVALID_VALUE);
  REQUIRE(alignment <= GRANULE, CUDA_ERROR_NOT_SUPPORTED);
  struct allocation *range = allocate(RANGE, bytes);
  if (!range) return CUDA_ERROR_OUT_OF_MEMORY;
  range->context = NULL;
  range->granules = checked(calloc(bytes / GRANULE, sizeof(struct granule)));
  counts.ranges++;
  *address = range->address;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  ENTER(NEEDS_INIT);
  TRY(permit_wait_for(current_context()));
  struct allocation *range;
  TRY(find_granules(address, bytes, &range));
  REQUIRE(bytes == range->bytes, CUDA_ERROR_INVALID_VALUE);
  for (size_t i = 0; i < bytes / GRANULE; i++) {
    REQUIRE(!range->granules[i].memory, CUDA_ERROR_INVALID_VALUE);
  }
  counts.ranges--;
  release(range);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                            const CUmemAllocationProp *properties, unsigned long long flags) {
  ENTER(NEEDS_INIT);
  TRY(permit_unsafe_call());
  REQUIRE(handle && bytes > 0 && bytes % GRANULE == 0 && flags == 0, CUDA_ERROR_INVALID_VALUE);
  TRY(check_properties(properties));
  bool rdma = properties->allocFlags.gpuDirectRDMACapable;
  REQUIRE(!rdma || has_capability(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED),
          CUDA_ERROR_INVALID_DEVICE);
  if (!charge(DEVICE, properties->location.id, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  struct physical *memory = checked(malloc(sizeof *memory));
  *memory = (struct physical){
      .device = properties->location.id, .bytes = bytes, .holders = 1, .allows_rdma = rdma};
  counts.rdmaBytes += rdma ? (int64_t)bytes : 0;
  table_put(&physicals, *handle = new_handle(), memory);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  ENTER(NEEDS_INIT);
  struct physical *memory = table_get(&physicals, handle);
  REQUIRE(memory, CUDA_ERROR_INVALID_VALUE);
  /* This frees nothing while the memory is mapped, and no work can use what never was. */
  bool frees = memory->was_mapped && memory->holders == 1;
  TRY(frees ? permit_wait_for(current_context()) : permit_unsafe_call());
  table_remove(&physicals, handle);
  let_go(memory);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                         CUmemGenericAllocationHandle handle, unsigned long long flags) {
  ENTER(NEEDS_INIT);
  TRY(permit_unsafe_call());
  struct physical *memory = table_get(&physicals, handle);
  struct allocation *range;
  TRY(find_granules(address, bytes, &range));
  REQUIRE(memory && offset == 0 && flags == 0, CUDA_ERROR_INVALID_VALUE);
  REQUIRE(bytes == memory->bytes && !memory->was_mapped, CUDA_ERROR_NOT_SUPPORTED);
  struct granule *first = granule_at(range, address);
  for (size_t i = 0; i < bytes / GRANULE; i++) REQUIRE(!first[i].memory, CUDA_ERROR_INVALID_VALUE);
  for (size_t i = 0; i < bytes / GRANULE; i++) first[i].memory = memory;
  memory->holders++;
  memory->was_mapped = true;
  range->device = memory->device;
  soil(range->backing + (address - range->address), 4096); /* More would cost a large pool dear. */
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *changes,
                               size_t count) {
  ENTER(NEEDS_INIT);
  TRY(permit_unsafe_call());
  struct allocation *range;
  TRY(find_mappings(address, bytes, &range));
  if (max_resident_bytes && counts.deviceBytes > max_resident_bytes) return CUDA_ERROR_NOT_READY;
  for (size_t at = 0; at < bytes; at += GRANULE) {
    TRY(change_access(&granule_at(range, address + at)->devices, range->device, changes, count));
  }
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  ENTER(NEEDS_INIT);
  TRY(permit_wait_for(current_context()));
  struct allocation *range;
  TRY(find_mappings(address, bytes, &range));
  char *backing = range->backing + (address - range->address);
  struct granule *first = granule_at(range, address), *end = first + bytes / GRANULE;
  for (struct granule *each = first; each < end; each++) {
    if (each + 1 == end || each[1].memory != each->memory) let_go(each->memory);
    *each = (struct granule){0};
  }
  fault_uses_of(backing, bytes);
  madvise(backing, bytes, MADV_DONTNEED);
  return CUDA_SUCCESS;
}
