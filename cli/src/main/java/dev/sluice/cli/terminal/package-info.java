/**
 * Prints text, tables, JSON, errors and progress, and keeps users' text from steering a terminal.
 */
@org.jspecify.annotations.NullMarked
package dev.sluice.cli.terminal;
