"""From the cause of a failure, to budgets, memory and the pause before the next attempt."""
