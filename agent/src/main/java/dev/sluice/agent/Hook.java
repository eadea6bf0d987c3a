package dev.sluice.agent;

import java.lang.classfile.MethodModel;
import java.lang.invoke.MethodHandles.Lookup;
import org.jspecify.annotations.Nullable;

/**
 * What runs in place of some overloads of an engine's method.
 *
 * @param descriptor a regular expression for the descriptors of those overloads
 */
record Hook(Engine engine, String className, String method, String descriptor, Linker linker) {
  /** Finds the members that a hook needs, with the rights of the hooked class, before it runs. */
  interface Linker {
    Advice link(Lookup hooked) throws ReflectiveOperationException;
  }

  /** Throws only what the original throws. The receiver, if any, is the first argument. */
  interface Advice {
    @Nullable Object around(Original original, Object[] arguments) throws Throwable;
  }

  /** The hooked method's own code, with its arguments. */
  interface Original {
    @Nullable Object call() throws Throwable;
  }

  boolean matches(MethodModel candidate) {
    return candidate.code().isPresent()
        && candidate.methodName().equalsString(method)
        && candidate.methodType().stringValue().matches(descriptor);
  }
}
