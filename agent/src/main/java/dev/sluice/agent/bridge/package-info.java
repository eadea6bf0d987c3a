/** The agent's calls into Sluice. Only the agent's own class loader can link them. */
@org.jspecify.annotations.NullMarked
package dev.sluice.agent.bridge;
