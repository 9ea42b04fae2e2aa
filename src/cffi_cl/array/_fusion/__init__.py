"""Runs a whole function of arrays as one kernel."""
