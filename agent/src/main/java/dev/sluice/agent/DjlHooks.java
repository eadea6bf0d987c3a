package dev.sluice.agent;

import static dev.sluice.agent.Engine.DJL;
import static dev.sluice.agent.Engine.PYTORCH;

import dev.sluice.agent.Hook.Advice;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodHandles.Lookup;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The hooks in DJL. A model is known by its {@code NDManager}, which a {@code ZooModel} shares with
 * the model that it wraps.
 */
final class DjlHooks {
  private static final String MODEL = "ai.djl.Model";
  private static final String LIB_UTILS = "ai.djl.pytorch.jni.LibUtils";
  private static final String I_VALUE_UTILS = "ai.djl.pytorch.jni.IValueUtils";
  private static final String BLOCK = "ai.djl.pytorch.engine.PtSymbolBlock";
  private static final String TRAINER = "ai.djl.training.Trainer";
  private static final String ANY = ".*";
  private static final String OF_BLOCK = "\\(L[^;]*/PtSymbolBlock;.*";

  /** The model that this thread is loading, which then owns any session that it makes. */
  static final ScopedValue<Model> LOADING = ScopedValue.newInstance();

  static final List<Hook> ALL =
      List.of(
          new Hook(PYTORCH, LIB_UTILS, "loadLibrary", "\\(\\)V", DjlHooks::installTorch),
          new Hook(DJL, "ai.djl.pytorch.engine.PtModel", "load", ANY, DjlHooks::load),
          new Hook(DJL, "ai.djl.onnxruntime.engine.OrtModel", "load", ANY, DjlHooks::load),
          new Hook(DJL, "ai.djl.inference.Predictor", "batchPredict", ANY, DjlHooks::predict),
          new Hook(DJL, TRAINER, "initialize", ANY, DjlHooks::train),
          new Hook(DJL, TRAINER, "forward", ANY, DjlHooks::train),
          new Hook(DJL, TRAINER, "evaluate", ANY, DjlHooks::train),
          new Hook(DJL, TRAINER, "step", ANY, DjlHooks::train),
          new Hook(DJL, I_VALUE_UTILS, "forward", OF_BLOCK, DjlHooks::runBlock),
          new Hook(DJL, I_VALUE_UTILS, "runMethod", OF_BLOCK, DjlHooks::runBlock),
          new Hook(DJL, "ai.djl.BaseModel", "close", "\\(\\)V", DjlHooks::close));

  private DjlHooks() {}

  private static Advice installTorch(Lookup hooked) throws ReflectiveOperationException {
    MethodHandle version = Members.method(hooked, LIB_UTILS, "getVersion");
    return (original, _) -> {
      original.call();
      try {
        SluiceLookup.bridge(hooked).installTorch((String) version.invoke());
      } catch (Throwable e) {
        PYTORCH.cannotHook(e);
      }
      return null;
    };
  }

  private static Advice load(Lookup hooked) throws ReflectiveOperationException {
    Models models = new Models(hooked);
    MethodHandle failure = failure(hooked);
    return (original, arguments) -> {
      Model model = models.of(arguments[0]);
      return model == null
          ? original.call()
          : ScopedValue.where(LOADING, model).call(() -> model.load(original, failure));
    };
  }

  private static MethodHandle failure(Lookup hooked) throws ReflectiveOperationException {
    return Members.constructor(hooked, "ai.djl.engine.EngineException", String.class);
  }

  /** A predictor wraps what its engine throws. */
  private static Advice predict(Lookup hooked) throws ReflectiveOperationException {
    MethodHandle failure = failure(hooked);
    MethodHandle wrap =
        Members.constructor(hooked, "ai.djl.translate.TranslateException", Throwable.class);
    return runModel(
        hooked,
        MethodHandles.filterReturnValue(
            failure.asType(failure.type().changeReturnType(Throwable.class)), wrap));
  }

  private static Advice train(Lookup hooked) throws ReflectiveOperationException {
    return runModel(hooked, failure(hooked));
  }

  /** A network that was built in code gets its scope here. */
  private static Advice runModel(Lookup hooked, MethodHandle failure)
      throws ReflectiveOperationException {
    Models models = new Models(hooked);
    MethodHandle owner = Members.getter(hooked, "model");
    return (original, arguments) -> {
      Model model = models.of(owner.invoke(arguments[0]));
      return model == null ? original.call() : model.run(original, failure);
    };
  }

  /** For a TorchScript module that is called without a predictor. */
  private static Advice runBlock(Lookup hooked) throws ReflectiveOperationException {
    MethodHandle manager =
        Members.getter(MethodHandles.privateLookupIn(hooked.findClass(BLOCK), hooked), "manager");
    MethodHandle failure = failure(hooked);
    return (original, arguments) ->
        Model.run(arguments[0] == null ? null : manager.invoke(arguments[0]), original, failure);
  }

  private static Advice close(Lookup hooked) throws ReflectiveOperationException {
    MethodHandle manager = Members.getter(hooked, "manager");
    return (original, arguments) -> Model.close(manager.invoke(arguments[0]), original);
  }

  /** Reads the models of one class loader's DJL. */
  private record Models(MethodHandle name, MethodHandle manager, MethodHandle isOpen) {
    Models(Lookup hooked) throws ReflectiveOperationException {
      this(
          Members.method(hooked, MODEL, "getName"),
          Members.method(hooked, MODEL, "getNDManager"),
          Members.method(hooked, "ai.djl.ndarray.NDManager", "isOpen"));
    }

    /** Returns null for a model that has closed. */
    @Nullable Model of(Object model) throws Throwable {
      Object key = manager.invoke(model);
      if (key == null || !(boolean) isOpen.invoke(key)) {
        return null;
      }
      String given = (String) name.invoke(model);
      return Model.of(key, () -> given == null || given.isBlank() ? "model" : given);
    }
  }
}
