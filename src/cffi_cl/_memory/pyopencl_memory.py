"""PyOpenCL's buffers and arrays as ours, over the same memory."""

from __future__ import annotations

import sys
from typing import Any

from cffi_cl._driver import calls
from cffi_cl._generated.constants import CL_COMPLETE
from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.memory_object import MemoryObject
from cffi_cl._memory.storage import Storage, kind_of
from cffi_cl._runtime.event import Event
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.pyopencl_objects import is_pyopencl
from cffi_cl._runtime.submission.submitter import Submitter, as_events


def is_pyopencl_array(value: object) -> bool:
    return is_pyopencl(value, "Array", "pyopencl.array")


def is_pyopencl_memory(value: object) -> bool:
    return is_pyopencl(value, "MemoryObjectHolder")


class _Loan:
    """Outlives every view of their memory, which may go back to a pool or belong to an array."""


def adopt(theirs: Any) -> Any:
    """An untyped `Buffer`, or an image or a pipe."""
    if not is_pyopencl_memory(theirs):
        raise TypeError(f"got an array in {type(theirs).__name__} memory, which is no buffer")
    ours = MemoryObject.from_int_ptr(theirs.int_ptr)
    storage, host = ours._argument, getattr(theirs, "hostbuf", None)
    if storage.kind.is_protected and host is not None and not memoryview(host).readonly:
        old = storage.kind
        storage.kind = kind_of(old.context, old.form, None, old.rows, old.access, old.alignment)
    if host is not None or not is_pyopencl(theirs, "MemoryObject"):
        storage.loan = _Loan()
        on_death(storage.loan, ours._state.deferred.retire, theirs, 0)
    return ours


def adopt_array(array: Any) -> Buffer:
    """A buffer of an array's elements, for a kernel. Launches take turns with their commands."""
    if not array.flags.forc:
        raise ValueError("got a strided view, and a kernel sees only contiguous elements")
    window: Buffer = adopt(array.base_data)
    if array.offset:
        try:
            window = window.sub_buffer(array.offset, array.nbytes)
        except ValueError as error:
            raise ValueError(f"got a slice, and {str(error).rstrip('.')}") from None
    shape = array.shape if array.flags.c_contiguous else array.shape[::-1]
    buffer = window._alias(shape, array.dtype)
    turns = buffer._argument.turns = Storage(calls.NULL, buffer._argument.kind, 0, object())
    turns.mover = ArrayTurns(array)
    return buffer


class ArrayTurns:
    """A `Mover` that moves nothing. It orders commands with an array's events and queue."""

    def __init__(self, array: Any) -> None:
        self._array, self._library = array, sys.modules["pyopencl"]

    def _other_queue(self, submitter: Submitter) -> Any:
        """The array's, unless the order of ours already covers it."""
        queue, ours = self._array.queue, submitter.queue_state
        is_ours = queue is not None and queue.int_ptr == calls.address_of(ours.handle)
        return None if is_ours and ours.in_order else queue

    def send(self, submitter: Submitter, after: list[Event], written: bool) -> list[Event]:
        pending = [e for e in self._array.events if e.command_execution_status != CL_COMPLETE]
        if (queue := self._other_queue(submitter)) is not None:
            # A kernel that was given its `.data` leaves no event on the array.
            pending.append(self._library.enqueue_marker(queue))
            queue.flush()
        elif (queue := self._array.queue) is not None:
            pending = [event for event in pending if event.command_queue != queue]
        return after + as_events(pending)

    def fetch(self, submitter: Submitter, after: list[Event], written: bool) -> None:
        events = [self._library.Event.from_int_ptr(calls.address_of(e._watched)) for e in after]
        submitter.queue_state.flush()
        if (queue := self._other_queue(submitter)) is not None:
            self._library.enqueue_barrier(queue, wait_for=events)
        for event in events:
            self._array.add_event(event)
