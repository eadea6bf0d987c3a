/** The caller's handles on blocks: buffers, leases and scopes. */
package dev.sluice.core.buffer;
