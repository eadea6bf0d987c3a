package dev.sluice.benchmarks.engines;

import static java.util.Objects.requireNonNull;

import dev.sluice.benchmarks.engines.Server.Command;
import dev.sluice.benchmarks.figures.Figures;
import dev.sluice.benchmarks.harness.Harness;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;

/**
 * Measures one workload. All peers' JVMs stay alive and take short turns at the same requests, so
 * that a slow minute of the machine falls on all alike.
 */
final class Contest implements AutoCloseable {
  static final List<Integer> THREADS = List.of(1, Server.MAX_THREADS);
  static final String BEFORE = "before";
  static final String AFTER = "after";

  /** Shorter than Sluice's default, to save waiting, and longer than a round. */
  static final Duration IDLE_TIME = Duration.ofSeconds(8);

  /** Sluice needs up to a quarter more than its idle time, and jemalloc ten seconds. */
  static final Duration IDLE_WAIT = Duration.ofSeconds(11);

  /** An engine's threads spin for a while after their work, which would slow the next peer. */
  private static final Duration PAUSE = Duration.ofMillis(40);

  private final Harness harness;
  private final List<ServerProcess> servers = new ArrayList<>();
  private final Map<Peer, Figures> figures = new EnumMap<>(Peer.class);

  private Contest(Harness harness) {
    this.harness = harness;
  }

  static String nanos(int threads) {
    return "nanos" + threads;
  }

  static String peak(int threads) {
    return "peak" + threads;
  }

  /** Returns each peer's figures, or throws if one fails or computes other outputs. */
  static Map<Peer, Figures> run(
      Harness harness, Workload workload, List<Peer> peers, String agentFlag, Path log)
      throws IOException {
    try (Contest contest = new Contest(harness)) {
      for (Peer peer : peers) {
        List<String> flags = new ArrayList<>(Jvms.FLAGS);
        if (peer.hasAgent()) {
          flags.addAll(List.of(agentFlag, "-Dsluice.idle.time=" + IDLE_TIME.toSeconds() + "s"));
        }
        contest.servers.add(new ServerProcess(harness, workload, peer, flags, log));
        contest.figures.put(peer, new Figures());
      }
      contest.measure();
      return contest.figures;
    }
  }

  /** Returns whether a round lasted as long as the idle time, which makes every turn a cold one. */
  static boolean leftTimeToIdle(Map<Peer, Figures> figures) {
    return THREADS.stream()
        .mapToDouble(n -> figures.values().stream().mapToDouble(f -> f.median(nanos(n))).sum())
        .anyMatch(round -> round >= (double) IDLE_TIME.toNanos());
  }

  private void measure() throws IOException {
    for (ServerProcess server : servers) {
      server.ask(Command.LIGHT);
    }
    sleep(IDLE_WAIT);
    record(BEFORE, Command.RESIDENT);
    for (int threads : THREADS) {
      takeTurns(threads);
      record(peak(threads), Command.PEAK);
    }
    compareOutputs();
    sleep(IDLE_WAIT);
    record(AFTER, Command.RESIDENT);
  }

  /** Goes on for some rounds, and then for as long as there is time. The first two warm up. */
  private void takeTurns(int threads) throws IOException {
    long end = System.nanoTime() + Duration.ofSeconds(harness.pick(3, 30)).toNanos();
    for (int round = 0; round < 2 + harness.rounds(1, 7) || System.nanoTime() - end < 0; round++) {
      for (ServerProcess server : servers) {
        long nanos = server.ask(Command.TURN, threads, round);
        if (round >= 2) {
          add(server, nanos(threads), nanos);
        }
        sleep(PAUSE);
      }
    }
  }

  private void compareOutputs() throws IOException {
    Map<Peer, Long> checksums = new EnumMap<>(Peer.class);
    for (ServerProcess server : servers) {
      checksums.put(server.peer, server.ask(Command.CHECKSUM));
    }
    if (checksums.values().stream().distinct().count() > 1) {
      throw new IOException("the outputs differ; their checksums are " + checksums);
    }
  }

  private void record(String name, Command command) throws IOException {
    for (ServerProcess server : servers) {
      add(server, name, server.ask(command));
    }
  }

  private void add(ServerProcess server, String name, long value) {
    requireNonNull(figures.get(server.peer)).add(name, (double) value);
  }

  private static void sleep(Duration time) throws IOException {
    try {
      Thread.sleep(time);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new IOException("interrupted", e);
    }
  }

  @Override
  public void close() {
    servers.forEach(ServerProcess::close);
  }
}
