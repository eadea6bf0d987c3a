/** Makes room on a device, or says why it cannot. */
package dev.sluice.core.reclaim;
