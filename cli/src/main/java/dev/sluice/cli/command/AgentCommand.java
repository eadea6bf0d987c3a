package dev.sluice.cli.command;

import picocli.CommandLine.Command;

/** The help of {@code sluice agent}. The launcher answers the command itself, for it may build. */
@Command(name = "agent", description = "Print the path of the agent's jar, for java -javaagent.")
public final class AgentCommand implements Runnable {
  @Override
  public void run() {
    throw new IllegalStateException("run it as: bin/sluice agent");
  }
}
