package dev.sluice.cli.command;

import dev.sluice.Device;
import dev.sluice.Pool;
import dev.sluice.weights.DType;
import dev.sluice.weights.LoadOptions;
import dev.sluice.weights.TensorInfo;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** The options of {@code load} that say which tensors go where, and in what type. */
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
final class LoadRules {
  private static final Pattern SLICE = Pattern.compile("([0-9]{1,9})/([0-9]{1,9})");

  @Option(
      names = "--to",
      paramLabel = "DEVICE",
      description = "A device such as cuda:0. By default the best GPU, or host:0 if there is none.")
  @Nullable String deviceId;

  @Option(
      names = "--place",
      paramLabel = "REGEX=DEVICE",
      description = "Put tensors whose names contain a match there instead. The first rule wins.")
  List<String> places = new ArrayList<>();

  @Option(
      names = "--only",
      paramLabel = "REGEX",
      description = "Load only tensors whose names contain a match.")
  @Nullable String only;

  @Option(
      names = "--slice",
      paramLabel = "RANK/RANKS",
      description = "Load one of several equal parts, such as 0/2. It needs --along.")
  @Nullable String slice;

  @Option(
      names = "--along",
      paramLabel = "REGEX=DIM",
      description = "Cut the tensors that match along that dimension. Others load whole.")
  List<String> alongs = new ArrayList<>();

  @Option(
      names = "--as",
      paramLabel = "TYPE",
      description = "Convert floating-point tensors to F32, F16 or BF16.")
  @Nullable String type;

  @Option(names = "--map", description = "Map the tensors where they lie, and copy nothing.")
  boolean map;

  @Option(names = "--spill", description = "Let tensors leave a device that is full.")
  boolean spill;

  @Spec(Spec.Target.MIXEE)
  CommandSpec spec;

  private record Rule<T>(Pattern names, T value) {}

  /** Returns where the tensors go that no rule places. */
  Device device() {
    if (map && (deviceId != null || !places.isEmpty() || spill)) {
      throw misuse(
          "--map leaves tensors in their files, so --to, --place and --spill do not apply");
    }
    if (map) {
      return Pool.DISK.device(0);
    }
    return deviceId == null ? Devices.best(Devices.all()) : Devices.named(spec, deviceId);
  }

  LoadOptions options(Device device) {
    List<Rule<Device>> placement = rules("--place", places, id -> Devices.named(spec, id));
    LoadOptions options =
        map
            ? LoadOptions.mapped()
            : LoadOptions.placing(tensor -> first(placement, tensor, device));
    if (only != null) {
      Pattern wanted = compile("--only", only);
      options = options.only(tensor -> wanted.matcher(tensor.name()).find());
    }
    if (type != null) {
      options = options.as(typeNamed(type));
    }
    return sliced(spill ? options.spillable() : options);
  }

  private DType typeNamed(String name) {
    return Stream.of(DType.F32, DType.F16, DType.BF16)
        .filter(candidate -> candidate.name().equalsIgnoreCase(name))
        .findFirst()
        .orElseThrow(() -> misuse("--as '" + name + "' is not F32, F16 or BF16"));
  }

  private LoadOptions sliced(LoadOptions options) {
    if ((slice == null) != alongs.isEmpty()) {
      throw misuse("--slice and --along go together, as in --slice 0/2 --along 'weight$=0'");
    }
    if (slice == null) {
      return options;
    }
    Matcher part = SLICE.matcher(slice);
    if (!part.matches() || Integer.parseInt(part.group(1)) >= Integer.parseInt(part.group(2))) {
      throw misuse(
          "--slice '" + slice + "' is not RANK/RANKS with a rank from 0, such as 0/2 or 1/2");
    }
    List<Rule<Integer>> dimensions = rules("--along", alongs, this::dimension);
    return options.slice(
        Integer.parseInt(part.group(1)),
        Integer.parseInt(part.group(2)),
        tensor -> first(dimensions, tensor, LoadOptions.WHOLE));
  }

  private Integer dimension(String text) {
    if (!text.matches("[0-9]{1,9}")) {
      throw misuse("--along: '" + text + "' is not a dimension; they count from 0");
    }
    return Integer.valueOf(text);
  }

  private <T> List<Rule<T>> rules(String option, List<String> texts, Function<String, T> valueOf) {
    List<Rule<T>> rules = new ArrayList<>();
    for (String text : texts) {
      int equals = text.lastIndexOf('=');
      if (equals < 0) {
        throw misuse(option + " '" + text + "' is not " + spec.findOption(option).paramLabel());
      }
      rules.add(
          new Rule<>(
              compile(option, text.substring(0, equals)),
              valueOf.apply(text.substring(equals + 1))));
    }
    return rules;
  }

  private static <T> T first(List<Rule<T>> rules, TensorInfo tensor, T otherwise) {
    for (Rule<T> rule : rules) {
      if (rule.names().matcher(tensor.name()).find()) {
        return rule.value();
      }
    }
    return otherwise;
  }

  private Pattern compile(String option, String regex) {
    try {
      return Pattern.compile(regex);
    } catch (PatternSyntaxException e) {
      throw misuse(option + ": '" + regex + "' is not a regular expression: " + e.getDescription());
    }
  }

  private ParameterException misuse(String message) {
    return new ParameterException(spec.commandLine(), message);
  }
}
