// Serves blocks from the host pool, and small ones without calling Java.
//
//   large block  over 256 KiB: an allocation of the pool, with one call into Java each way
//   slab         an allocation of the pool that is cut into small blocks of one size class
//   heap         some slabs and their lock. Threads are spread over the heaps, so it is rarely shared
//   account      the credit that one thread has drawn from the scope it has entered. Small blocks
//                are paid from it, so they count against that scope although slabs are shared
//   page map     says whether an address is a small block, a large one, or not from here
//
// No lock is held across a call into Java. Nothing here has a static destructor, since engines free
// memory from theirs. Calls go through JNI and not through upcall stubs, which end the process when
// the stack overflows, when the JVM has gone, or when a thread cannot be attached.

#include "shim.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace {

constexpr size_t PAGE_BYTES = 4096;
constexpr size_t MAX_SMALL_BYTES = 256 << 10;
// Slabs are shared and never sleep, so a scope that may sleep keeps less in them.
constexpr size_t MAX_SMALL_BYTES_OF_SLEEPER = 16 << 10;
constexpr size_t SLAB_BYTES = 32 << 10;
constexpr size_t MAX_EMPTY_BYTES = 2 << 20;  // In each heap.
constexpr size_t MAX_CREDIT_BYTES = 1 << 20;
constexpr unsigned MAX_HEAPS = 64;

struct Heap;

struct Account {
  Heap* heap;  // Its lock guards the rest.
  size_t creditBytes;
  bool isOpen;  // Whether the thread is still in the scope.
  bool maySleep;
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
  unsigned index = 0;
  unsigned bytes = 0;

  constexpr explicit SizeClass(size_t request) {
    auto last = static_cast<unsigned>(request - 1);
    unsigned shift = 28 - __builtin_clz(last | 512);
    index = 8 * (shift - 6) + (last >> shift);
    bytes = ((last >> shift) + 1) << shift;
  }
};

constexpr unsigned SIZE_CLASSES = SizeClass(MAX_SMALL_BYTES).index + 1;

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

void* allocateLarge(Owner owner, size_t bytes);

void* allocateSmall(Owner owner, size_t bytes) {
  SizeClass size(bytes);
  ThreadState& thread = self;
  // Each round starts afresh, since a reclaimer may have entered a scope or trimmed the heap.
  while (true) {
    Account* account = thread.knowsAccount ? thread.account : findAccount(thread);
    if (bytes > MAX_SMALL_BYTES_OF_SLEEPER && account != nullptr && account->maySleep) {
      return allocateLarge(owner, bytes);
    }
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

}  // namespace

void* allocateBlock(Owner owner, size_t bytes) {
  if (refusalCountdown.load(std::memory_order_relaxed) > 0 && refusalCountdown-- == 1) {
    throw Refusal("Sluice was told to refuse this allocation");
  }
  return bytes <= MAX_SMALL_BYTES ? allocateSmall(owner, bytes) : allocateLarge(owner, bytes);
}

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

// ---- The native methods of Shim.java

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

SHIM(void, trimMalloc)(JNIEnv*, jclass) {
  if (void* trim = dlsym(RTLD_DEFAULT, "malloc_trim")) {
    reinterpret_cast<int (*)(size_t)>(trim)(0);
  }
}

SHIM(jlong, openAccount)(JNIEnv*, jclass, jboolean maySleep) {
  auto* account = static_cast<Account*>(std::malloc(sizeof(Account)));
  if (account != nullptr) {
    *account = {&ownHeap(self), 0, true, maySleep != 0};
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
