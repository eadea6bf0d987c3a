// Hooks ONNX Runtime, through its C interface.

#include "shim.h"

#include <sched.h>
#include <unwind.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace {

// ---- The interface: a table of functions, to which later versions only append

constexpr uint32_t API_VERSION = 17;

enum Slot {
  GET_ERROR_MESSAGE = 2,
  CREATE_ENV = 3,
  CREATE_SESSION_FROM_ARRAY = 8,
  RUN = 9,
  CREATE_SESSION_OPTIONS = 10,
  SET_INTRA_OP_NUM_THREADS = 24,
  CREATE_CUSTOM_OP_DOMAIN = 26,
  CUSTOM_OP_DOMAIN_ADD = 27,
  ADD_CUSTOM_OP_DOMAIN = 28,
  CREATE_CPU_MEMORY_INFO = 69,
  KERNEL_CONTEXT_GET_OUTPUT = 91,
  RELEASE_STATUS = 93,
  RELEASE_SESSION = 95,
  RELEASE_VALUE = 96,
  RELEASE_SESSION_OPTIONS = 100,
  RELEASE_CUSTOM_OP_DOMAIN = 101,
  ADD_SESSION_CONFIG_ENTRY = 130,
  REGISTER_ALLOCATOR = 176,
  KERNEL_CONTEXT_PARALLEL_FOR = 274,
};

constexpr int LOG_WARNINGS = 2, DEVICE_ALLOCATOR = 0, DEFAULT_MEMORY = 0, FLOAT_ELEMENTS = 1, REQUIRED = 0;

struct ApiBase {
  void* const* (*getApi)(uint32_t version);
  const char* (*getVersionString)();
};

const ApiBase* apiBase() {
  auto* get = symbol<const ApiBase*()>(loadedLibrary("libonnxruntime.so"), "OrtGetApiBase");
  return get == nullptr ? nullptr : get();
}

void* const* api;

template <typename Result, typename... Arguments>
Result call(Slot slot, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(api[slot])(arguments...);
}

// Calls a function that returns a status, and throws its message.
template <typename... Arguments>
void check(Slot slot, Arguments... arguments) {
  if (void* status = call<void*>(slot, arguments...)) {
    Refusal failure(call<const char*>(GET_ERROR_MESSAGE, status));
    call<void>(RELEASE_STATUS, status);
    throw failure;
  }
}

template <Slot RELEASE>
struct Owned {
  void* object = nullptr;
  ~Owned() { call<void>(RELEASE, object); }
};

// ---- Parallel loops
//
// A few kernels allocate scratch memory inside a parallel loop, and the thread pool does not survive
// an exception there: a worker dies and the run hangs, or the caller unwinds the frame that the
// workers are using. Nothing tells an allocator that it is in such a loop, and the library has no
// symbols. So a probe runs one loop at the start, and notes the functions on the stack that run it.

constexpr size_t MAX_FUNCTIONS = 64;
uintptr_t loopFunctions[MAX_FUNCTIONS];
size_t loopFunctionCount;

// Shows the start of each function on the stack, from the innermost, until a visit returns true.
template <typename Visit>
bool findOnStack(Visit visit) {
  struct Walk {
    Visit& visit;
    bool isFound;
  } walk{visit, false};
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* data) {
        auto* own = static_cast<Walk*>(data);
        own->isFound = own->visit(_Unwind_GetRegionStart(frame));
        return own->isFound ? _URC_END_OF_STACK : _URC_NO_REASON;
      },
      &walk);
  return walk.isFound;
}

bool isInParallelLoop() {
  return findOnStack([](uintptr_t function) {
    return std::count(loopFunctions, loopFunctions + loopFunctionCount, function) > 0;
  });
}

thread_local bool isProbing;
std::atomic<bool> hasProbed;
bool isStackReadable;

void computeProbe(void*, void* context);

// Only the caller's stack will do. A worker's has functions that inter-op workers share.
void probeIteration(void*, size_t) {
  if (isProbing && !hasProbed) {
    bool isAboveIteration = false;
    isStackReadable = findOnStack([&](uintptr_t function) {
      if (function == reinterpret_cast<uintptr_t>(computeProbe)) {
        return true;
      }
      if (isAboveIteration && loopFunctionCount < MAX_FUNCTIONS) {
        loopFunctions[loopFunctionCount++] = function;
      }
      isAboveIteration |= function == reinterpret_cast<uintptr_t>(probeIteration);
      return false;
    });
    hasProbed = true;
  }
  while (!hasProbed) {
    sched_yield();  // Leaves the other iteration to the caller.
  }
}

void computeProbe(void*, void* context) {
  isProbing = true;
  hasProbed = false;
  check(KERNEL_CONTEXT_PARALLEL_FOR, context, probeIteration, size_t{2}, size_t{0}, nullptr);
  isProbing = false;
  void* output;
  check(KERNEL_CONTEXT_GET_OUTPUT, context, size_t{0}, nullptr, size_t{0}, &output);
}

