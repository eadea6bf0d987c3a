/** The subcommands, one class each, and the options and helpers that they share. */
@org.jspecify.annotations.NullMarked
package dev.sluice.cli.command;
