"""Enqueues commands that use memory, with whatever must go before and after them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from cffi_cl._memory.coherence.coarse_svm import HandOver
from cffi_cl._memory.storage import Shuttle, Storage
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.lifetime.deferred_release import Keeper
from cffi_cl._runtime.queue import Queue, lane_of
from cffi_cl._runtime.submission.recorder import Recorder
from cffi_cl._runtime.submission.submitter import MARKER, Lane, as_events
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
        else:
            self._in_turn(shuttles, lane, wait_for, needs_event=False)

    def enqueue(self, lane: Lane, wait_for: WaitFor = None) -> Event:
        if not self.steps:
            return lane.enqueue(MARKER, (), wait_for)
        shuttles = self._check(lane)
        if len(self.steps) == 1 and not shuttles:
            return lane.enqueue(*self.steps[0], wait_for, self.label)
        event = self._in_turn(shuttles, lane, wait_for, needs_event=True)
        assert event is not None
        return event

    def _in_turn(
        self, shuttles: dict[Shuttle, bool], lane: Lane, wait_for: WaitFor, needs_event: bool
    ) -> Event | None:
        if not shuttles:
            return self._steps_after(lane, as_events(wait_for), settles=True)
        sent: dict[Shuttle, bool] = {}
        # Another thread's commands must not come between ours.
        with lane.keeper.shuttling, lane.track.lock:
            try:
                return self._between(shuttles, sent, lane, as_events(wait_for), needs_event)
            except BaseException as error:
                # However far it came, the memory returns once that much has ended.
                after = [] if lane.track.in_order else [lane.enqueue(MARKER, (), settles=False)]
                _fetch(sent, lane, after)
                lane.settle()
                if isinstance(error, Error) and not lane.track.dependency:
                    lane.finish()  # The user has no event, and takes the memory for the host's.
                raise

    def _between(
        self,
        shuttles: dict[Shuttle, bool],
        sent: dict[Shuttle, bool],
        lane: Lane,
        after: list[Event],
        needs_event: bool,
    ) -> Event | None:
        coarse = [shuttle for shuttle in shuttles if type(shuttle) is HandOver]
        # It stays on the device if the host cannot tell when the command ends.
        stays = len(coarse) == len(shuttles) and not (needs_event or after) and lane.may_owe()
        if not stays:
            lane.settle()
        # Coarse SVM last, because any other command on the lane returns it.
        for shuttle in sorted(shuttles, key=coarse.__contains__):
            after = shuttle.send(lane, after, shuttles[shuttle])
            sent[shuttle] = shuttles[shuttle]
        if stays and not after:
            for step in self.steps:
                lane.submit(*step, None, self.label, settles=False)
            return None
        main = self._steps_after(lane, after, settles=False)
        if last := _fetch(sent, lane, [main]):
            last = last.new_ref()  # The shuttle may go on holding its own.
            last._timed = main
        return last or main

    def _steps_after(self, lane: Lane, after: list[Event], settles: bool) -> Event:
        first = last = lane.enqueue(*self.steps[0], after, self.label, settles=settles)
        for step in self.steps[1:]:
            last = lane.enqueue(*step, [last], self.label, settles=settles)
            last._first = first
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
        if lane.keeper.mappings:
            check_unmapped(lane, self.reads, self.writes)
        shuttles = {}
        for storage in self.reads:
            if storage.shuttle:
                shuttles[storage.shuttle] = False
        for storage in self.writes:
            if storage.shuttle:
                shuttles[storage.shuttle] = True
        return shuttles


def _fetch(sent: dict[Shuttle, bool], lane: Lane, after: list[Event]) -> Event | None:
    last = None
    for shuttle, is_written in reversed(sent.items()):
        if fetched := shuttle.fetch(lane, after, is_written):
            last, after = fetched, [fetched]
    return last


def check_unmapped(lane: Lane, reads: Sequence[Storage], writes: Sequence[Storage]) -> None:
    for window, is_written in lane.keeper.mappings.copy().values():
        for storage in (*writes, *reads) if is_written else writes:
            if storage.overlaps(0, storage.nbytes, window, 0, window.nbytes):
                raise ValueError(
                    "this memory is mapped, and a device may not see the host's changes or may "
                    "lose its own. Move the command after the `with ... map()` block."
                )
