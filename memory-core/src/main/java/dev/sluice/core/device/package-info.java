/** One driver's chunks, queues and DMA state. */
package dev.sluice.core.device;
