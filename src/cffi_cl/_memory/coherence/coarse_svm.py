"""Passes coarse-grained SVM between the host and the device, which cannot both have it.

It is the host's whenever the host can know that the commands on it have ended. Only an event tells
that, so it stays with a queue until that queue's next event: NVIDIA's driver moves all of it each
time that it changes hands.
"""

from __future__ import annotations

import weakref
from typing import cast

from cffi_cl._base.implementation import CData
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.constants import CL_MAP_READ, CL_MAP_WRITE
from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.event import Event
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.submission.submitter import MARKER, OnDevice, Submitter, receipt


class CoarseSvm:
    """A `Mover`. Its methods are called under the context's coherence lock."""

    def __init__(self, state: ContextState, block: CData, nbytes: int) -> None:
        self._pointer, self._nbytes = ffi.cast("void *", block), nbytes
        self._returned: Event | None = None
        self._holder: Submitter | None = None
        """The submitter that must return it."""
        self._last_move = (True, receipt())
        """Whether that was a map, and its receipt. A move counts only if the driver took it."""
        on_death(self, state.deferred.retire, block, nbytes)

    @property
    def _is_mapped(self) -> bool:
        is_map, taken = self._last_move
        return is_map == bool(taken[0])

    def send(self, submitter: Submitter, after: list[Event], written: bool) -> list[Event]:
        if self._holder and self._holder is not submitter:
            self._holder.return_svm()
        # Listed from the start, so that it returns wherever this is interrupted.
        self._holder = submitter
        submitter.svm_on_device.setdefault(
            weakref.ref(cast("OnDevice", self), submitter.svm_on_device.pop)
        )
        submitter.queue_state.last = None
        if not self._is_mapped:
            return after
        after = after + self._awaited(submitter)
        unmapped = self._move(submitter, False, (self._pointer,), after)
        return [] if submitter.queue_state.in_order else [unmapped]

    def fetch(self, submitter: Submitter, after: list[Event], written: bool) -> Event:
        if not (after or submitter.queue_state.in_order):
            after = [submitter.enqueue(MARKER, (), returns_svm=False)]
        if self._is_mapped:
            self._returned = submitter.enqueue(MARKER, (), after, returns_svm=False)
        else:
            arguments = (False, CL_MAP_READ | CL_MAP_WRITE, self._pointer, self._nbytes)
            self._returned = self._move(submitter, True, arguments, after)
        submitter.svm_on_device.pop(weakref.ref(self), None)
        self._holder = None
        return self._returned

    def _move(
        self, submitter: Submitter, is_map: bool, arguments: tuple[object, ...], after: list[Event]
    ) -> Event:
        self._last_move = (is_map, out := receipt())
        function = "clEnqueueSVMMap" if is_map else "clEnqueueSVMUnmap"
        return submitter.enqueue(function, arguments, after, out=out, returns_svm=False)

    def _awaited(self, submitter: Submitter) -> list[Event]:
        """Also between commands that only read it, and on other queues."""
        last, queue = self._returned, submitter.queue_state
        is_implied = last is not None and last._queue_state is queue and queue.in_order
        return [] if last is None or is_implied or last.done else [last]
