package dev.sluice.agent;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.invoke.CallSite;
import java.lang.invoke.ConstantCallSite;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodHandles.Lookup;
import java.lang.invoke.MethodType;
import java.security.ProtectionDomain;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Hooks the engines' classes as they load. It is public only for the code that it puts there. */
public final class Agent {
  private Agent() {}

  static void start(Instrumentation instrumentation) {
    SluiceLookup.init(instrumentation);
    instrumentation.addTransformer(new Watcher());
  }

  /** Sees every class of the JVM, so it looks at little more than the start of a name. */
  private static final class Watcher implements ClassFileTransformer {
    @Override
    public byte @Nullable [] transform(
        @Nullable ClassLoader loader,
        @Nullable String name,
        @Nullable Class<?> redefined,
        ProtectionDomain domain,
        byte[] bytes) {
      if (name == null) {
        return null;
      }
      if (name.equals("dev/sluice/core/CoreEngine")) {
        SluiceLookup.noticeCore(loader);
      }
      return name.startsWith("ai/onnxruntime/") || name.startsWith("ai/djl/")
          ? hook(name.replace('/', '.'), bytes)
          : null;
    }
  }

  private static byte @Nullable [] hook(String className, byte[] bytes) {
    List<Hook> hooks = hooksOf(className).toList();
    try {
      return hooks.isEmpty() ? null : Transformer.transform(bytes, hooks);
    } catch (RuntimeException | LinkageError e) {
      hooks.getFirst().engine().cannotHook(e);
      return null;
    }
  }

  private static Stream<Hook> hooksOf(String className) {
    return Stream.concat(OrtHooks.ALL.stream(), DjlHooks.ALL.stream())
        .filter(hook -> hook.className().equals(className));
  }

  /** Binds a hooked method, at its first call, to its hook; or failing that to its own code. */
  public static CallSite link(Lookup hooked, String name, MethodType type, MethodHandle original) {
    Hook hook =
        hooksOf(hooked.lookupClass().getName())
            .filter(candidate -> candidate.method().equals(name))
            .findFirst()
            .orElseThrow();
    MethodHandle exact = original.asFixedArity();
    try {
      int count = type.parameterCount();
      MethodHandle spread = exact.asType(type.generic()).asSpreader(Object[].class, count);
      MethodHandle advise =
          MethodHandles.lookup()
              .findStatic(
                  Agent.class,
                  "advise",
                  MethodType.methodType(
                      Object.class, Hook.Advice.class, MethodHandle.class, Object[].class));
      return new ConstantCallSite(
          MethodHandles.insertArguments(advise, 0, hook.linker().link(hooked), spread)
              .asCollector(Object[].class, count)
              .asType(type));
    } catch (ReflectiveOperationException | RuntimeException | LinkageError e) {
      hook.engine().cannotHook(e);
      return new ConstantCallSite(exact);
    }
  }

  @SuppressWarnings("unused") // Called through a handle.
  private static @Nullable Object advise(
      Hook.Advice advice, MethodHandle original, Object[] arguments) throws Throwable {
    return advice.around(() -> (Object) original.invokeExact(arguments), arguments);
  }

  static void warn(String message) {
    System.getLogger("dev.sluice").log(System.Logger.Level.WARNING, message);
  }
}
