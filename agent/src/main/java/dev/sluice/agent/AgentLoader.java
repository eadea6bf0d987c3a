package dev.sluice.agent;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.CodeTransform;
import java.lang.classfile.instruction.InvokeInstruction;
import java.lang.constant.ClassDesc;
import java.lang.constant.ConstantDescs;
import java.lang.module.Configuration;
import java.lang.module.ModuleDescriptor;
import java.lang.module.ModuleFinder;
import java.lang.module.ModuleReader;
import java.lang.module.ModuleReference;
import java.net.URI;
import java.net.URISyntaxException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import org.jspecify.annotations.Nullable;

/**
 * Loads the bridge, and whatever of Sluice the application lacks. The agent's jar has a folder for
 * each jar that it carries, where no other loader finds a class or a service.
 *
 * <p>Sluice's classes form a named module here. That module alone can be given native access; an
 * unnamed one gets it only together with all of the application.
 */
final class AgentLoader extends URLClassLoader {
  static final String BRIDGE_PACKAGE = "dev.sluice.agent.bridge";

  /** A class of the engines' module. */
  static final String ENGINES = "dev.sluice.engines.OrtHook";

  private static final String MODULE = "dev.sluice.agent.runtime";
  private static final String CARRIED = "carried/";
  private static final String SERVICES = "META-INF/services/";
  private static final String FACTORY_LOOKUP =
      "org.eclipse.collections.api.factory.ServiceLoaderUtils";

  static {
    registerAsParallelCapable();
  }

  private final Set<String> packages = new HashSet<>(Set.of(BRIDGE_PACKAGE));
  private final Map<String, List<String>> services = new HashMap<>();

  /**
   * Creates one below the loader of the application's Sluice, or else one that sees only the JDK.
   */
  AgentLoader(@Nullable ClassLoader shared) throws IOException, URISyntaxException {
    super("sluice-agent", new URL[0], shared == null ? getPlatformClassLoader() : shared);
    URI file = Agent.class.getProtectionDomain().getCodeSource().getLocation().toURI();
    String root = "jar:" + file.toASCIIString().replace("!", "%21") + "!/";
    try (JarFile jar = new JarFile(Path.of(file).toFile())) {
      Set<String> folders = new HashSet<>();
      // With no regular expression: over thousands of names, compiling one takes the JIT 40 MiB.
      for (JarEntry entry : jar.stream().toList()) {
        String name = entry.getName();
        int cut = name.startsWith(CARRIED) ? name.indexOf('/', CARRIED.length()) + 1 : 0;
        if (cut > 0 && (shared == null || isMissing(name.substring(cut)))) {
          if (folders.add(name.substring(0, cut))) {
            addURL(URI.create(root + name.substring(0, cut)).toURL());
          }
          index(jar, entry, name.substring(cut));
        }
      }
    }
  }

  /** An application with Sluice has all but the engines' module, and it may have that too. */
  private boolean isMissing(String path) {
    return path.startsWith("dev/sluice/engines/")
        && getParent().getResource(ENGINES.replace('.', '/') + ".class") == null;
  }

  private void index(JarFile jar, JarEntry entry, String path) throws IOException {
    if (path.startsWith("dev/sluice/") && path.endsWith(".class")) {
      packages.add(path.substring(0, path.lastIndexOf('/')).replace('/', '.'));
    } else if (path.startsWith(SERVICES + "dev.sluice.")) {
      try (InputStream in = jar.getInputStream(entry)) {
        services
            .computeIfAbsent(path.substring(SERVICES.length()), _ -> new ArrayList<>())
            .addAll(new String(in.readAllBytes(), UTF_8).lines().toList());
      }
    }
  }

  /** Makes the module. Call it once, before any class loads. */
  ModuleLayer.Controller defineModule() {
    var descriptor = ModuleDescriptor.newAutomaticModule(MODULE).packages(packages);
    services.forEach(descriptor::provides);
    ModuleReference module =
        new ModuleReference(descriptor.build(), null) {
          @Override
          public ModuleReader open() {
            throw new UnsupportedOperationException("the agent's loader reads its own classes");
          }
        };
    ModuleFinder finder =
        new ModuleFinder() {
          @Override
          public Optional<ModuleReference> find(String name) {
            return Optional.of(module).filter(_ -> name.equals(MODULE));
          }

          @Override
          public Set<ModuleReference> findAll() {
            return Set.of(module);
          }
        };
    ModuleLayer boot = ModuleLayer.boot();
    Configuration configuration =
        boot.configuration().resolve(finder, ModuleFinder.of(), Set.of(MODULE));
    return ModuleLayer.defineModules(configuration, List.of(boot), _ -> this);
  }

  @Override
  protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
    String packageName = name.substring(0, Math.max(0, name.lastIndexOf('.')));
    if (packageName.equals(Agent.class.getPackageName())) {
      return Agent.class.getClassLoader().loadClass(name);
    }
    if (!packages.contains(packageName)) {
      return super.loadClass(name, resolve);
    }
    synchronized (getClassLoadingLock(name)) {
      Class<?> loaded = findLoadedClass(name);
      return loaded != null ? loaded : findClass(name);
    }
  }

  @Override
  protected Class<?> findClass(String name) throws ClassNotFoundException {
    String path = name.replace('.', '/') + ".class";
    URL url =
        name.startsWith(BRIDGE_PACKAGE) ? Agent.class.getResource("/" + path) : findResource(path);
    if (url == null) {
      throw new ClassNotFoundException(name);
    }
    try (InputStream in = url.openStream()) {
      byte[] bytes = in.readAllBytes();
      bytes = name.equals(FACTORY_LOOKUP) ? withoutContextLoader(name, bytes) : bytes;
      return defineClass(name, bytes, 0, bytes.length);
    } catch (IOException e) {
      throw new ClassNotFoundException(name, e);
    }
  }

  @Override
  protected @Nullable Class<?> findClass(@Nullable String module, String name) {
    try {
      return loadClass(name);
    } catch (ClassNotFoundException _) {
      return null;
    }
  }

  @Override
  protected @Nullable URL findResource(@Nullable String module, String name) {
    return findResource(name);
  }

  /**
   * Eclipse Collections looks for its factories through the thread's context loader, and fails if
   * it finds those of the application's own copy there. This has it use its own loader.
   */
  private static byte[] withoutContextLoader(String name, byte[] bytes) {
    CodeTransform ownLoader =
        (code, element) -> {
          if (element instanceof InvokeInstruction call
              && call.name().equalsString("getContextClassLoader")) {
            code.pop()
                .ldc(ClassDesc.of(name))
                .invokevirtual(ConstantDescs.CD_Class, "getClassLoader", call.typeSymbol());
          } else {
            code.with(element);
          }
        };
    return ClassFile.of()
        .transformClass(
            ClassFile.of().parse(bytes), ClassTransform.transformingMethodBodies(ownLoader));
  }
}
