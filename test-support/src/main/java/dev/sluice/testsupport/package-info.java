/** What the project's own tests share: child JVMs, and guards for missing drivers. */
@org.jspecify.annotations.NullMarked
package dev.sluice.testsupport;
