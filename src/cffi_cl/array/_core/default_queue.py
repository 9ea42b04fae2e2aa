"""Which queue gets the arrays that are made without `device=`, where the user has said."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from cffi_cl._runtime.pyopencl_objects import type_name
from cffi_cl._runtime.queue import Queue

__all__ = ["set_default_device", "using"]

_using = ContextVar[Queue | None]("cffi_cl.array.using", default=None)
_of_process: Queue | None = None


def chosen_queue() -> Queue | None:
    return _using.get() or _of_process


def checked_queue(device: object) -> Queue:
    if not isinstance(device, Queue):
        raise TypeError(
            f"an array's device= takes a Queue, not {type_name(device)}. "
            "For a new one, write cl.Queue(device=cl.select_device(...))"
        )
    return device


@contextlib.contextmanager
def using(device: Queue) -> Iterator[Queue]:
    """Within a `with` block, put the arrays that are made without `device=` on a queue.

    It holds for this thread or asyncio task alone. Libraries such as SciPy make arrays of their
    own, so call them inside it if your arrays are not on the default queue.

    Parameters
    ----------
    device
        An in-order queue, which the `with` statement also gives.

    Examples
    --------
    >>> with xp.using(cl.Queue()) as other:
    ...     xp.zeros(3).device == other
    True
    """
    before = _using.get()
    try:
        _using.set(checked_queue(device))
        yield device
    finally:
        _using.set(before)


def set_default_device(device: Queue | None) -> None:
    """Choose the queue of arrays that are made without `device=`, in every thread.

    `using` takes precedence. None brings back the queue on `cl.select_device()`.
    """
    global _of_process
    _of_process = None if device is None else checked_queue(device)
