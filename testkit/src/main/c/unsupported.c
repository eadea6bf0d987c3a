/*
 * Calls that a CUDA program is likely to make and that are not simulated. JCuda binds lazily, so a
 * symbol that is absent ends the process, where these return an error. They read no argument.
 */
#include "sim.h"

/* The assembler name keeps the C name clear of the real prototype. */
#define UNSUPPORTED(symbol)                                   \
  EXPORT CUresult unsupported_##symbol(void) __asm__(#symbol); \
  CUresult unsupported_##symbol(void) { return CUDA_ERROR_NOT_SUPPORTED; }

UNSUPPORTED(cuEventElapsedTime)
UNSUPPORTED(cuModuleLoad)
UNSUPPORTED(cuModuleLoadDataEx)
