package dev.sluice.agent;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles.Lookup;

/** Finds an engine's members by name, with the rights of one of its classes. */
final class Members {
  private Members() {}

  static MethodHandle getter(Lookup hooked, String field) throws ReflectiveOperationException {
    return hooked.unreflectGetter(hooked.lookupClass().getDeclaredField(field));
  }

  static MethodHandle constructor(Lookup hooked, String className, Class<?> parameter)
      throws ReflectiveOperationException {
    return hooked.unreflectConstructor(hooked.findClass(className).getConstructor(parameter));
  }

  static MethodHandle method(Lookup hooked, String className, String name, Class<?>... parameters)
      throws ReflectiveOperationException {
    return hooked.unreflect(hooked.findClass(className).getMethod(name, parameters));
  }
}
