"""Enqueues commands that use memory, with whatever must go before and after them."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, TypeAlias

from cffi_cl._memory.hand_over import HandOver
from cffi_cl._memory.storage import Shuttle, Storage
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.keeper import Keeper
from cffi_cl._runtime.lane import MARKER, Lane, as_events
from cffi_cl._runtime.queue import Queue, lane_of
from cffi_cl._runtime.recorder import Recorder
from cffi_cl.errors import Error

Step: TypeAlias = "tuple[str, tuple[Any, ...]]"
"""A `clEnqueue*` function, and its arguments between the queue and the wait list."""


class Command:
    """Steps that run in order, and the memory that they read and write."""

    __slots__ = ("label", "reads", "steps", "writes")

    def __init__(
        self,
        steps: Sequence[Step],
        reads: Sequence[Storage] = (),
        writes: Sequence[Storage] = (),
        label: str = "",
    ) -> None:
        self.steps, self.reads, self.writes, self.label = steps, reads, writes, label

    def submit(self, lane: Lane, wait_for: WaitFor = None) -> None:
        """Enqueue it with no event, if it can do without."""
        if not self.steps:
            if wait_for:
                self.enqueue(lane, wait_for)
            return
        shuttles = self._check(lane)
        if len(self.steps) == 1 and not shuttles:
            function, arguments = self.steps[0]
            lane.submit(function, arguments, wait_for, self.label)
        elif wait_for or not (shuttles and self._left_on_device(shuttles, lane)):
            self._in_turn(shuttles, lane, wait_for)

    def _left_on_device(self, shuttles: dict[Shuttle, bool], lane: Lane) -> bool:
        """Submit it without fetching its memory back, if the host cannot tell when it ends."""
        staying = [shuttle for shuttle in shuttles if type(shuttle) is HandOver]
        if len(staying) < len(shuttles) or not lane.may_owe():
            return False
        sent, is_refused = [], False
        with lane.keeper.shuttling:
            try:
                for shuttle in staying:
                    shuttle.send(lane, [])
                    sent.append(shuttle)
                for step in self.steps:
                    lane.submit(*step)
            except Error:
                is_refused = True
                raise
            finally:
                for shuttle in sent:
                    shuttle.stay(lane)
                if is_refused:
                    lane.repay()
        return True

    def enqueue(self, lane: Lane, wait_for: WaitFor = None) -> Event:
        if not self.steps:
            return lane.enqueue(MARKER, (), wait_for)
        shuttles = self._check(lane)
        if len(self.steps) == 1 and not shuttles:
            return lane.enqueue(*self.steps[0], wait_for, self.label)
        return self._in_turn(shuttles, lane, wait_for)

    def _in_turn(self, shuttles: dict[Shuttle, bool], lane: Lane, wait_for: WaitFor) -> Event:
        # Another thread's moves of the same memory must not come between ours.
        with lane.keeper.shuttling if shuttles else contextlib.nullcontext():
            return self._between(shuttles, lane, as_events(wait_for))

    def _between(self, shuttles: dict[Shuttle, bool], lane: Lane, after: list[Event]) -> Event:
        sent = []
        last, is_refused = None, False
        try:
            for shuttle in shuttles:
                after = shuttle.send(lane, after)
                sent.append(shuttle)
            for step in self.steps:
                main = lane.enqueue(*step, after, self.label)
                after = [main]
        except Error:
            is_refused = True
            raise
        finally:
            for shuttle in sent:
                if fetched := shuttle.fetch(lane, after, shuttles[shuttle]):
                    last, after = fetched, [fetched]
            if is_refused and last and not lane.track.unset_gates():
                last.wait()  # The user has no event, and takes the memory for the host's.
        if last is None:
            return main
        last = last.new_ref()  # The shuttle may go on holding its own.
        last._timed = main
        return last

    def run(self, queue: Queue | Recorder, keeper: Keeper, wait_for: WaitFor) -> None:
        """Submit it to a user's queue, or add it to their recording."""
        if type(queue) is Queue and queue._lane.keeper is keeper:
            self.submit(queue._lane, wait_for)
        elif isinstance(queue, Recorder):
            queue._lane_in(keeper, "memory")
            queue._record(self, wait_for)
        else:
            self.submit(lane_of(queue, keeper, "memory"), wait_for)

    def _check(self, lane: Lane) -> dict[Shuttle, bool]:
        """Its shuttles, each with whether its memory is written."""
        if lane.track.mappings:
            check_unmapped(lane, self.reads, self.writes)
        shuttles = {}
        for storage in self.reads:
            if storage.shuttle:
                shuttles[storage.shuttle] = False
        for storage in self.writes:
            if storage.shuttle:
                shuttles[storage.shuttle] = True
        return shuttles


def check_unmapped(lane: Lane, reads: Sequence[Storage], writes: Sequence[Storage]) -> None:
    for window, is_written in list(lane.track.mappings):
        for storage in (*writes, *reads) if is_written else writes:
            if storage.overlaps(0, storage.nbytes, window, 0, window.nbytes):
                raise ValueError(
                    "this memory is mapped, and a device may not see the host's changes or may "
                    "lose its own. Move the command after the `with ... map()` block."
                )
