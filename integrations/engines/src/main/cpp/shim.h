// The CPU allocator of ONNX Runtime and PyTorch, over Sluice's host pool. Shim.java is its other half.
//
// It is native for two reasons. An engine learns of a refusal only through a C++ exception, which
// Java cannot throw. And a call into Java costs as much as a tiny operation does.
#pragma once

#include <dlfcn.h>
#include <jni.h>
#include <link.h>

#include <cstring>
#include <exception>

// Defines a native method of Shim.java.
#define SHIM(Result, name) extern "C" JNIEXPORT Result JNICALL Java_dev_sluice_engines_Shim_##name

// As in Owner.java.
enum Owner : jint { ONNX_RUNTIME, PYTORCH, SLABS };

// What engines catch. Deriving from runtime_error would tie it to one of std::string's two ABIs.
struct Refusal : std::exception {
  static constexpr jsize MAX_CHARS = 2000;
  char text[3 * MAX_CHARS + 1] = {};

  explicit Refusal(const char* why) { std::strncpy(text, why, sizeof text - 1); }
  const char* what() const noexcept override { return text; }
};

// Returns a block of at least one byte, aligned to 64, or null if the JVM cannot be reached.
void* allocateBlock(Owner owner, size_t bytes);

// Returns false, and does nothing, if the address is not from allocateBlock.
bool freeBlock(void* address);

// Opens the first library in the process whose file name contains some text.
inline void* loadedLibrary(const char* name) {
  struct Search {
    const char* name;
    const char* path;
  } search{name, nullptr};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* data) {
        auto* wanted = static_cast<Search*>(data);
        const char* slash = std::strrchr(library->dlpi_name, '/');
        if (slash != nullptr && std::strstr(slash, wanted->name) != nullptr) {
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
