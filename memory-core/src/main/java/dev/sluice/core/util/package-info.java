/** Threads, waits and arithmetic, with no knowledge of devices or blocks. */
package dev.sluice.core.util;
