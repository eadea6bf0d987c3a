/**
 * What users call. {@link dev.sluice.Pool} leads to a {@link dev.sluice.Device}, which allocates
 * {@link dev.sluice.Buffer}s; a {@link dev.sluice.Lease} gives a buffer's address, and a {@link
 * dev.sluice.Scope} owns many buffers under one budget.
 *
 * <p>Only Sluice implements these interfaces, except {@link dev.sluice.Reclaimer}, so a later
 * release may add methods to them. It refuses any other implementation of a buffer, a device or a
 * fence.
 */
package dev.sluice;
