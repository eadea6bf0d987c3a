package dev.sluice.cli;

import static java.util.Objects.requireNonNullElse;

import dev.sluice.cli.command.AgentCommand;
import dev.sluice.cli.command.CheckCommand;
import dev.sluice.cli.command.ClasspathCommand;
import dev.sluice.cli.command.DevicesCommand;
import dev.sluice.cli.command.InspectCommand;
import dev.sluice.cli.command.LoadCommand;
import dev.sluice.cli.command.ReplayCommand;
import dev.sluice.cli.command.ReportCommand;
import dev.sluice.cli.command.RoutesCommand;
import dev.sluice.cli.terminal.Failures;
import dev.sluice.cli.terminal.Terminal;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Help.Ansi;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ScopeType;
import picocli.CommandLine.UnmatchedArgumentException;

/** The entry point, and the one place where a failure becomes a message and an exit status. */
@Command(
    name = "sluice",
    description = "Moves tensors between RAM, files, CUDA, OpenCL and Vulkan.",
    synopsisSubcommandLabel = "COMMAND",
    exitCodeListHeading = "Exit status:%n",
    exitCodeList = {"0:success", "1:a refusal or a failure", "2:wrong usage"},
    footer = "Set SLUICE_JAVA_OPTS to pass options to the JVM.")
public final class Main {
  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      scope = ScopeType.INHERIT,
      description = "Show this help.")
  boolean help;

  @Option(names = "--version", versionHelp = true, description = "Show the version.")
  boolean version;

  private Main() {}

  /** Runs the command. The launcher sets {@code sluice.cli.columns} if errors go to a terminal. */
  public static void main(String[] args) {
    Terminal terminal =
        new Terminal(
            new FileOutputStream(FileDescriptor.out),
            new FileOutputStream(FileDescriptor.err),
            Integer.getInteger("sluice.cli.columns", 0));
    System.exit(run(terminal, args));
  }

  static int run(Terminal terminal, String... args) {
    int status;
    try {
      status = commandLine(terminal).execute(args);
    } catch (OutOfMemoryError | LinkageError | InternalError e) {
      status = fail(terminal, e);
    }
    if (terminal.out().checkError()) { // Also flushes.
      terminal.error("cannot write to standard output");
      return ExitCode.SOFTWARE;
    }
    return status;
  }

  private static CommandLine commandLine(Terminal terminal) {
    CommandSpec sluice = CommandSpec.forAnnotatedObject(new Main());
    String version = Main.class.getPackage().getImplementationVersion();
    sluice.version("sluice " + requireNonNullElse(version, "(not from a jar)"));
    return new CommandLine(sluice)
        .addSubcommand(new DevicesCommand(terminal))
        .addSubcommand(new RoutesCommand(terminal))
        .addSubcommand(new InspectCommand(terminal))
        .addSubcommand(new LoadCommand(terminal))
        .addSubcommand(new ReplayCommand(terminal))
        .addSubcommand(new ReportCommand(terminal))
        .addSubcommand(new CheckCommand(terminal))
        .addSubcommand(new ClasspathCommand(terminal))
        .addSubcommand(new AgentCommand())
        .setOut(terminal.out())
        .setExpandAtFiles(false)
        .setColorScheme(CommandLine.Help.defaultColorScheme(Ansi.OFF))
        .setParameterExceptionHandler((e, _) -> misuse(terminal, e))
        .setExecutionExceptionHandler((e, _, _) -> fail(terminal, e));
  }

  private static int misuse(Terminal terminal, ParameterException e) {
    terminal.error(Failures.describe(e));
    UnmatchedArgumentException.printSuggestions(e, terminal.err());
    terminal.err().print(e.getCommandLine().getUsageMessage());
    terminal.err().flush();
    return ExitCode.USAGE;
  }

  private static int fail(Terminal terminal, Throwable failure) {
    terminal.error(Failures.describe(failure));
    return ExitCode.SOFTWARE;
  }
}
