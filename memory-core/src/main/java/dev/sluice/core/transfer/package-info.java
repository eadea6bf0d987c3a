/** Chooses the route of a copy, and runs it. */
package dev.sluice.core.transfer;
