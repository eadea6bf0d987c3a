/** Which scopes own a block, and their budgets. */
package dev.sluice.core.scope;
