// The CPU allocator of ONNX Runtime and PyTorch, over Sluice's host pool. Shim.java is its other half.
//
// It is native for two reasons. An engine learns of a refusal only through a C++ exception, which
// Java cannot throw. And a call into Java costs as much as a tiny operation does.
//
//   large block  over 64 KiB: an allocation of the pool, with one call into Java each way
//   slab         an allocation of the pool that is cut into small blocks of one size class
//   heap         some slabs and their lock. Threads are spread over the heaps, so it is rarely shared
//   account      the credit that one thread has drawn from the scope it has entered. Small blocks
//                are paid from it, so they count against that scope although slabs are shared
//   page map     says whether an address is a small block, a large one, or not from here
//
// No lock is held across a call into Java. Nothing here has a static destructor, since engines free
// memory from theirs. Calls go through JNI and not through upcall stubs, which end the process when
// the stack overflows, when the JVM has gone, or when a thread cannot be attached.

#include <cxxabi.h>
#include <dlfcn.h>
#include <jni.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <exception>

namespace {

constexpr size_t ALIGNMENT = 64;
constexpr size_t PAGE_BYTES = 4096;
constexpr size_t MAX_SMALL_BYTES = 64 << 10;
constexpr size_t SLAB_BYTES = 32 << 10;
constexpr size_t MAX_EMPTY_BYTES = 1 << 20;  // In each heap.
constexpr size_t MAX_CREDIT_BYTES = 512 << 10;
constexpr unsigned SIZE_CLASSES = 64;
constexpr unsigned MAX_HEAPS = 64;

// As in Owner.java.
enum Owner : jint { ONNX_RUNTIME, PYTORCH, SLABS };

// What engines catch. Deriving from runtime_error would tie it to one of std::string's two ABIs.
struct Refusal : std::exception {
  static constexpr jsize MAX_CHARS = 2000;
  char text[3 * MAX_CHARS + 1] = {};

  explicit Refusal(const char* why) { std::strncpy(text, why, sizeof text - 1); }
  const char* what() const noexcept override { return text; }
};

struct Heap;

struct Account {
  Heap* heap;  // Its lock guards the rest.
  size_t creditBytes;
  bool isOpen;  // Whether the thread is still in the scope.
};

struct ThreadState {
  Heap* heap;
  Account* account;
  bool knowsAccount;
  bool isWorker;  // Whether it was attached to the JVM from here.
};

thread_local ThreadState self;

// ---- Calls into Java

JavaVM* vm;
jclass shimClass;
jmethodID allocateMethod, freeMethod, accountMethod, chargeMethod, refundMethod, describeMethod;

// A thread that calls into a halted JVM blocks for good, and an engine's static destructors join its
// workers. So workers keep out of Java once the exit has begun, and the exit waits for those inside.
std::atomic<bool> isExiting;
std::atomic<int> workersInJava;
pthread_key_t detachKey;

// Not atexit, which only libc's static part has.
void watchForExit() {
  abi::__cxa_atexit([](void*) { isExiting = true; }, nullptr, nullptr);
}

bool admitWorker() {
  workersInJava++;
  if (isExiting) {
    workersInJava--;
    return false;
  }
  return true;
}

void detachWorker(void*) {
  if (admitWorker()) {
    vm->DetachCurrentThread();
    workersInJava--;
  }
}

JNIEnv* attachedEnv() {
  void* env;
  return vm->GetEnv(&env, JNI_VERSION_10) == JNI_OK ? static_cast<JNIEnv*>(env) : nullptr;
}

JNIEnv* attachWorker() {
  void* env;
  JavaVMAttachArgs arguments{JNI_VERSION_10, const_cast<char*>("engine-worker"), nullptr};
  if (vm->AttachCurrentThreadAsDaemon(&env, &arguments) != JNI_OK) {
    return nullptr;
  }
  self.isWorker = true;
  pthread_setspecific(detachKey, &self);
  // Runtime.halt runs no shutdown hook. Exit handlers run newest first, so this one comes before the
  // destructor of this thread's pool. They cannot be removed, hence the cap.
  static std::atomic<unsigned> handlers;
  if (handlers++ < 4096) {
    watchForExit();
  }
  return static_cast<JNIEnv*>(env);
}

// The right to call Java from this thread. It is false if the JVM cannot be reached.
class Java {
 public:
  Java() : env(attachedEnv()) {
    if (env == nullptr || self.isWorker) {
      isAdmitted = admitWorker();
      env = !isAdmitted ? nullptr : env != nullptr ? env : attachWorker();
    }
    // An engine's binding may raise its Java exception first, and free its tensors after.
    if (env != nullptr && env->ExceptionCheck()) {
      pending = takeException();
    }
  }

