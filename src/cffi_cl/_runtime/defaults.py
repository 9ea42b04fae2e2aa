"""The context and queues that a process keeps for what is given none: arrays, and pickles."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from cffi_cl._runtime.context import Context
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.selection import select_device

_Kept = TypeVar("_Kept", Context, Queue)

_lock = threading.RLock()
_known: weakref.WeakValueDictionary[object, Any] = weakref.WeakValueDictionary()


class _Held:
    """Holds them until memory runs out or leaks are counted; after that, only their users do."""

    def __init__(self) -> None:
        self.wrappers: dict[object, object] = {}

    def clear(self) -> None:
        self.wrappers.clear()


_held = _Held()


def _kept(key: object, make: Callable[[], _Kept]) -> _Kept:
    with _lock:
        found: _Kept | None = _known.get(key)
        if found is None or found.closed:
            found = _known[key] = make()
            found._state.caches.add(_held)
        _held.wrappers[key] = found
        return found


def shared_context(devices: tuple[Device, ...]) -> Context:
    return _kept(devices, lambda: Context(devices))


def shared_queue(context: Context, device: Device, profiling: bool, out_of_order: bool) -> Queue:
    key = (id(context), device, profiling, out_of_order)
    return _kept(
        key, lambda: Queue(context, device, profiling=profiling, out_of_order=out_of_order)
    )


def queue_on(device: Device) -> Queue:
    return shared_queue(shared_context((device,)), device, False, False)


def default_queue() -> Queue:
    return _kept(None, lambda: queue_on(select_device()))
