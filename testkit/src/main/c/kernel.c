/*
 * Modules and launches. No PTX is read or run. Two names stand for the kernels of the check bundle,
 * so that the code round them runs here too:
 *
 *   sluice_copy(target, source, bytes)   copies
 *   sluice_spin(nanoseconds)             keeps its stream busy
 */
#include <string.h>

#include "sim.h"

enum { COPY_KERNEL = 1, SPIN_KERNEL };

EXPORT CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  ENTER(NEEDS_CONTEXT);
  TRY(permit_unsafe_call());
  REQUIRE(module && image, CUDA_ERROR_INVALID_VALUE);
  if (!strstr(image, ".entry sluice_")) return CUDA_ERROR_NOT_SUPPORTED;
  *module = (CUmodule)current_context();
  return CUDA_SUCCESS;
}

EXPORT CUresult cuModuleUnload(CUmodule module) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(module == (CUmodule)current_context(), CUDA_ERROR_INVALID_HANDLE);
  return permit_wait_for(current_context());
}

/* A function is its context's address and its number, so that another context refuses it. */
EXPORT CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(function && name && module == (CUmodule)current_context(), CUDA_ERROR_INVALID_HANDLE);
  int kernel = !strcmp(name, "sluice_copy")   ? COPY_KERNEL
               : !strcmp(name, "sluice_spin") ? SPIN_KERNEL
                                              : 0;
  *function = (CUfunction)((char *)module + kernel);
  return kernel ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

static uint64_t argument(void **arguments, int index) {
  uint64_t value;
  memcpy(&value, arguments[index], sizeof value);
  return value;
}

EXPORT CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                               unsigned grid_z, unsigned block_x, unsigned block_y,
                               unsigned block_z, unsigned shared_bytes, CUstream handle,
                               void **arguments, void **extra) {
  ENTER(NEEDS_CONTEXT);
  uintptr_t kernel = (uintptr_t)function - (uintptr_t)current_context();
  REQUIRE(kernel == COPY_KERNEL || kernel == SPIN_KERNEL, CUDA_ERROR_INVALID_HANDLE);
  uint64_t threads = (uint64_t)block_x * block_y * block_z;
  REQUIRE(grid_x && grid_y && grid_z && threads > 0 && threads <= 1024 && shared_bytes == 0 &&
              arguments && !extra,
          CUDA_ERROR_INVALID_VALUE);
  if (kernel == COPY_KERNEL) {
    return copy_on_device(argument(arguments, 0), argument(arguments, 1), argument(arguments, 2),
                          handle);
  }
  struct stream *stream;
  TRY(open_stream(handle, &stream));
  enqueue(stream,
          (struct command){.kind = DELAY, .engine = ON_DEVICE, .nanos = argument(arguments, 0)});
  return CUDA_SUCCESS;
}
