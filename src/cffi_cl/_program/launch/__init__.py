"""From a call to a command on a queue."""
