/**
 * Puts the engines of an unchanged program on the host pool. Nothing here is for callers: the few
 * public types are public for the JVM and for other class loaders.
 *
 * <p>The JVM adds an agent's jar to the class path. So only this package and the bridge lie at the
 * jar's root, and this one names no class of Sluice or of an engine. {@code Transformer} routes
 * some of the engines' methods through a {@code Hook}. The first hook that needs Sluice has {@code
 * SluiceLookup} find the application's, or load the one that the jar carries.
 */
@org.jspecify.annotations.NullMarked
package dev.sluice.agent;
