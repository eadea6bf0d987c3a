/** The driver under the fake GPU: its memory, its queues and its failures. */
@org.jspecify.annotations.NullMarked
package dev.sluice.testkit.fake;
