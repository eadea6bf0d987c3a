/** Not API: a guard for the project's own tests. It may change in any release. */
@org.jspecify.annotations.NullMarked
package dev.sluice.testkit.internal;
