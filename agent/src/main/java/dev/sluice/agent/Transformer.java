package dev.sluice.agent;

import static java.lang.classfile.ClassFile.ACC_PRIVATE;
import static java.lang.classfile.ClassFile.ACC_STATIC;
import static java.lang.classfile.ClassFile.ACC_SYNTHETIC;
import static java.lang.constant.ConstantDescs.CD_CallSite;
import static java.lang.constant.ConstantDescs.CD_Class;
import static java.lang.constant.ConstantDescs.CD_MethodHandle;
import static java.lang.constant.ConstantDescs.CD_MethodHandles;
import static java.lang.constant.ConstantDescs.CD_MethodHandles_Lookup;
import static java.lang.constant.ConstantDescs.CD_MethodType;
import static java.lang.constant.ConstantDescs.CD_String;

import java.lang.classfile.ClassBuilder;
import java.lang.classfile.ClassElement;
import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassModel;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.CodeModel;
import java.lang.classfile.MethodModel;
import java.lang.classfile.TypeKind;
import java.lang.classfile.constantpool.ConstantPoolBuilder;
import java.lang.constant.ClassDesc;
import java.lang.constant.DirectMethodHandleDesc;
import java.lang.constant.DirectMethodHandleDesc.Kind;
import java.lang.constant.DynamicCallSiteDesc;
import java.lang.constant.MethodHandleDesc;
import java.lang.constant.MethodTypeDesc;
import java.lang.reflect.AccessFlag;
import java.util.List;

/**
 * Rewrites an engine's class. A hooked method's code moves, untouched, to a private method, and in
 * its place comes one {@code invokedynamic} that {@link Agent#link} binds to the hook.
 *
 * <p>The new code names only classes of the JDK and reaches the agent through the system class
 * loader, so it links in any loader and module. It has no branch, so no stack map has to be
 * computed, which would load the engine's other classes.
 */
final class Transformer {
  private static final String PREFIX = "sluice$";
  private static final String LINK = "link";
  private static final ClassDesc CD_CLASS_LOADER = ClassDesc.of("java.lang.ClassLoader");
  private static final MethodTypeDesc LINK_TYPE =
      MethodTypeDesc.of(
          CD_CallSite, CD_MethodHandles_Lookup, CD_String, CD_MethodType, CD_MethodHandle);

  private Transformer() {}

  /** Returns the class with its hooks, or throws if it lacks the method for one. */
  static byte[] transform(byte[] bytes, List<Hook> hooks) {
    ClassModel model = ClassFile.of().parse(bytes);
    if (model.majorVersion() < ClassFile.JAVA_7_VERSION) {
      throw new UnsupportedOperationException("its classes are compiled for Java 6 or earlier");
    }
    for (Hook hook : hooks) {
      if (model.methods().stream().noneMatch(hook::matches)) {
        throw new UnsupportedOperationException(
            "this version lacks the method %s.%s that the agent knows"
                .formatted(hook.className(), hook.method()));
      }
    }
    ClassDesc owner = model.thisClass().asSymbol();
    // Not a chain of transforms, which would take the moved code apart.
    return ClassFile.of()
        .build(
            model.thisClass(),
            ConstantPoolBuilder.of(model),
            builder -> {
              for (ClassElement element : model) {
                if (element instanceof MethodModel method
                    && hooks.stream().anyMatch(hook -> hook.matches(method))) {
                  wrap(builder, owner, method);
                } else {
                  builder.with(element);
                }
              }
              builder.withMethodBody(
                  PREFIX + LINK,
                  LINK_TYPE,
                  ACC_PRIVATE | ACC_STATIC | ACC_SYNTHETIC,
                  Transformer::callAgent);
            });
  }

  private static void wrap(ClassBuilder builder, ClassDesc owner, MethodModel method) {
    String name = method.methodName().stringValue();
    MethodTypeDesc type = method.methodTypeSymbol();
    boolean isStatic = method.flags().has(AccessFlag.STATIC);
    builder.withMethod(
        PREFIX + name,
        type,
        ACC_PRIVATE | ACC_SYNTHETIC | (isStatic ? ACC_STATIC : 0),
        moved -> moved.with(method.code().orElseThrow()));

    DirectMethodHandleDesc original =
        MethodHandleDesc.ofMethod(
            isStatic ? Kind.STATIC : Kind.SPECIAL, owner, PREFIX + name, type);
    DynamicCallSiteDesc site =
        DynamicCallSiteDesc.of(
            MethodHandleDesc.ofMethod(Kind.STATIC, owner, PREFIX + LINK, LINK_TYPE),
            name,
            original.invocationType(),
            original);
    builder.transformMethod(
        method,
        (wrapper, element) -> {
          if (element instanceof CodeModel) {
            wrapper.withCode(
                code ->
                    loadArguments(code, site.invocationType())
                        .invokedynamic(site)
                        .return_(TypeKind.from(type.returnType())));
          } else {
            wrapper.with(element);
          }
        });
  }

  /** Emits {@code return Agent.link(arguments)}, by way of a method handle. */
  private static void callAgent(CodeBuilder code) {
    code.invokestatic(CD_MethodHandles, "publicLookup", MethodTypeDesc.of(CD_MethodHandles_Lookup))
        .invokestatic(CD_CLASS_LOADER, "getSystemClassLoader", MethodTypeDesc.of(CD_CLASS_LOADER))
        .ldc(Agent.class.getName())
        .invokevirtual(CD_CLASS_LOADER, "loadClass", MethodTypeDesc.of(CD_Class, CD_String))
        .ldc(LINK)
        .ldc(LINK_TYPE)
        .invokevirtual(
            CD_MethodHandles_Lookup,
            "findStatic",
            MethodTypeDesc.of(CD_MethodHandle, CD_Class, CD_String, CD_MethodType));
    loadArguments(code, LINK_TYPE)
        .invokevirtual(CD_MethodHandle, "invokeExact", LINK_TYPE)
        .areturn();
  }

  private static CodeBuilder loadArguments(CodeBuilder code, MethodTypeDesc type) {
    int slot = 0;
    for (ClassDesc parameter : type.parameterList()) {
      TypeKind kind = TypeKind.from(parameter);
      code.loadLocal(kind, slot);
      slot += kind.slotSize();
    }
    return code;
  }
}
