package dev.sluice.core;

import java.io.IOException;
import java.io.InputStream;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassHierarchyResolver;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.CodeElement;
import java.lang.classfile.instruction.InvokeDynamicInstruction;
import java.lang.classfile.instruction.InvokeInstruction;
import java.lang.classfile.instruction.NewObjectInstruction;
import java.lang.classfile.instruction.NewPrimitiveArrayInstruction;
import java.lang.classfile.instruction.NewReferenceArrayInstruction;
import java.lang.constant.ClassDesc;
import java.lang.constant.ConstantDescs;
import java.net.URL;
import java.util.concurrent.atomic.AtomicLong;
import java.util.regex.Pattern;

/**
 * Loads a Sluice of its own, whose core finds the Java heap full at the allocation of our choice.
 */
final class FullHeapLoader extends ClassLoader {
  /** The calls into java.util that may allocate. */
  private static final Pattern ALLOCATING =
      Pattern.compile(
          "add.*|put.*|compute.*|merge|copyOf|of|stream|iterator|toList|execute|schedule|subMap|.*Entry");

  /** Decides which allocations fail. The loaded Sluice has its own copy. */
  public static final class Faults {
    private static final AtomicLong UNTIL_FULL = new AtomicLong(Long.MAX_VALUE);
    private static volatile long failures;

    private Faults() {}

    /** Lets some allocations pass, and then fails some. */
    static void arm(long passing, long failing) {
      failures = failing;
      UNTIL_FULL.set(passing);
    }

    /** Returns whether one has failed. */
    static boolean disarm() {
      return UNTIL_FULL.getAndSet(Long.MAX_VALUE) < 0;
    }

    public static void beforeAllocation() {
      long left = UNTIL_FULL.decrementAndGet();
      if (left < 0 && left >= -failures) {
        throw new OutOfMemoryError("injected");
      }
    }
  }

  private final ClassFile classFile =
      ClassFile.of(
          ClassFile.ClassHierarchyResolverOption.of(
              ClassHierarchyResolver.ofResourceParsing(getParent())));

  FullHeapLoader() {
    super(FullHeapLoader.class.getClassLoader());
  }

  @Override
  protected synchronized Class<?> loadClass(String name, boolean resolve)
      throws ClassNotFoundException {
    if (!name.startsWith("dev.sluice.")) {
      return super.loadClass(name, resolve);
    }
    Class<?> known = findLoadedClass(name);
    if (known != null) {
      return known;
    }
    URL url = getResource(name.replace('.', '/') + ".class");
    if (url == null) {
      throw new ClassNotFoundException(name);
    }
    try (InputStream in = url.openStream()) {
      boolean isCore =
          name.startsWith("dev.sluice.core.") && !url.getPath().contains("/test-classes/");
      byte[] bytes = isCore ? withFaults(in.readAllBytes()) : in.readAllBytes();
      return defineClass(name, bytes, 0, bytes.length);
    } catch (IOException e) {
      throw new ClassNotFoundException(name, e);
    }
  }

  private byte[] withFaults(byte[] bytes) {
    ClassDesc faults = ClassDesc.of(Faults.class.getName());
    return classFile.transformClass(
        classFile.parse(bytes),
        ClassTransform.transformingMethodBodies(
            method -> !method.methodName().equalsString(ConstantDescs.CLASS_INIT_NAME),
            (code, element) -> {
              if (allocates(element)) {
                code.invokestatic(faults, "beforeAllocation", ConstantDescs.MTD_void);
              }
              code.with(element);
            }));
  }

  private static boolean allocates(CodeElement element) {
    return switch (element) {
      case NewObjectInstruction _, NewPrimitiveArrayInstruction _, NewReferenceArrayInstruction _ ->
          true;
      case InvokeDynamicInstruction lambda ->
          lambda.typeSymbol().parameterCount() > 0
              && !lambda.typeSymbol().returnType().isPrimitive();
      case InvokeInstruction call ->
          call.owner().asInternalName().matches("java/util/(?!concurrent/atomic).*")
              && ALLOCATING.matcher(call.name().stringValue()).matches();
      default -> false;
    };
  }
}
