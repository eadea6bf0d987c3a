/** Flight Recorder's events, and the recording. */
package dev.sluice.core.event;
