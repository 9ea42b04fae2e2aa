"""Memory that has to move before and after each command that uses it."""
