"""Times launches on the device, and searches for the fastest setting of a kernel."""
