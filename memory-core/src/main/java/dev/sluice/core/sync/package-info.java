/** Hazards between accesses to a block, and the asynchronous operations that make them. */
package dev.sluice.core.sync;