  Java(const Java&) = delete;

  ~Java() {
    if (pending != nullptr) {
      env->Throw(pending);
      env->DeleteLocalRef(pending);
    }
    if (isAdmitted) {
      workersInJava--;
    }
  }

  explicit operator bool() const { return env != nullptr; }

  // Calls a method, and throws what it throws as a Refusal.
  template <typename... Arguments>
  jlong ask(jmethodID method, Arguments... arguments) {
    jlong answer = env->CallStaticLongMethod(shimClass, method, arguments...);
    if (env->ExceptionCheck()) {
      refuse();
    }
    return answer;
  }

  // Calls a method for a free, which has no way to fail. Returns whether it ran.
  template <typename... Arguments>
  bool tell(jmethodID method, Arguments... arguments) {
    if (env == nullptr) {
      return false;
    }
    env->CallStaticVoidMethod(shimClass, method, arguments...);
    if (env->ExceptionCheck()) {
      env->ExceptionClear();
      return false;
    }
    return true;
  }

 private:
  JNIEnv* env;
  jthrowable pending = nullptr;
  bool isAdmitted = false;

  jthrowable takeException() {
    jthrowable exception = env->ExceptionOccurred();
    env->ExceptionClear();
    return exception;
  }

  [[noreturn, gnu::noinline]] void refuse() {
    jthrowable cause = takeException();
    auto text = static_cast<jstring>(env->CallStaticObjectMethod(shimClass, describeMethod, cause));
    bool hasText = !env->ExceptionCheck();
    env->ExceptionClear();
    Refusal refusal(hasText ? "" : "Sluice cannot allocate: the Java heap or the thread's stack is full");
    if (hasText) {
      // In JNI's own UTF-8, which the engines' bindings turn back into a string.
      jsize chars = std::min(env->GetStringLength(text), Refusal::MAX_CHARS);
      env->GetStringUTFRegion(text, 0, chars, refusal.text);
      env->DeleteLocalRef(text);
    }
    env->DeleteLocalRef(cause);
    throw refusal;
  }
};

template <typename T>
jlong toJava(T* pointer) {
  return reinterpret_cast<jlong>(pointer);
}

void* zeroed(size_t bytes) {
  void* memory = std::calloc(1, bytes);
  if (memory == nullptr) {
    throw Refusal("Sluice cannot allocate: malloc has no memory for its books");
  }
  return memory;
}

// ---- Allocations of the pool

// Those that Java could not be told of when they were freed, linked through their first words.
std::atomic<void*> deferredFrees;

void freeInPool(Java& java, void* allocation) {
  if (!java.tell(freeMethod, toJava(allocation))) {
    void*& next = *static_cast<void**>(allocation);
    next = deferredFrees;
    while (!deferredFrees.compare_exchange_weak(next, allocation)) {
    }
  }
}

void freeDeferred(Java& java) {
  for (void* next = deferredFrees ? deferredFrees.exchange(nullptr) : nullptr; next != nullptr;) {
    void* allocation = next;
    next = *static_cast<void**>(allocation);
    freeInPool(java, allocation);
  }
}

char* allocateInPool(Java& java, Owner owner, size_t bytes) {
  freeDeferred(java);
  auto size = static_cast<jlong>(std::min<size_t>(bytes, INT64_MAX));
  return reinterpret_cast<char*>(java.ask(allocateMethod, owner, size));
}

// ---- The page map

// Each page of a slab has the Slab's address. The first page of a large block has the block's
// address plus LARGE. Linux keeps to 48 bits of address unless it is asked for more.
using PageEntry = std::atomic<uintptr_t>;
constexpr uintptr_t LARGE = 1;
constexpr size_t FAN_OUT = 1 << 18;
std::atomic<PageEntry*> pageMap[FAN_OUT];

size_t pageOf(const void* address) { return reinterpret_cast<uintptr_t>(address) / PAGE_BYTES; }

uintptr_t lookUp(const void* address) {
  size_t page = pageOf(address);
  PageEntry* leaf = pageMap[page / FAN_OUT % FAN_OUT].load(std::memory_order_acquire);
  return leaf == nullptr ? 0 : leaf[page % FAN_OUT].load(std::memory_order_acquire);
}

void mapPages(const void* first, size_t pages, uintptr_t entry) {
  for (size_t page = pageOf(first); page < pageOf(first) + pages; page++) {
    std::atomic<PageEntry*>& slot = pageMap[page / FAN_OUT % FAN_OUT];
    PageEntry* leaf = slot.load(std::memory_order_acquire);
    if (leaf == nullptr && entry != 0) {
      auto* fresh = static_cast<PageEntry*>(zeroed(FAN_OUT * sizeof(PageEntry)));
      if (slot.compare_exchange_strong(leaf, fresh)) {
        leaf = fresh;
      } else {
        std::free(fresh);
      }
    }
    if (leaf != nullptr) {
      leaf[page % FAN_OUT].store(entry, std::memory_order_release);
    }
  }
}

// ---- Slabs and heaps

// Multiples of 64 bytes up to 1 KiB, and then eight to a doubling.
struct SizeClass {
  unsigned index;
  unsigned bytes;

