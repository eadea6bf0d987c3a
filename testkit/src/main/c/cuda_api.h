/*
 * The part of the CUDA driver's ABI that the simulator speaks, so that it builds with no toolkit.
 * With -DCHECK_AGAINST_CUDA_H the real header takes this one's place, and the compiler then checks
 * every constant below and every function's signature against it.
 */
#pragma once

#include <stddef.h>

#ifdef CHECK_AGAINST_CUDA_H
#include <cuda.h>
#define CONSTANT(name, value) _Static_assert(name == value, #name);
#else
#define CONSTANT(name, value) enum { name = value };
typedef unsigned CUresult, CUdevice_attribute, CUpointer_attribute, CUmemPool_attribute,
    CUmemAllocationGranularity_flags, CUstreamCaptureMode, CUstreamCaptureStatus;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmemPoolHandle_st *CUmemoryPool;
typedef struct CUextMemory_st *CUexternalMemory;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
#define CU_STREAM_LEGACY ((CUstream)1)

typedef struct { char bytes[16]; } CUuuid;
typedef struct { unsigned type; int id; } CUmemLocation;
typedef struct { CUmemLocation location; unsigned flags; } CUmemAccessDesc;

typedef struct {
  unsigned type, requestedHandleTypes;
  CUmemLocation location;
  void *unread;
  struct { unsigned char compressionType, gpuDirectRDMACapable, unread[6]; } allocFlags;
} CUmemAllocationProp;

typedef struct {
  unsigned allocType, handleTypes;
  CUmemLocation location;
  char unread[72];
} CUmemPoolProps;

typedef struct {
  size_t srcXInBytes, srcY;
  unsigned srcMemoryType;
  const void *srcHost;
  CUdeviceptr srcDevice;
  void *srcArray;
  size_t srcPitch, dstXInBytes, dstY;
  unsigned dstMemoryType;
  void *dstHost;
  CUdeviceptr dstDevice;
  void *dstArray;
  size_t dstPitch, WidthInBytes, Height;
} CUDA_MEMCPY2D;

typedef struct {
  unsigned type;
  union { int fd; void *unread[2]; } handle;
  unsigned long long size;
  unsigned flags, reserved[16];
} CUDA_EXTERNAL_MEMORY_HANDLE_DESC;

typedef struct {
  unsigned long long offset, size;
  unsigned flags, reserved[16];
} CUDA_EXTERNAL_MEMORY_BUFFER_DESC;
#endif

#if !defined(CUDA_VERSION) || CUDA_VERSION < 12080
typedef struct { unsigned srcAccessOrder, unread[5]; } CUmemcpyAttributes;
enum { CU_MEMCPY_SRC_ACCESS_ORDER_STREAM = 1 };
#else
CONSTANT(CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, 1)
#endif

/* A structure's size, and where the last field that the simulator reads lies. */
#define LAYOUT(type, bytes, field, offset) \
  _Static_assert(sizeof(type) == bytes && offsetof(type, field) == offset, #type);
LAYOUT(CUmemAccessDesc, 12, flags, 8)
LAYOUT(CUmemAllocationProp, 32, allocFlags.gpuDirectRDMACapable, 25)
LAYOUT(CUmemcpyAttributes, 24, srcAccessOrder, 0)
LAYOUT(CUmemPoolProps, 88, location, 8)
LAYOUT(CUDA_MEMCPY2D, 128, Height, 120)
LAYOUT(CUDA_EXTERNAL_MEMORY_HANDLE_DESC, 104, flags, 32)
LAYOUT(CUDA_EXTERNAL_MEMORY_BUFFER_DESC, 88, flags, 16)

#define RESULTS(X)                                  \
  X(CUDA_SUCCESS, 0)                                \
  X(CUDA_ERROR_INVALID_VALUE, 1)                    \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                    \
  X(CUDA_ERROR_NOT_INITIALIZED, 3)                  \
  X(CUDA_ERROR_DEINITIALIZED, 4)                    \
  X(CUDA_ERROR_NO_DEVICE, 100)                      \
  X(CUDA_ERROR_INVALID_DEVICE, 101)                 \
  X(CUDA_ERROR_INVALID_CONTEXT, 201)                \
  X(CUDA_ERROR_ECC_UNCORRECTABLE, 214)              \
  X(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, 217)        \
  X(CUDA_ERROR_INVALID_HANDLE, 400)                 \
  X(CUDA_ERROR_ILLEGAL_STATE, 401)                  \
  X(CUDA_ERROR_NOT_FOUND, 500)                      \
  X(CUDA_ERROR_NOT_READY, 600)                      \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                \
  X(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704)    \
  X(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, 705)        \
  X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)           \
  X(CUDA_ERROR_TOO_MANY_PEERS, 711)                 \
  X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712) \
  X(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713)     \
  X(CUDA_ERROR_LAUNCH_FAILED, 719)                  \
  X(CUDA_ERROR_NOT_SUPPORTED, 801)                  \
  X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)     \
  X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901)     \
  X(CUDA_ERROR_STREAM_CAPTURE_MERGE, 902)           \
  X(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, 903)       \
  X(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, 904)        \
  X(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, 905)       \
  X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)        \
  X(CUDA_ERROR_CAPTURED_EVENT, 907)                 \
  X(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, 908)    \
  X(CUDA_ERROR_UNKNOWN, 999)
