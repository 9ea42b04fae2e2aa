"""Putting commands on queues, and waiting for them."""
