/** The cases of the conformance suite, a class for each part of the contract. */
@org.jspecify.annotations.NullMarked
package dev.sluice.testkit.cases;
