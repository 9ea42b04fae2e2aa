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
from cffi_cl._runtime.keeper import Keeper, on_death
from cffi_cl._runtime.lane import Lane


class HandOver:
    """A `Shuttle`. Its methods are called under the keeper's `shuttling` lock."""

    def __init__(self, keeper: Keeper, block: CData, nbytes: int) -> None:
        self._pointer, self._nbytes = ffi.cast("void *", block), nbytes
        self._returned: Event | None = None
        self.holder: Lane | None = None
        """The lane that it was left with, on which a command needs no move."""
        on_death(self, keeper.retire, block, nbytes)

    def send(self, lane: Lane, after: list[Event]) -> list[Event]:
        if self.holder is lane:
            self._leave(lane)
            return after
        if self.holder:
            self.holder.settle()
        after = after + self._awaited(lane)
        if not lane.track.in_order:
            return [lane.enqueue("clEnqueueSVMUnmap", (self._pointer,), after)]
        lane.submit("clEnqueueSVMUnmap", (self._pointer,), after)
        return []

    def fetch(self, lane: Lane, after: list[Event], written: bool) -> Event:
        arguments = (False, CL_MAP_READ | CL_MAP_WRITE, self._pointer, self._nbytes)
        self._returned = lane.enqueue("clEnqueueSVMMap", arguments, after)
        if self.holder:
            self._leave(lane)
        return self._returned

    def is_free_for(self, lane: Lane) -> bool:
        """Whether it can go to a lane and stay there with no event, which would fetch others."""
        return lane.may_owe() and not (self.holder or self._awaited(lane))

    def _awaited(self, lane: Lane) -> list[Event]:
        """Also between commands that only read it, and on other queues."""
        last = self._returned
        if last is None or (last._track is lane.track and lane.track.in_order) or last.done:
            return []
        return [last]

    def stay(self, lane: Lane) -> None:
        """Instead of `fetch`: leave that to the lane."""
        self.holder = lane
        lane.owed[weakref.ref(self, lane.owed.pop)] = None
        lane.track.last = None  # Also if another thread's event has come in between.

    def _leave(self, lane: Lane) -> None:
        self.holder = None
        del lane.owed[weakref.ref(self)]


def leave_with(lane: Lane, *shuttles: HandOver) -> None:
    """Ahead of a command with no event. Each is with the lane already, or is free for it."""
    sent = []
    try:
        for shuttle in dict.fromkeys(shuttles):
            shuttle.send(lane, [])
            sent.append(shuttle)
    finally:
        for shuttle in sent:
            shuttle.stay(lane)