  explicit SizeClass(size_t request) {
    auto last = static_cast<unsigned>(request - 1);
    unsigned shift = 28 - __builtin_clz(last | 512);
    index = 8 * (shift - 6) + (last >> shift);
    bytes = ((last >> shift) + 1) << shift;
  }
};

struct Slab;

struct Links {
  Slab* previous;
  Slab* next;
};

struct Slab {
  Heap* heap;
  char* start;
  unsigned bytes;
  SizeClass size;
  uint64_t allBlocks;  // One bit for each.

  // Guarded by the heap's lock, as are the payers.
  uint64_t freeBlocks;
  Links inClass;
  Links inEmpty;

  // For each block, the account that paid for it, if any. They follow this struct.
  Account** payers() { return reinterpret_cast<Account**>(this + 1); }
};

template <Links Slab::*LINKS>
struct SlabList {
  Slab* newest;
  Slab* oldest;

  void push(Slab* slab) {
    slab->*LINKS = {nullptr, newest};
    (newest != nullptr ? (newest->*LINKS).previous : oldest) = slab;
    newest = slab;
  }

  void remove(Slab* slab) {
    auto [previous, next] = slab->*LINKS;
    (previous != nullptr ? (previous->*LINKS).next : newest) = next;
    (next != nullptr ? (next->*LINKS).previous : oldest) = previous;
  }
};

// Its methods need its lock.
struct alignas(128) Heap {
  std::atomic<bool> isLocked;
  size_t emptyBytes;
  SlabList<&Slab::inEmpty> empty;
  SlabList<&Slab::inClass> withRoom[SIZE_CLASSES];

  void add(Slab* slab) {
    withRoom[slab->size.index].push(slab);
    noteEmpty(slab);
  }

