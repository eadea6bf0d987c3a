/** Which scopes own a block, their budgets, and when they sleep. */
package dev.sluice.core.scope;
