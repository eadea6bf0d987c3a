/** The programs that the tests start. Only {@code UsesSluice} and {@code FakeCuda} know Sluice. */
package dev.sluice.agent.programs;