  void* take(SizeClass size, Account* payer) {
    Slab* slab = withRoom[size.index].newest;
    if (slab == nullptr) {
      return nullptr;
    }
    if (slab->freeBlocks == slab->allBlocks) {
      noteUsed(slab);
    }
    unsigned block = __builtin_ctzll(slab->freeBlocks);
    slab->freeBlocks &= slab->freeBlocks - 1;
    if (slab->freeBlocks == 0) {
      withRoom[size.index].remove(slab);
    }
    slab->payers()[block] = payer;
    return slab->start + block * size.bytes;
  }

  // Returns the block's payer.
  Account* give(Slab* slab, void* address) {
    unsigned block = static_cast<unsigned>(static_cast<char*>(address) - slab->start) / slab->size.bytes;
    if (slab->freeBlocks == 0) {
      withRoom[slab->size.index].push(slab);
    }
    slab->freeBlocks |= uint64_t{1} << block;
    if (slab->freeBlocks == slab->allBlocks) {
      noteEmpty(slab);
    }
    return slab->payers()[block];
  }

  // Takes out the slabs that have been empty longest, and returns them linked by inEmpty.next.
  Slab* evict(size_t keepBytes) {
    Slab* evicted = nullptr;
    while (emptyBytes > keepBytes) {
      Slab* slab = empty.oldest;
      noteUsed(slab);
      withRoom[slab->size.index].remove(slab);
      slab->inEmpty.next = evicted;
      evicted = slab;
    }
    return evicted;
  }

  void noteEmpty(Slab* slab) {
    empty.push(slab);
    emptyBytes += slab->bytes;
  }

  void noteUsed(Slab* slab) {
    empty.remove(slab);
    emptyBytes -= slab->bytes;
  }
};

class Lock {
 public:
  explicit Lock(Heap& heap) : isLocked(heap.isLocked) {
    for (int tries = 0; isLocked.exchange(true, std::memory_order_acquire); tries++) {
      if (tries > 64) {
        sched_yield();
      }
    }
  }

