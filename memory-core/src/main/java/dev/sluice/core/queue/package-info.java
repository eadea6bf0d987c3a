/** The caller's queues, launches and captures. */
package dev.sluice.core.queue;
