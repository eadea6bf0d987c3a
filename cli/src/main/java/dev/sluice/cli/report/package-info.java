/** Turns a trace or a recording into the HTML page and the snapshot for PyTorch's viewer. */
@org.jspecify.annotations.NullMarked
package dev.sluice.cli.report;
