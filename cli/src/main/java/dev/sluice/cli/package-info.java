/**
 * The entry point of the sluice command, and all of its API. Below it, each using only later ones,
 * are {@code command}, {@code report} and {@code terminal}.
 */
@org.jspecify.annotations.NullMarked
package dev.sluice.cli;
