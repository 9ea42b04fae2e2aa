"""Finds or makes, in this process, the devices, contexts and queues that a pickle names."""

from __future__ import annotations

import os

from cffi_cl._runtime.context import Context
from cffi_cl._runtime.defaults import default_queue, shared_context, shared_queue
from cffi_cl._runtime.device import Device, Identity
from cffi_cl._runtime.platform import Platform
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.selection import devices, platforms
from cffi_cl._runtime.wrapper import find_open
from cffi_cl.errors import DeviceNotFound


def platform(name: str) -> Platform:
    for candidate in platforms():
        if candidate.name == name:
            return candidate
    raise DeviceNotFound(
        f"the pickle is of the platform {name!r}, and here there are {platforms()}"
    )


def device(identity: Identity) -> Device:
    if found := _find(identity):
        return found
    raise DeviceNotFound(f"the pickle is of the device {identity}, and here there are {devices()}")


def _find(identity: Identity) -> Device | None:
    return next((d for d in devices() if d._identity == tuple(identity)), None)


def context(token: bytes, identities: list[Identity]) -> Context:
    """The original in the process that has it. Elsewhere, this process's own for those devices."""
    found = _context(token, identities)
    _ = found.reference_count  # Never cached, so one that a fork left behind raises ForkError.
    return found


def _context(token: bytes, identities: list[Identity]) -> Context:
    if isinstance(original := find_open(token), Context):
        return original
    found = tuple(filter(None, map(_find, identities)))
    if len(found) < len(identities) or os.environ.get("CFFI_CL_DEVICE"):
        return default_queue().context
    return shared_context(found)


def queue(token: bytes, owner: Context, index: int, profiling: bool, out_of_order: bool) -> Queue:
    if isinstance(original := find_open(token), Queue):
        return original
    return shared_queue(owner, owner.devices[index % len(owner.devices)], profiling, out_of_order)