  Lock(const Lock&) = delete;
  ~Lock() { isLocked.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& isLocked;
};

Heap heaps[MAX_HEAPS];
unsigned heapCount;

Heap& ownHeap(ThreadState& thread) {
  if (thread.heap == nullptr) {
    static std::atomic<unsigned> turn;
    thread.heap = &heaps[turn++ % heapCount];
  }
  return *thread.heap;
}

void addSlab(Java& java, Heap& heap, SizeClass size) {
  size_t blocks = std::clamp<size_t>(SLAB_BYTES / size.bytes, 1, 64);
  size_t pages = (blocks * size.bytes + PAGE_BYTES - 1) / PAGE_BYTES;
  auto bytes = static_cast<unsigned>(pages * PAGE_BYTES);
  uint64_t all = ~uint64_t{0} >> (64 - blocks);
  char* start = allocateInPool(java, SLABS, bytes);
  Slab* slab = nullptr;
  try {
    slab = static_cast<Slab*>(zeroed(sizeof(Slab) + blocks * sizeof(Account*)));
    *slab = {&heap, start, bytes, size, all, all, {}, {}};
    mapPages(start, pages, reinterpret_cast<uintptr_t>(slab));
  } catch (const Refusal&) {
    mapPages(start, pages, 0);
    std::free(slab);
    freeInPool(java, start);
    throw;
  }
  Lock lock(heap);
  heap.add(slab);
}

void freeSlabs(Java& java, Slab* evicted) {
  while (Slab* slab = evicted) {
    evicted = slab->inEmpty.next;
    mapPages(slab->start, slab->bytes / PAGE_BYTES, 0);
    freeInPool(java, slab->start);
    std::free(slab);
  }
}

// ---- Allocating and freeing

// Java adds this to an account's address if the answer holds only for now: the thread is a carrier,
// and may run another virtual thread at the next call.
constexpr jlong UNCACHEABLE = 1;

[[gnu::noinline]] Account* findAccount(ThreadState& thread) {
  jlong answer = 0;
  // A thread that the JVM has never seen has entered no scope.
  if (attachedEnv() != nullptr) {
    if (Java java; java) {
      answer = java.ask(accountMethod);
    }
  }
  thread.knowsAccount = (answer & UNCACHEABLE) == 0;
  return thread.account = reinterpret_cast<Account*>(answer & ~UNCACHEABLE);
}

// Gets whichever was missing for a small block: credit if there is a debtor, and otherwise a slab.
[[gnu::noinline]] bool refill(Heap& heap, SizeClass size, Account* debtor, size_t debtBytes) {
  Java java;
  if (java && debtor != nullptr) {
    java.ask(chargeMethod, toJava(debtor), static_cast<jlong>(debtBytes));
  } else if (java) {
    addSlab(java, heap, size);
  }
  return static_cast<bool>(java);
}

void* allocateSmall(SizeClass size) {
  ThreadState& thread = self;
  // Each round starts afresh, since a reclaimer may have entered a scope or trimmed the heap.
  while (true) {
    Account* account = thread.knowsAccount ? thread.account : findAccount(thread);
    Heap& heap = account != nullptr ? *account->heap : ownHeap(thread);
    size_t debtBytes = 0;
    {
      Lock lock(heap);
      if (account != nullptr && account->creditBytes < size.bytes) {
        debtBytes = size.bytes - account->creditBytes;
      } else if (void* block = heap.take(size, account)) {
        if (account != nullptr) {
          account->creditBytes -= size.bytes;
        }
        return block;
      }
    }
    if (!refill(heap, size, debtBytes > 0 ? account : nullptr, debtBytes)) {
      return nullptr;
    }
  }
}

[[gnu::noinline]] void giveBack(Slab* evicted, Account* payer, size_t refundBytes) {
  Java java;
  freeSlabs(java, evicted);
  if (refundBytes > 0) {
    java.tell(refundMethod, toJava(payer), static_cast<jlong>(refundBytes));
  }
}

void freeSmall(Slab* slab, void* block) {
  Heap& heap = *slab->heap;
  Account* payer;
  Slab* evicted;
  size_t refundBytes = 0;
  {
    Lock lock(heap);
    payer = heap.give(slab, block);
    if (payer != nullptr) {
      payer->creditBytes += slab->size.bytes;
      if (!payer->isOpen || payer->creditBytes > MAX_CREDIT_BYTES) {
        refundBytes = payer->creditBytes - (payer->isOpen ? MAX_CREDIT_BYTES / 2 : 0);
        payer->creditBytes -= refundBytes;
      }
    }
    evicted = heap.evict(MAX_EMPTY_BYTES);
  }
  if (evicted != nullptr || refundBytes > 0) {
    giveBack(evicted, payer, refundBytes);
  }
}

[[gnu::noinline]] void* allocateLarge(Owner owner, size_t bytes) {
  Java java;
  if (!java) {
    return nullptr;
  }
  char* block = allocateInPool(java, owner, bytes);
  try {
    mapPages(block, 1, reinterpret_cast<uintptr_t>(block) + LARGE);
  } catch (const Refusal&) {
    freeInPool(java, block);
    throw;
  }
  return block;
}

[[gnu::noinline]] void freeLarge(void* block) {
  mapPages(block, 1, 0);
  Java java;
  freeInPool(java, block);
}

// For tests: the allocation that takes this from 1 to 0 is refused.
std::atomic<jlong> refusalCountdown;

// Returns a block of at least one byte, or null if the JVM cannot be reached.
void* allocateBlock(Owner owner, size_t bytes) {
  if (refusalCountdown.load(std::memory_order_relaxed) > 0 && refusalCountdown-- == 1) {
    throw Refusal("Sluice was told to refuse this allocation");
  }
  return bytes <= MAX_SMALL_BYTES ? allocateSmall(SizeClass(bytes)) : allocateLarge(owner, bytes);
}

// Returns false if the address is not from here.
bool freeBlock(void* address) {
  uintptr_t entry = lookUp(address);
  if (entry == reinterpret_cast<uintptr_t>(address) + LARGE) {
    freeLarge(address);
  } else if (entry != 0 && (entry & LARGE) == 0) {
    freeSmall(reinterpret_cast<Slab*>(entry), address);
  } else {
    return false;
  }
  return true;
}

// ---- The engines' libraries

// Opens the first library in the process whose file name starts with a prefix.
void* loadedLibrary(const char* prefix) {
  struct Search {
    const char* prefix;
    const char* path;
  } search{prefix, nullptr};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* data) {
        auto* wanted = static_cast<Search*>(data);
        const char* slash = std::strrchr(library->dlpi_name, '/');
        if (slash != nullptr && std::strstr(slash, wanted->prefix) == slash + 1) {
          wanted->path = library->dlpi_name;
        }
        return wanted->path != nullptr ? 1 : 0;
      },
      &search);
  return search.path == nullptr ? nullptr : dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
}

