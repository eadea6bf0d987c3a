// Hooks PyTorch, through types that have the layout of c10's.

#include "shim.h"

#include <cstdint>

namespace {

using Deleter = void(void*);

struct DataPtr {
  void* data;
  Deleter* deleter;
  void* context;
  int8_t deviceType = 0;  // The CPU.
  int8_t deviceIndex = -1;

  DataPtr(void* block, Deleter* release) : data(block), deleter(release), context(block) {}
  ~DataPtr() {}  // Not trivial, like the original, so that it is returned in the same way.
};

// An allocator of PyTorch's own. It is no C++ class here, or the compiler would take it for the only
// one that it can see.
struct ForeignAllocator {
  struct Virtuals {
    void* destructors[2];
    DataPtr (*allocate)(ForeignAllocator*, size_t bytes);
    void* isSimple;
    Deleter* (*rawDeleter)(ForeignAllocator*);
  } const* virtuals;
};

ForeignAllocator* previous;
Deleter* previousDeleter;

// oneDNN frees through whichever allocator is current, so this meets the previous one's blocks too.
void deallocate(void* block) {
  if (!freeBlock(block)) {
    previousDeleter(block);
  }
}

struct PoolAllocator {
  virtual void destroy() {}  // The two entries of a virtual destructor.
  virtual void destroyAndDelete() {}

  virtual DataPtr allocate(size_t bytes) {
    void* block = bytes == 0 ? nullptr : allocateBlock(PYTORCH, bytes);
    return block != nullptr || bytes == 0 ? DataPtr(block, deallocate)
                                          : previous->virtuals->allocate(previous, bytes);
  }

  virtual bool isSimple(const DataPtr& pointer) const { return pointer.data == pointer.context; }
  virtual Deleter* rawDeleter() const { return deallocate; }
  virtual void copy(void* to, const void* from, size_t bytes) const { std::memcpy(to, from, bytes); }
} allocator;

const char* install() {
  void* c10 = loadedLibrary("libc10.so");
  auto* get = symbol<void*()>(c10, "_ZN3c1015GetCPUAllocatorEv");
  auto* set = symbol<void(void*, uint8_t)>(c10, "_ZN3c1015SetCPUAllocatorEPNS_9AllocatorEh");
  void* isSimple = symbol<void>(c10, "_ZNK3c109Allocator18is_simple_data_ptrERKNS_7DataPtrE");
  if (c10 == nullptr) {
    return "libc10.so is not loaded";
  }
  if (get == nullptr || set == nullptr || isSimple == nullptr) {
    return "its libc10.so lacks the functions that set an allocator";
  }
  previous = static_cast<ForeignAllocator*>(get());
  previousDeleter = previous->virtuals->isSimple == isSimple ? previous->virtuals->rawDeleter(previous) : nullptr;
  if (previousDeleter == nullptr) {
    return "its allocator is not of the kind that Sluice can stand in for";
  }
  set(&allocator, 1);
  return get() == &allocator ? nullptr : "another allocator was set with a higher priority";
}

}  // namespace

SHIM(jstring, hookTorch)(JNIEnv* env, jclass) {
  const char* why = install();
  return why == nullptr ? nullptr : env->NewStringUTF(why);
}