RESULTS(CONSTANT)

CONSTANT(CU_DEVICE_ATTRIBUTE_MAX_PITCH, 11)
CONSTANT(CU_DEVICE_ATTRIBUTE_INTEGRATED, 18)
CONSTANT(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 20)
CONSTANT(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41)
CONSTANT(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 83)
CONSTANT(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 89)
CONSTANT(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 99)
CONSTANT(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102)
CONSTANT(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 110)
CONSTANT(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115)
CONSTANT(CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, 134)
#if defined(CUDA_VERSION) && CUDA_VERSION < 13000
#define CU_DEVICE_ATTRIBUTE_HOST_NUMA_MEMORY_POOLS_SUPPORTED 142
#else
CONSTANT(CU_DEVICE_ATTRIBUTE_HOST_NUMA_MEMORY_POOLS_SUPPORTED, 142)
#endif

CONSTANT(CU_POINTER_ATTRIBUTE_CONTEXT, 1)
CONSTANT(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)
CONSTANT(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)
CONSTANT(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)
CONSTANT(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)
CONSTANT(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)
CONSTANT(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)

CONSTANT(CU_MEMORYTYPE_HOST, 1)
CONSTANT(CU_MEMORYTYPE_DEVICE, 2)
CONSTANT(CU_MEMORYTYPE_UNIFIED, 4)

CONSTANT(CU_MEM_ATTACH_GLOBAL, 1)
CONSTANT(CU_MEM_ALLOCATION_TYPE_PINNED, 1)
CONSTANT(CU_MEM_LOCATION_TYPE_DEVICE, 1)
CONSTANT(CU_MEM_LOCATION_TYPE_HOST_NUMA, 3)
CONSTANT(CU_MEM_ACCESS_FLAGS_PROT_NONE, 0)
CONSTANT(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)
CONSTANT(CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, 1)

CONSTANT(CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 3)
CONSTANT(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)
CONSTANT(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 5)
CONSTANT(CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 7)

CONSTANT(CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD, 1)
CONSTANT(CUDA_EXTERNAL_MEMORY_DEDICATED, 1)

CONSTANT(CU_MEMHOSTREGISTER_PORTABLE, 1)
CONSTANT(CU_MEMHOSTREGISTER_DEVICEMAP, 2)

CONSTANT(CU_MEMHOSTALLOC_PORTABLE, 1)
CONSTANT(CU_MEMHOSTALLOC_DEVICEMAP, 2)
CONSTANT(CU_MEMHOSTALLOC_WRITECOMBINED, 4)

CONSTANT(CU_STREAM_NON_BLOCKING, 1)

CONSTANT(CU_STREAM_CAPTURE_MODE_GLOBAL, 0)
CONSTANT(CU_STREAM_CAPTURE_MODE_RELAXED, 2)
CONSTANT(CU_STREAM_CAPTURE_STATUS_NONE, 0)
CONSTANT(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)
CONSTANT(CU_STREAM_CAPTURE_STATUS_INVALIDATED, 2)

CONSTANT(CU_EVENT_BLOCKING_SYNC, 1)
CONSTANT(CU_EVENT_DISABLE_TIMING, 2)