template <typename Function>
Function* symbol(void* library, const char* name) {
  return library == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(library, name));
}

// ---- ONNX Runtime, through its C interface

namespace ort {

// The first version of the interface that can register an allocator. Later ones only append.
constexpr uint32_t API_VERSION = 9;
enum Slot { GET_ERROR_MESSAGE = 2, CREATE_ENV = 3, CREATE_CPU_MEMORY_INFO = 69, RELEASE_STATUS = 93, REGISTER_ALLOCATOR = 176 };
enum { LOG_WARNINGS = 2, DEVICE_ALLOCATOR = 0, DEFAULT_MEMORY = 0 };

// Its kernels for quantized matrices read up to 30 bytes past a tensor, as its own allocator allows.
constexpr size_t OVERREAD_BYTES = 32;

struct ApiBase {
  void* const* (*getApi)(uint32_t version);
  const char* (*getVersionString)();
};

struct Allocator {
  uint32_t version;
  void* (*allocate)(Allocator*, size_t);
  void (*free)(Allocator*, void*);
  const void* (*info)(const Allocator*);
  void* laterFunctions[8];
};

void* memoryInfo;

void* allocate(Allocator*, size_t bytes) {
  if (bytes == 0) {
    return nullptr;
  }
  size_t padded = std::max(bytes, bytes + OVERREAD_BYTES);
  void* block = allocateBlock(ONNX_RUNTIME, padded);
  if (block == nullptr && posix_memalign(&block, ALIGNMENT, padded) != 0) {
    throw Refusal("Sluice cannot allocate: the JVM is exiting, and malloc has no memory");
  }
  return block;
}

void deallocate(Allocator*, void* block) {
  if (!freeBlock(block)) {
    std::free(block);
  }
}

Allocator allocator{API_VERSION, allocate, deallocate, [](const Allocator*) -> const void* { return memoryInfo; }, {}};

const ApiBase* apiBase() {
  auto* get = symbol<const ApiBase*()>(loadedLibrary("libonnxruntime.so"), "OrtGetApiBase");
  return get == nullptr ? nullptr : get();
}

template <typename Result, typename... Arguments>
Result call(void* const* api, Slot slot, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(api[slot])(arguments...);
}

jstring install(JNIEnv* env) {
  void* const* api = apiBase()->getApi(API_VERSION);
  // This is the process's one environment. The reference is kept, as the allocator is.
  void* environment;
  void* status = call<void*>(api, CREATE_ENV, LOG_WARNINGS, "sluice", &environment);
  if (status == nullptr) {
    status = call<void*>(api, CREATE_CPU_MEMORY_INFO, DEVICE_ALLOCATOR, DEFAULT_MEMORY, &memoryInfo);
  }
  if (status == nullptr) {
    status = call<void*>(api, REGISTER_ALLOCATOR, environment, &allocator);
  }
  if (status == nullptr) {
    return nullptr;
  }
  jstring why = env->NewStringUTF(call<const char*>(api, GET_ERROR_MESSAGE, status));
  call<void>(api, RELEASE_STATUS, status);
  return why;
}

}  // namespace ort

