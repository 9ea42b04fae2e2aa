"""Copies, fills and maps, as steps for a queue."""
