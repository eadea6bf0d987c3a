/** Takes the memory from behind blocks that keep their addresses, and brings it back. */
package dev.sluice.core.sleep;
