/** Finds leaks and overruns. */
package dev.sluice.core.leak;