// ---- PyTorch, through types with the layout of c10's

namespace torch {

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

}  // namespace torch
}  // namespace

// ---- The native methods of Shim.java

#define SHIM(Result, name) extern "C" JNIEXPORT Result JNICALL Java_dev_sluice_engines_Shim_##name

SHIM(void, start)(JNIEnv* env, jclass type, jint wantedHeaps) {
  env->GetJavaVM(&vm);
  shimClass = static_cast<jclass>(env->NewGlobalRef(type));
  auto method = [&](const char* name, const char* signature) {
    return env->ExceptionCheck() ? nullptr : env->GetStaticMethodID(type, name, signature);
  };
  allocateMethod = method("allocate", "(IJ)J");
  freeMethod = method("free", "(J)V");
  accountMethod = method("account", "()J");
  chargeMethod = method("charge", "(JJ)J");
  refundMethod = method("refund", "(JJ)V");
  describeMethod = method("describe", "(Ljava/lang/Throwable;)Ljava/lang/String;");
  heapCount = std::clamp<unsigned>(wantedHeaps, 1, MAX_HEAPS);
  pthread_key_create(&detachKey, detachWorker);
  watchForExit();
}

SHIM(void, beginExit)(JNIEnv*, jclass) {
  isExiting = true;
  for (int millis = 0; workersInJava > 0 && millis < 2000; millis++) {
    usleep(1000);
  }
}

SHIM(jstring, ortVersion)(JNIEnv* env, jclass) {
  const ort::ApiBase* base = ort::apiBase();
  return base == nullptr ? nullptr : env->NewStringUTF(base->getVersionString());
}

SHIM(jstring, hookOrt)(JNIEnv* env, jclass) { return ort::install(env); }

SHIM(jstring, hookTorch)(JNIEnv* env, jclass) {
  const char* why = torch::install();
  return why == nullptr ? nullptr : env->NewStringUTF(why);
}

SHIM(void, trim)(JNIEnv*, jclass) {
  Java java;
  freeDeferred(java);
  for (unsigned i = 0; i < heapCount; i++) {
    Slab* evicted;
    {
      Lock lock(heaps[i]);
      evicted = heaps[i].evict(0);
    }
    freeSlabs(java, evicted);
  }
}

SHIM(jlong, openAccount)(JNIEnv*, jclass) {
  auto* account = static_cast<Account*>(std::malloc(sizeof(Account)));
  if (account != nullptr) {
    *account = {&ownHeap(self), 0, true};
  }
  return toJava(account);
}

SHIM(void, addCredit)(JNIEnv*, jclass, jlong address, jlong bytes) {
  auto* account = reinterpret_cast<Account*>(address);
  Lock lock(*account->heap);
  account->creditBytes += bytes;
}

SHIM(jlong, takeCredit)(JNIEnv*, jclass, jlong address, jboolean staysOpen) {
  auto* account = reinterpret_cast<Account*>(address);
  Lock lock(*account->heap);
  auto bytes = static_cast<jlong>(account->creditBytes);
  account->creditBytes = 0;
  account->isOpen = staysOpen;
  return bytes;
}

SHIM(void, deleteAccount)(JNIEnv*, jclass, jlong address) { std::free(reinterpret_cast<Account*>(address)); }

SHIM(void, forgetAccount)(JNIEnv*, jclass) { self.knowsAccount = false; }

SHIM(jlong, refuseAllocation)(JNIEnv*, jclass, jlong number) { return refusalCountdown.exchange(number); }
