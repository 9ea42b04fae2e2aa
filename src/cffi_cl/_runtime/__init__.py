"""Ownership, platforms, devices, contexts, queues and events."""

# A query on any of these objects can answer with any other, so they load together.
from cffi_cl._runtime import queue, shutdown  # noqa: F401

shutdown.install()
