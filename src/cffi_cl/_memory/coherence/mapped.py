"""Memory that the host has while it is mapped, and a device while it is not.

It is mapped whenever the host can know that the commands on it have ended. Only an event tells
that, so a queue maps what it has unmapped before its next event at the latest.
"""

from __future__ import annotations

import weakref
from typing import Any

from cffi_cl._generated.constants import CL_MAP_READ, CL_MAP_WRITE
from cffi_cl._runtime.event import Event
from cffi_cl._runtime.submission.submitter import MAP, MARKER, Submitter, Unmapped, receipt

READ_WRITE = CL_MAP_READ | CL_MAP_WRITE

_Step = tuple[str, tuple[Any, ...]]


class Mapped:
    """A `Mover`. Its methods are called under the context's coherence lock."""

    may_stay = False
    """Whether it is left unmapped after a command that has no event."""

    def __init__(self, map_step: _Step, unmap_step: _Step, is_mapped: bool) -> None:
        self._map_step, self._unmap_step = map_step, unmap_step
        self._returned: Event | None = None
        self._holder: Submitter | None = None
        """The submitter that must map it."""
        self._last_move = (not is_mapped, receipt())
        """Whether that was a map, and its receipt. A move counts only if the driver took it."""

    @property
    def _is_mapped(self) -> bool:
        is_map, taken = self._last_move
        return is_map == bool(taken[0])

    def send(self, submitter: Submitter, after: list[Event], written: bool) -> list[Event]:
        if self._holder and self._holder is not submitter:
            self._holder.remap()
        # Listed from the start, so that it is mapped again wherever this is interrupted.
        self._holder = submitter
        listed: Unmapped = self
        submitter.unmapped.setdefault(weakref.ref(listed, submitter.unmapped.pop))
        submitter.queue_state.last = None
        if not self._is_mapped:
            return after
        unmapped = self._move(submitter, False, after + self._awaited(submitter))
        return [] if submitter.queue_state.in_order else [unmapped]

    def fetch(self, submitter: Submitter, after: list[Event], written: bool) -> Event:
        if not (after or submitter.queue_state.in_order):
            after = [submitter.enqueue(MARKER, (), remaps=False)]
        if self._is_mapped:
            self._returned = submitter.enqueue(MARKER, (), after, remaps=False)
        else:
            self._returned = self._move(submitter, True, after)
        submitter.unmapped.pop(weakref.ref(self), None)
        self._holder = None
        return self._returned

    def _move(self, submitter: Submitter, is_map: bool, after: list[Event]) -> Event:
        function, arguments = self._map_step if is_map else self._unmap_step
        self._last_move = (is_map, out := receipt())
        if function == MAP:
            return submitter.enqueue_map(arguments, after, out, remaps=False)[1]
        return submitter.enqueue(function, arguments, after, out=out, remaps=False)

    def _awaited(self, submitter: Submitter) -> list[Event]:
        """Also between commands that only read it, and on other queues."""
        last, queue = self._returned, submitter.queue_state
        is_implied = last is not None and last._queue_state is queue and queue.in_order
        return [] if last is None or is_implied or last.done else [last]
