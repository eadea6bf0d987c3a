/** Wires the layers into devices, and shows them to the API and to JMX. */
package dev.sluice.core;
