"""Passes coarse-grained SVM between the host and the device, which cannot both have it.

It is the host's whenever the host can know that the commands on it have ended. Only an event tells
that, so it stays with a queue until that queue's next event: NVIDIA's driver moves all of it each
time that it changes hands.
"""

from __future__ import annotations

import weakref

from cffi_cl._base.implementation import CData
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.constants import CL_MAP_READ, CL_MAP_WRITE
from cffi_cl._runtime.event import Event
from cffi_cl._runtime.lifetime.deferred_release import Keeper, on_death
from cffi_cl._runtime.submission.submitter import MARKER, Lane, receipt


class HandOver:
    """A `Shuttle`. Its methods are called under the keeper's `shuttling` lock."""

    def __init__(self, keeper: Keeper, block: CData, nbytes: int) -> None:
        self._pointer, self._nbytes = ffi.cast("void *", block), nbytes
        self._returned: Event | None = None
        self._holder: Lane | None = None
        """The lane that owes it."""
        self._last_move = (True, receipt())
        """Whether that was a map, and its receipt. A move counts only if the driver took it."""
        on_death(self, keeper.retire, block, nbytes)

    @property
    def _is_mapped(self) -> bool:
        is_map, taken = self._last_move
        return is_map == bool(taken[0])

    def send(self, lane: Lane, after: list[Event], written: bool) -> list[Event]:
        if self._holder and self._holder is not lane:
            self._holder.settle()
        # Owed from the start, so that it returns wherever this is interrupted.
        self._holder = lane
        lane.owed.setdefault(weakref.ref(self, lane.owed.pop))
        lane.track.last = None
        if not self._is_mapped:
            return after
        after = after + self._awaited(lane)
        unmapped = self._move(lane, False, (self._pointer,), after)
        return [] if lane.track.in_order else [unmapped]

    def fetch(self, lane: Lane, after: list[Event], written: bool) -> Event:
        if not (after or lane.track.in_order):
            after = [lane.enqueue(MARKER, (), settles=False)]
        if self._is_mapped:
            self._returned = lane.enqueue(MARKER, (), after, settles=False)
        else:
            arguments = (False, CL_MAP_READ | CL_MAP_WRITE, self._pointer, self._nbytes)
            self._returned = self._move(lane, True, arguments, after)
        lane.owed.pop(weakref.ref(self), None)
        self._holder = None
        return self._returned

    def _move(
        self, lane: Lane, is_map: bool, arguments: tuple[object, ...], after: list[Event]
    ) -> Event:
        self._last_move = (is_map, out := receipt())
        function = "clEnqueueSVMMap" if is_map else "clEnqueueSVMUnmap"
        return lane.enqueue(function, arguments, after, out=out, settles=False)

    def _awaited(self, lane: Lane) -> list[Event]:
        """Also between commands that only read it, and on other queues."""
        last = self._returned
        if last is None or (last._track is lane.track and lane.track.in_order) or last.done:
            return []
        return [last]
