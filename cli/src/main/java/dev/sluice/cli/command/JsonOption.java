package dev.sluice.cli.command;

import picocli.CommandLine.Option;

/** The option that the commands share. */
public final class JsonOption {
  @Option(names = "--json", description = "Print one JSON object instead of a table.")
  public boolean requested;
}
