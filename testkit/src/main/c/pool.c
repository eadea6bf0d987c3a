/*
 * Stream-ordered pools. Each allocation has mappings of its own, so a pool only counts. Its memory
 * may be used once the stream has reached the allocation, and trimmed once it has reached the free.
 */
#include <stdlib.h>

#include "sim.h"

struct pool {
  enum kind kind;
  CUdevice device;
  unsigned devices; /* a bit for each that has access */
  uint64_t threshold, reserved_bytes;
  uint64_t used_bytes; /* allocated and not freed */
  uint64_t held_bytes; /* those, and the bytes of frees that have not run */
  bool destroyed;
};

static struct table pools; /* by handle */

static CUresult find_pool(CUmemoryPool handle, struct pool **pool) {
  *pool = table_get(&pools, (uintptr_t)handle);
  REQUIRE(*pool, CUDA_ERROR_INVALID_VALUE);
  return CUDA_SUCCESS;
}

static void trim(struct pool *pool, uint64_t keep_bytes) {
  if (keep_bytes < pool->held_bytes) keep_bytes = pool->held_bytes;
  if (keep_bytes < pool->reserved_bytes) {
    refund(pool->kind, pool->device, pool->reserved_bytes - keep_bytes);
    pool->reserved_bytes = keep_bytes;
  }
}

static void forget_if_over(struct pool *pool) {
  if (pool->destroyed) {
    trim(pool, 0);
    if (pool->held_bytes == 0) free(pool);
  }
}

bool pool_allows(const struct pool *pool, CUdevice device) { return pool->devices & 1u << device; }

void return_to_pool(struct allocation *unlisted) {
  struct pool *pool = unlisted->pool;
  size_t bytes = unlisted->bytes;
  discard(unlisted);
  pool->held_bytes -= bytes;
  forget_if_over(pool);
}

void trim_pools_to_thresholds(void) {
  for (size_t i = 0; i < pools.size; i++) {
    struct pool *pool = pools.rows[i].value;
    trim(pool, pool->threshold);
  }
}

EXPORT CUresult cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties) {
  ENTER(NEEDS_INIT);
  TRY(permit_unsafe_call());
  REQUIRE(handle && properties && properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED,
          CUDA_ERROR_INVALID_VALUE);
  CUmemLocation place = properties->location;
  bool on_host = place.type == CU_MEM_LOCATION_TYPE_HOST_NUMA && place.id == 0;
  REQUIRE(on_host || (place.type == CU_MEM_LOCATION_TYPE_DEVICE && is_device(place.id)),
          CUDA_ERROR_INVALID_VALUE);
  struct pool *pool = checked(malloc(sizeof *pool));
  *pool = on_host ? (struct pool){.kind = PINNED}
                  : (struct pool){.kind = DEVICE, .device = place.id, .devices = 1u << place.id};
  *handle = (CUmemoryPool)(uintptr_t)new_handle();
  table_put(&pools, (uintptr_t)*handle, pool);
  counts.pools++;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemPoolDestroy(CUmemoryPool handle) {
  ENTER(NEEDS_INIT);
  TRY(permit_wait_for(current_context()));
  struct pool *pool;
  TRY(find_pool(handle, &pool));
  table_remove(&pools, (uintptr_t)handle);
  counts.pools--;
  pool->destroyed = true;
  forget_if_over(pool);
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute,
                                      void *value) {
  ENTER(NEEDS_INIT);
  struct pool *pool;
  TRY(find_pool(handle, &pool));
  REQUIRE(value, CUDA_ERROR_INVALID_VALUE);
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      pool->threshold = *(uint64_t *)value;
      return CUDA_SUCCESS;
    case CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES: /* It never adds any. */
      return CUDA_SUCCESS;
    default:
      return CUDA_ERROR_NOT_SUPPORTED;
  }
}

EXPORT CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute,
                                      void *value) {
  ENTER(NEEDS_INIT);
  struct pool *pool;
  TRY(find_pool(handle, &pool));
  REQUIRE(value, CUDA_ERROR_INVALID_VALUE);
  const uint64_t *answer = attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? &pool->threshold
                           : attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT ? &pool->used_bytes
                           : attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
                               ? &pool->reserved_bytes
                               : NULL;
  if (!answer) return CUDA_ERROR_NOT_SUPPORTED;
  *(uint64_t *)value = *answer;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc *changes,
                                   size_t count) {
  ENTER(NEEDS_INIT);
  TRY(permit_unsafe_call());
  struct pool *pool;
  TRY(find_pool(handle, &pool));
  return change_access(&pool->devices, pool->kind == DEVICE ? pool->device : -1, changes, count);
}

EXPORT CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t keep_bytes) {
  ENTER(NEEDS_INIT);
  TRY(permit_wait_for(current_context()));
  struct pool *pool;
  TRY(find_pool(handle, &pool));
  trim(pool, keep_bytes);
  return CUDA_SUCCESS;
}

static CUresult allocate_from(CUdeviceptr *address, size_t bytes, CUmemoryPool handle,
                              CUstream stream_handle) {
  TRY(permit_unsafe_call());
  struct pool *pool;
  struct stream *stream;
  TRY(find_pool(handle, &pool));
  TRY(open_stream(stream_handle, &stream));
  REQUIRE(address && bytes > 0, CUDA_ERROR_INVALID_VALUE);
  uint64_t idle_bytes = pool->reserved_bytes - pool->used_bytes;
  if (bytes > idle_bytes) {
    if (!charge(pool->kind, pool->device, bytes - idle_bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
    pool->reserved_bytes += bytes - idle_bytes;
  }
  struct allocation *allocation = allocate(pool->kind, bytes);
  if (!allocation) return CUDA_ERROR_OUT_OF_MEMORY;
  allocation->context = NULL;
  allocation->device = pool->device;
  allocation->pool = pool;
  allocation->ready = enqueue(stream, (struct command){.kind = NOTHING});
  pool->used_bytes += bytes;
  pool->held_bytes += bytes;
  *address = allocation->address;
  return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool handle,
                                        CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return allocate_from(address, bytes, handle, stream);
}

EXPORT CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  static struct { struct pool pool; uint64_t handle; } defaults[MAX_DEVICES];
  CUdevice device = current_context()->device;
  if (!defaults[device].handle) {
    defaults[device].pool = (struct pool){.kind = DEVICE, .device = device, .devices = 1u << device};
    table_put(&pools, defaults[device].handle = new_handle(), &defaults[device].pool);
  }
  return allocate_from(address, bytes, (CUmemoryPool)(uintptr_t)defaults[device].handle, stream);
}

EXPORT CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream_handle) {
  ENTER(NEEDS_CONTEXT);
  TRY(permit_wait_for(current_context()));
  struct allocation *allocation = table_get(&allocations, address);
  struct stream *stream;
  REQUIRE(allocation && allocation->pool, CUDA_ERROR_INVALID_VALUE);
  TRY(open_stream(stream_handle, &stream));
  table_remove(&allocations, address);
  allocation->pool->used_bytes -= allocation->bytes;
  enqueue(stream, (struct command){.kind = FREE, .freed = allocation});
  return CUDA_SUCCESS;
}
