"""Enqueues commands that use memory, with whatever must go before and after them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from cffi_cl._memory.coherence.mapped import Mapped
from cffi_cl._memory.coherence.protocol import Mover
from cffi_cl._memory.storage import Storage
from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.queue import Queue, submitter_of
from cffi_cl._runtime.submission.recorder import Recorder
from cffi_cl._runtime.submission.submitter import MARKER, Submitter, as_events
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

    def submit(self, submitter: Submitter, wait_for: WaitFor = None) -> None:
        """Enqueue it with no event, if it can do without."""
        if not self.steps:
            if wait_for:
                self.enqueue(submitter, wait_for)
            return
        movers = self._check(submitter)
        if len(self.steps) == 1 and not movers:
            function, arguments = self.steps[0]
            submitter.submit(function, arguments, wait_for, self.label)
        else:
            self._in_turn(movers, submitter, wait_for, needs_event=False)

    def enqueue(self, submitter: Submitter, wait_for: WaitFor = None) -> Event:
        if not self.steps:
            return submitter.enqueue(MARKER, (), wait_for)
        movers = self._check(submitter)
        if len(self.steps) == 1 and not movers:
            return submitter.enqueue(*self.steps[0], wait_for, self.label)
        event = self._in_turn(movers, submitter, wait_for, needs_event=True)
        assert event is not None
        return event

    def _in_turn(
        self, movers: dict[Mover, bool], submitter: Submitter, wait_for: WaitFor, needs_event: bool
    ) -> Event | None:
        if not movers:
            return self._steps_after(submitter, as_events(wait_for), remaps=True)
        # Another thread's commands must not come between ours.
        with submitter.context_state.coherence_lock, submitter.queue_state.lock:
            return self._between(movers, submitter, as_events(wait_for), needs_event)

    def _between(
        self, movers: dict[Mover, bool], submitter: Submitter, after: list[Event], needs_event: bool
    ) -> Event | None:
        mapped = [mover for mover in movers if isinstance(mover, Mapped)]
        is_unseen = not (needs_event or after) and submitter.may_stay_unmapped()
        if not (stays := is_unseen and sum(mover.may_stay for mover in mapped) == len(movers)):
            submitter.remap()
        sent = {}
        try:
            # Any other command maps those again. What is written is fetched last, so that it wins.
            for mover in sorted(movers, key=lambda mover: (mover in mapped, not movers[mover])):
                after = mover.send(submitter, after, movers[mover])
                sent[mover] = movers[mover]
            if stays and not after:
                for step in self.steps:
                    submitter.submit(*step, None, self.label, remaps=False)
                return None
            main = self._steps_after(submitter, after, remaps=False)
            last = _fetch(sent, submitter, [main])
        except BaseException as error:
            # However far it came, the memory returns once that much has ended.
            _fetch(sent, submitter, [submitter.enqueue(MARKER, ())])
            if isinstance(error, Error) and not submitter.queue_state.dependency:
                submitter.finish()  # The user has no event to wait for.
            raise
        if last:
            last = last.new_ref()  # The mover may go on holding its own.
            last._timed = main
        return last or main

    def _steps_after(self, submitter: Submitter, after: list[Event], remaps: bool) -> Event:
        first = last = submitter.enqueue(*self.steps[0], after, self.label, remaps=remaps)
        for step in self.steps[1:]:
            last = submitter.enqueue(*step, [last], self.label, remaps=remaps)
            last._first = first
        return last

    def for_recording(self) -> Command:
        """What a recording keeps of it."""
        return self

    def run(self, queue: Queue | Recorder, state: ContextState, wait_for: WaitFor) -> None:
        """Submit it to a user's queue, or add it to their recording."""
        if type(queue) is Queue and queue._submitter.context_state is state:
            self.submit(queue._submitter, wait_for)
        elif isinstance(queue, Recorder):
            queue._submitter_in(state, "memory")
            queue._record(self, wait_for)
        else:
            self.submit(submitter_of(queue, state, "memory"), wait_for)

    def _check(self, submitter: Submitter) -> dict[Mover, bool]:
        """Its movers, each with whether its memory is written."""
        if submitter.queue_state.restrictions:
            check_unmapped(submitter, self.reads, self.writes)
        movers = {}
        for storage in self.reads:
            if storage.mover:
                movers[storage.mover] = False
        for storage in self.writes:
            if storage.mover:
                movers[storage.mover] = True
        return movers


def _fetch(sent: dict[Mover, bool], submitter: Submitter, after: list[Event]) -> Event | None:
    last = None
    for mover, is_written in reversed(sent.items()):
        if fetched := mover.fetch(submitter, after, is_written):
            last, after = fetched, [fetched]
    return last


class OpenMappings(dict[object, tuple[Storage, bool]]):
    """The range of each of a context's, and whether the host may write it."""


def check_unmapped(
    submitter: Submitter, reads: Sequence[Storage], writes: Sequence[Storage]
) -> None:
    for window, is_written in submitter.context_state.attached[OpenMappings].copy().values():
        for storage in (*writes, *reads) if is_written else writes:
            if storage.overlaps(0, storage.nbytes, window, 0, window.nbytes):
                raise ValueError(
                    "this memory is mapped, and a device may not see the host's changes or may "
                    "lose its own. Move the command after the `with ... map()` block."
                )
