"""What array operations tell the fused calls that are in progress.

A fused call defers operations, and may be replayed without its Python. So whatever uses an array's
memory at once first calls one of these, if there are any `OPEN_TRACES`.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

if TYPE_CHECKING:
    from cffi_cl._memory.host.ndarrays import HostArray
    from cffi_cl._program.kernel import Kernel
    from cffi_cl.array._object.array_object import Array


class Tracer(Protocol):
    is_paused: bool
    """While it does work of its own."""

    def defer(self, how: Any, values: Sequence[Any]) -> Any: ...
    def flush_for_other_thread(self, arrays: Sequence[Any]) -> None: ...
    def allocated(self, array: Array) -> None: ...
    def uploaded(self, array: Array, host: HostArray) -> None: ...
    def launcher(self, kernel: Kernel, arrays: Sequence[Array]) -> Callable[..., None]: ...
    def host_step(self, action: Callable[..., None], arrays: Sequence[Array]) -> None: ...
    def read(self) -> None: ...
    def share(self) -> None: ...


OPEN_TRACES: dict[int, Tracer] = {}
"""By thread."""


class Deferred:
    """In place of the buffer of a result that has yet to be computed."""

    __slots__ = ("arrays", "computed")

    def __init__(self, array: Array) -> None:
        self.arrays = [weakref.ref(array)]
        """The result and its views. If all are gone, it need never have memory."""
        self.computed: Array | None = None

    def add(self, view: Array) -> None:
        self.arrays.append(weakref.ref(view))
        if self.computed is not None:  # By another thread, just now.
            self.become(self.computed)

    def become(self, computed: Array) -> None:
        self.computed = computed
        for reference in self.arrays:
            if (array := reference()) is not None:
                array._holder, array._buffer = computed, computed._buffer

    def __getattr__(self, name: str) -> NoReturn:
        raise RuntimeError("this array was never computed: its fused call was cut short")


def trace_for(values: Sequence[Any]) -> Tracer | None:
    """This thread's trace, once those of other threads have caught up with the arrays."""
    own = OPEN_TRACES.get(get_ident())
    if own is None or (len(OPEN_TRACES) > 1 and not own.is_paused):
        for other in OPEN_TRACES.copy().values():
            if other is not own:
                other.flush_for_other_thread(values)
    return own


def after_allocation(array: Array) -> None:
    if trace := OPEN_TRACES.get(get_ident()):
        trace.allocated(array)


def after_upload(array: Array, host: HostArray) -> None:
    if trace := OPEN_TRACES.get(get_ident()):
        trace.uploaded(array, host)


def before_launch(kernel: Kernel, arrays: Sequence[Array]) -> Callable[..., None]:
    """What to launch it with. `arrays` are in the order of their buffers among its arguments.

    Each buffer is followed there by its offset. Arrays that are made after this call are left out.
    """
    trace = trace_for(arrays)
    return trace.launcher(kernel, arrays) if trace else kernel.__call__


def before_read(array: Array) -> None:
    """Before Python learns anything of an array's elements."""
    if trace := trace_for((array,)):
        trace.read()


def before_sharing(array: Array) -> None:
    """Before memory goes to what may use it at any time, unseen."""
    if trace := trace_for((array,)):
        trace.share()


def host_step(action: Callable[..., None], *arrays: Array) -> None:
    """Call `action(*arrays)`, now and in each replay. It may only write those arrays, or raise."""
    if OPEN_TRACES and (trace := trace_for(arrays)):
        trace.host_step(action, arrays)
    else:
        action(*arrays)
