package dev.sluice.agent.programs;

import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/**
 * Takes a class path and a program, and runs that in a new class loader of each kind that follows.
 */
public final class Container {
  private Container() {}

  public static void main(String[] args) throws Exception {
    List<URL> urls = new ArrayList<>();
    for (String entry : args[0].split(File.pathSeparator, -1)) {
      urls.add(Path.of(entry).toUri().toURL());
    }
    for (String kind : List.of(args).subList(2, args.length)) {
      loader(kind, urls.toArray(URL[]::new))
          .loadClass(args[1])
          .getMethod("main", String[].class)
          .invoke(null, (Object) new String[0]);
    }
  }

  private static ClassLoader loader(String kind, URL[] urls) {
    return switch (kind) {
      case "isolated" -> new URLClassLoader(urls, null);
      case "child-first" ->
          new URLClassLoader(urls) {
            @Override
            protected Class<?> loadClass(String name, boolean resolve)
                throws ClassNotFoundException {
              Class<?> loaded = findLoadedClass(name);
              try {
                return loaded != null ? loaded : findClass(name);
              } catch (ClassNotFoundException _) {
                return super.loadClass(name, resolve);
              }
            }
          };
      default -> throw new IllegalArgumentException(kind);
    };
  }
}
