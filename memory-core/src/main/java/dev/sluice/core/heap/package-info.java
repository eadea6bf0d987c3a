/**
 * Where blocks lie: TLSF over offsets, and the striped caches in front of it. It calls no driver.
 */
package dev.sluice.core.heap;
