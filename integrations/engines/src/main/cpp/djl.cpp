// Wraps the JNI method with which DJL runs a TorchScript module. FailedRuns.java says why.

#include "shim.h"

#include <new>

namespace {

// A c10::IValue: a payload and a tag. All zeros is None.
constexpr size_t IVALUE_BYTES = 16;

jlong (*runMethod)(JNIEnv*, jobject, jlong module, jstring name, jlongArray inputs, jboolean, jboolean);
void (*deleteIValue)(JNIEnv*, jobject, jlong value);
jclass failedRuns;
jmethodID dropsInputs;

// Empties each value and leaves its handle valid, in case a later DJL closes that too.
void releaseInputs(JNIEnv* env, jobject library, jlongArray inputs) {
  for (jsize i = 0; i < env->GetArrayLength(inputs); i++) {
    jlong handle;
    env->GetLongArrayRegion(inputs, i, 1, &handle);
    if (void* moved = operator new(IVALUE_BYTES, std::nothrow)) {
      std::memcpy(moved, reinterpret_cast<void*>(handle), IVALUE_BYTES);
      std::memset(reinterpret_cast<void*>(handle), 0, IVALUE_BYTES);
      deleteIValue(env, library, reinterpret_cast<jlong>(moved));
    }
  }
}

jlong run(JNIEnv* env, jobject library, jlong module, jstring name, jlongArray inputs, jboolean isTraining,
          jboolean hasOwnStream) {
  jlong result = runMethod(env, library, module, name, inputs, isTraining, hasOwnStream);
  if (env->ExceptionCheck()) {
    jthrowable failure = env->ExceptionOccurred();
    env->ExceptionClear();
    bool areDropped = env->CallStaticBooleanMethod(failedRuns, dropsInputs);
    if (!env->ExceptionCheck() && areDropped) {
      releaseInputs(env, library, inputs);
    }
    env->ExceptionClear();
    env->Throw(failure);
  }
  return result;
}

}  // namespace

SHIM(jboolean, wrapDjlRuns)(JNIEnv* env, jclass, jclass library, jclass callback) {
  void* djl = loadedLibrary("libdjl_torch.so");
  runMethod = symbol<decltype(run)>(djl, "Java_ai_djl_pytorch_jni_PyTorchLibrary_moduleRunMethod");
  deleteIValue = symbol<void(JNIEnv*, jobject, jlong)>(djl, "Java_ai_djl_pytorch_jni_PyTorchLibrary_torchDeleteIValue");
  failedRuns = static_cast<jclass>(env->NewGlobalRef(callback));
  dropsInputs = env->GetStaticMethodID(callback, "dropsInputs", "()Z");
  JNINativeMethod method{const_cast<char*>("moduleRunMethod"), const_cast<char*>("(JLjava/lang/String;[JZZ)J"),
                         reinterpret_cast<void*>(run)};
  bool isWrapped = runMethod != nullptr && deleteIValue != nullptr && dropsInputs != nullptr &&
                   env->RegisterNatives(library, &method, 1) == JNI_OK;
  env->ExceptionClear();
  return isWrapped;
}
