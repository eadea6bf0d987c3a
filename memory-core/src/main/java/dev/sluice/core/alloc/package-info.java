/** Allocates and frees a device's blocks within its limit. */
package dev.sluice.core.alloc;
