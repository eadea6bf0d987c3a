/** What tests call: the fake GPU, the leak check and the conformance suite. */
package dev.sluice.testkit;