// An OrtCustomOp with no input and one output.
const struct {
  uint32_t version = 8;
  void* (*createKernel)(const void*, const void*, const void*) = [](auto, auto, auto) -> void* { return &hasProbed; };
  const char* (*name)(const void*) = [](auto) { return "Probe"; };
  const char* (*provider)(const void*) = [](auto) { return "CPUExecutionProvider"; };
  int (*inputType)(const void*, size_t) = [](auto, auto) { return FLOAT_ELEMENTS; };
  size_t (*inputCount)(const void*) = [](auto) { return size_t{0}; };
  int (*outputType)(const void*, size_t) = [](auto, auto) { return FLOAT_ELEMENTS; };
  size_t (*outputCount)(const void*) = [](auto) { return size_t{1}; };
  void (*compute)(void*, void*) = computeProbe;
  void (*destroyKernel)(void*) = [](auto) {};
  int (*inputKind)(const void*, size_t) = [](auto, auto) { return REQUIRED; };
  int (*outputKind)(const void*, size_t) = [](auto, auto) { return REQUIRED; };
  void* laterFunctions[24] = {};
} probeOperator;

// The protocol buffer of the model y = sluice.Probe(), with lengths in octal.
constexpr char PROBE_MODEL[] =
    "\x08\010"                                      // IR version 8
    "\x42\012\x0a\006sluice\x10\001"                // operator set
    "\x3a\042\x12\001g"                             // graph, and its name
    "\x0a\022\x12\001y\x22\005Probe\x3a\006sluice"  // its node
    "\x62\011\x0a\001y\x12\004\x0a\002\x08\001";    // its output, of floats

void probe(void* environment, const char* dynamicBlockBase) {
  Owned<RELEASE_CUSTOM_OP_DOMAIN> domain;
  check(CREATE_CUSTOM_OP_DOMAIN, "sluice", &domain.object);
  check(CUSTOM_OP_DOMAIN_ADD, domain.object, &probeOperator);
  Owned<RELEASE_SESSION_OPTIONS> options;
  check(CREATE_SESSION_OPTIONS, &options.object);
  check(ADD_CUSTOM_OP_DOMAIN, options.object, domain.object);
  check(SET_INTRA_OP_NUM_THREADS, options.object, 2);
  check(ADD_SESSION_CONFIG_ENTRY, options.object, "session.dynamic_block_base", dynamicBlockBase);
  Owned<RELEASE_SESSION> session;
  check(CREATE_SESSION_FROM_ARRAY, environment, PROBE_MODEL, sizeof PROBE_MODEL - 1, options.object, &session.object);
  Owned<RELEASE_VALUE> output;
  const char* name = "y";
  check(RUN, session.object, nullptr, nullptr, nullptr, size_t{0}, &name, size_t{1}, &output.object);
  if (!isStackReadable) {
    throw Refusal("its stack frames cannot be unwound");
  }
}

// ---- The allocator

// Its kernels for quantized matrices read a little past a tensor, and its own allocator allows that.
constexpr size_t OVERREAD_BYTES = 32;
constexpr size_t ALIGNMENT = 64;

void* allocate(void*, size_t bytes) {
  if (bytes == 0) {
    return nullptr;
  }
  size_t padded = std::max(bytes, bytes + OVERREAD_BYTES);
  void* block = nullptr;
  try {
    block = allocateBlock(ONNX_RUNTIME, padded);
  } catch (const Refusal&) {
    if (!isInParallelLoop()) {
      throw;
    }
  }
  if (block == nullptr && posix_memalign(&block, ALIGNMENT, padded) != 0) {
    throw Refusal("Sluice cannot allocate, and neither can malloc");
  }
  return block;
}

void deallocate(void*, void* block) {
  if (!freeBlock(block)) {
    std::free(block);
  }
}

void* memoryInfo;

// An OrtAllocator.
const struct {
  uint32_t version = API_VERSION;
  void* (*alloc)(void*, size_t) = allocate;
  void (*free)(void*, void*) = deallocate;
  const void* (*info)(const void*) = [](auto) -> const void* { return memoryInfo; };
  void* laterFunctions[8] = {};
} allocator;

void install() {
  api = apiBase()->getApi(API_VERSION);
  // This is the process's one environment. The reference is kept, as the allocator is.
  void* environment;
  check(CREATE_ENV, LOG_WARNINGS, "ort-java", &environment);
  // The pool has two ways to split a loop.
  loopFunctionCount = 0;
  probe(environment, "0");
  probe(environment, "1");
  check(CREATE_CPU_MEMORY_INFO, DEVICE_ALLOCATOR, DEFAULT_MEMORY, &memoryInfo);
  check(REGISTER_ALLOCATOR, environment, &allocator);
}

}  // namespace

SHIM(jstring, ortVersion)(JNIEnv* env, jclass) {
  const ApiBase* base = apiBase();
  return base == nullptr ? nullptr : env->NewStringUTF(base->getVersionString());
}

SHIM(jstring, hookOrt)(JNIEnv* env, jclass) {
  try {
    install();
    return nullptr;
  } catch (const Refusal& failure) {
    return env->NewStringUTF(failure.what());
  }
}
