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
  ~DataPtr() {}  // Not trivial, like the original, so that it is passed in the same way.
};

struct Allocator {
  virtual void destroy() {}  // The two entries of a virtual destructor.
  virtual void destroyAndDelete() {}
  virtual DataPtr allocate(size_t bytes) = 0;
  virtual bool isSimple(const DataPtr& pointer) const { return pointer.data == pointer.context; }
  virtual Deleter* rawDeleter() const = 0;
  virtual void copy(void* to, const void* from, size_t bytes) const { std::memcpy(to, from, bytes); }
};

Allocator* previous;

// oneDNN frees through whichever allocator is current, so this meets the previous one's blocks too.
void deallocate(void* block) {
  if (!freeBlock(block)) {
    previous->rawDeleter()(block);
  }
}

struct PoolAllocator : Allocator {
  DataPtr allocate(size_t bytes) override {
    void* block = bytes == 0 ? nullptr : allocateBlock(PYTORCH, bytes);
    return block != nullptr || bytes == 0 ? DataPtr(block, deallocate) : previous->allocate(bytes);
  }

  Deleter* rawDeleter() const override { return deallocate; }
} allocator;

const char* install() {
  void* c10 = loadedLibrary("libc10.so");
  auto* get = symbol<Allocator*()>(c10, "_ZN3c1015GetCPUAllocatorEv");
  auto* set = symbol<void(Allocator*, uint8_t)>(c10, "_ZN3c1015SetCPUAllocatorEPNS_9AllocatorEh");
  void* isSimple = symbol<void>(c10, "_ZNK3c109Allocator18is_simple_data_ptrERKNS_7DataPtrE");
  if (c10 == nullptr) {
    return "libc10.so is not loaded";
  }
  if (get == nullptr || set == nullptr || isSimple == nullptr) {
    return "its libc10.so lacks the functions that set an allocator";
  }
  previous = get();
  void** virtuals;
  std::memcpy(&virtuals, static_cast<void*>(previous), sizeof virtuals);
  if (virtuals[3] != isSimple || previous->rawDeleter() == nullptr) {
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
