package dev.sluice.agent;

import static java.util.Objects.requireNonNull;

import java.lang.StackWalker.StackFrame;
import java.lang.instrument.Instrumentation;
import java.lang.invoke.MethodHandles.Lookup;
import java.lang.invoke.MethodType;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Chooses the one Sluice that the engines run on. It prefers the application's, with its backends,
 * since two copies would have two limits.
 */
final class SluiceLookup {
  private static final String API = "dev.sluice.Scope";
  private static final String CORE = "dev.sluice.core.CoreEngine";
  private static final AtomicBoolean WARNED = new AtomicBoolean();

  private static volatile @Nullable Instrumentation instrumentation;
  private static volatile @Nullable ClassLoader coreLoader;
  private static volatile @Nullable Bridge bridge;

  private SluiceLookup() {}

  static void init(Instrumentation given) {
    instrumentation = given;
  }

  /** Returns null until an engine has loaded. */
  static @Nullable Bridge found() {
    return bridge;
  }

  /**
   * Returns the way to Sluice. The engine's class, which has loaded native code, vouches for it.
   */
  static synchronized Bridge bridge(Lookup engine) throws Throwable {
    if (bridge == null) {
      bridge = connect(engine, requireNonNull(instrumentation));
    }
    return bridge;
  }

  /** Notes that a copy of core is loading. */
  static void noticeCore(@Nullable ClassLoader loader) {
    if (coreLoader != null && loader != coreLoader) {
      warnOfSecondCopy("has loaded in another class loader than the one that the engines run on");
    }
  }

  private static void warnOfSecondCopy(String why) {
    if (!WARNED.getAndSet(true)) {
      Agent.warn("A copy of Sluice " + why + ", so it does not share their pools and limits");
    }
  }

  private static Bridge connect(Lookup engine, Instrumentation instrumentation) throws Throwable {
    Optional<Class<?>> api =
        loaders(instrumentation).flatMap(loader -> usableApi(loader).stream()).findFirst();
    AgentLoader loader = new AgentLoader(api.map(Class::getClassLoader).orElse(null));
    coreLoader = api.<ClassLoader>map(Class::getClassLoader).orElse(loader);

    ModuleLayer.Controller layer = loader.defineModule();
    Module own = layer.layer().modules().iterator().next();
    engine
        .findVirtual(
            ModuleLayer.Controller.class,
            "enableNativeAccess",
            MethodType.methodType(ModuleLayer.Controller.class, Module.class))
        .invoke(layer, own);
    for (String name : List.of(API, AgentLoader.ENGINES)) {
      Module needed = Class.forName(name, false, loader).getModule();
      layer.addReads(own, needed);
      for (String hidden : needed.isNamed() ? needed.getPackages() : Set.<String>of()) {
        instrumentation.redefineModule(
            needed, Set.of(), Map.of(hidden, Set.of(own)), Map.of(), Set.of(), Map.of());
      }
    }
    return Class.forName(AgentLoader.BRIDGE_PACKAGE + ".SluiceBridge", true, loader)
        .asSubclass(Bridge.class)
        .getConstructor()
        .newInstance();
  }

  /** Where the application's Sluice may be: where it is in use, and what this thread can see. */
  private static Stream<ClassLoader> loaders(Instrumentation instrumentation) {
    Stream<Class<?>> inUse =
        Stream.<Class<?>>of(instrumentation.getAllLoadedClasses())
            .filter(type -> type.getName().equals(CORE));
    List<Class<?>> callers =
        StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE)
            .walk(frames -> frames.<Class<?>>map(StackFrame::getDeclaringClass).toList());
    return Stream.of(
            inUse.map(Class::getClassLoader),
            Stream.ofNullable(Thread.currentThread().getContextClassLoader()),
            callers.stream().filter(type -> !isAgents(type)).map(Class::getClassLoader),
            Stream.of(ClassLoader.getSystemClassLoader()))
        .flatMap(loaders -> loaders)
        .filter(Objects::nonNull)
        .distinct();
  }

  private static boolean isAgents(Class<?> type) {
    return type.getPackageName().equals(Agent.class.getPackageName());
  }

  private static Optional<Class<?>> usableApi(ClassLoader loader) {
    try {
      Class<?> api = Class.forName(API, false, loader);
      Class.forName(CORE, false, api.getClassLoader());
      var _ = api.getMethod("enter");
      return Optional.of(api);
    } catch (NoSuchMethodException _) {
      warnOfSecondCopy("in the application is too old to run the engines");
      return Optional.empty();
    } catch (ClassNotFoundException | LinkageError _) {
      return Optional.empty();
    }
  }
}
