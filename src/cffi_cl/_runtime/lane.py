"""Puts commands on a queue: wait lists, events and bookkeeping, in one place for all of them."""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from collections.abc import Callable
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL, new
from cffi_cl._driver.native import OCLGRIND
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.constants import CL_MEM_OBJECT_ALLOCATION_FAILURE
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.event import Event, UserEvent, WaitFor, failure_of
from cffi_cl._runtime.keeper import Keeper, on_death
from cffi_cl._runtime.roster import Roster
from cffi_cl._runtime.track import Gate, Track
from cffi_cl._runtime.watcher import WATCHER
from cffi_cl.errors import check, error_for

_EVENT_POINTER = ffi.typeof("cl_event *")
MARKER, BARRIER = "clEnqueueMarkerWithWaitList", "clEnqueueBarrierWithWaitList"


class Lane:
    """A queue's way to the driver. Only its `Queue`, calls in progress and `owed` hold it."""

    __slots__ = (
        "__weakref__",
        "_barrier",
        "_is_settling",
        "context_handle",
        "device",
        "keeper",
        "owed",
        "queues",
        "staging",
        "track",
    )

    def __init__(self, keeper: Keeper, context_handle: CData, device: Device, track: Track) -> None:
        self.keeper = keeper
        self.context_handle = context_handle
        self.device = device
        self.track = track
        self.queues: Roster[Any] = Roster()
        self.staging: Any = None
        self.owed: dict[weakref.ref[Any], None] = {}
        """The shuttles whose memory must be the host's again before any later event ends."""
        self._is_settling = False
        self._barrier: Event | None = None
        keeper.tracks[track] = None
        keeper.unmarked += 1
        on_death(self, keeper.depart, track)

    def submit(
        self, function: str, arguments: tuple[Any, ...], wait_for: WaitFor = None, label: str = ""
    ) -> None:
        """Enqueue a command. `arguments` are those between the queue and the wait list."""
        track = self.track
        if wait_for or not track.direct:
            self.enqueue(function, arguments, wait_for, label)
            return
        arguments = (track.handle, *arguments, 0, NULL, NULL)
        call = getattr(track.api, function)
        try:
            if status := call(*arguments):
                self.retry(status, function, call, arguments)
        finally:
            track.last = None

    def submit_all(self, calls: list[tuple[Any, ...]], functions: list[str]) -> None:
        """Enqueue commands that are spelled out as `(callable, *arguments)`, on a direct track."""
        try:
            for index, status in enumerate(itertools.starmap(operator.call, calls)):
                if status:
                    self.retry(status, functions[index], calls[index][0], calls[index][1:])
        finally:
            self.track.last = None

    def enqueue(
        self,
        function: str,
        arguments: tuple[Any, ...],
        wait_for: WaitFor = None,
        label: str = "",
        through: Callable[..., int] | None = None,
    ) -> Event:
        """Enqueue a command, and return its event. `through` adapts a function of another shape."""
        if self.owed:
            self.settle()
        track = self.track
        event = object.__new__(Event)
        event._track = track
        out = new(_EVENT_POINTER)
        if wait_for and track.in_order:
            wait_for = self._not_implied(wait_for)
        elif wait_for and function in (MARKER, BARRIER):
            wait_for = self._behind_barrier(as_events(wait_for))
        covers_all = track.in_order or (not wait_for and function in (MARKER, BARRIER))
        if is_plain := not wait_for and track.direct:
            arguments = (track.handle, *arguments, 0, NULL, out)
        else:
            handles, gates = self._wait_list(wait_for)
            if gates and self.keeper.unwaited_write is True:
                # A later marker would also wait for the gate, which the write does not.
                self.keeper.unwaited_write = [self.enqueue(MARKER, ())]
            track.pass_behind(gates)
            event._gates = track.gates if covers_all else gates
            arguments = (track.handle, *arguments, len(handles), handles or NULL, out)
        track.last = event._mark = mark = out if covers_all else None
        call = through or getattr(track.api, function)
        try:
            if status := call(*arguments):
                self.retry(status, function, call, arguments)
        finally:
            # Another thread may have left memory on the device meanwhile: that is not idle.
            if track.last is not mark or self.owed:
                track.last = None
        event._own(self.keeper, out[0])
        if not is_plain:
            for gate in track.gates:
                gate.dependents.append(event._handle)
            if track.log is not None:
                track.log.append((function, label, event.new_ref()))
        return event

    def may_owe(self) -> bool:
        """Whether the host could not tell when a command with no event ends."""
        track = self.track
        return track.direct and track.in_order and not track.is_lent

    def settle(self) -> None:
        """Enqueue the return of what is owed."""
        if not self.owed:
            return
        with self.keeper.shuttling:
            if self._is_settling:  # Each return has an event of its own.
                return
            try:
                self._is_settling = True
                for reference in self.owed.copy():
                    if shuttle := reference():
                        shuttle.fetch(self, [], True)
            finally:
                self._is_settling = False

    def repay(self) -> None:
        """After a command was refused: the user takes its memory for the host's."""
        if self.owed and not (self._is_settling or self.track.gates):
            self.finish()

    def barrier(self, wait_for: WaitFor) -> Event:
        event = self.enqueue(BARRIER, (), wait_for)
        if not self.track.in_order:
            self._barrier = event.new_ref()
        return event

    def run_briefly(self, function: str, arguments: tuple[Any, ...]) -> None:
        """Make a blocking call on an idle queue, which it leaves idle."""
        handle, call = self.track.handle, getattr(self.track.api, function)
        arguments = (handle, *arguments, 0, NULL, NULL)
        if status := call(*arguments):
            self.retry(status, function, call, arguments)
        if "Write" in function:  # That returns once the host's data is read, maybe not yet stored.
            check(self.track.api.clFinish(handle), "clFinish")
            self.keeper.unmarked += 1

    def retry(
        self, status: int, function: str, call: Callable[..., int], arguments: tuple[Any, ...]
    ) -> None:
        """Raise a command's error, unless it was one of memory and a second try succeeds."""
        # Drivers allocate a buffer's memory when a command first needs it.
        if status == CL_MEM_OBJECT_ALLOCATION_FAILURE:
            self.keeper.reclaim()
            status = call(*arguments)
        if status:
            self.repay()
            raise error_for(status, function)

    def before_wait(self, wait_for: WaitFor) -> WaitFor:
        """The wait list of a command that the host is about to wait for.

        On an out-of-order queue it follows all earlier commands, unless told what to follow.
        """
        self._fence_others()
        if self.track.in_order:
            return wait_for
        return as_events(wait_for) or [self.enqueue(MARKER, ())]

    def _fence_others(self) -> None:
        """Make the coming wait enough to free what is retired, though it leaves no idle context."""
        if self.track.is_lent or len(self.keeper.tracks) > 1:
            self.keeper.fence()

    def wait(self, event: Event, timeout: float | None = None) -> None:
        event.wait(timeout)
        if gate := self.track.unreported:
            raise failure_of(gate)

    def finish(self, timeout: float | None = None) -> None:
        track = self.track
        if track.last is track.finished and not (track.is_lent or track.unreported):
            self.keeper.after_wait()
        else:
            self._fence_others()
            self.wait(self.enqueue(MARKER, ()), timeout)

    def catch_up(self, wait_for: WaitFor) -> None:
        """Wait for what a command with this wait list would wait for."""
        if wait_for:
            self.wait(self.enqueue(MARKER, (), wait_for))
        else:
            self.finish()

    def relay(self, event: Event, action: Callable[[], object] = int) -> UserEvent:
        """An event that ends once the host has seen `event` end, and has then run `action`."""
        relay = UserEvent._in(self.keeper, self.context_handle)

        def pass_on() -> None:
            try:
                action()
            finally:
                relay.complete()

        if self.device.platform.name == OCLGRIND:  # No other thread gets in while it flushes.
            event.wait()
            pass_on()
        else:
            event._when_done(functools.partial(WATCHER.run, pass_on))
        return relay

    def _not_implied(self, wait_for: WaitFor) -> WaitFor:
        """Nothing, if an in-order queue's own earlier commands are all that is waited for."""
        if type(wait_for) is not list:
            return wait_for
        for event in wait_for:
            if type(event) is not Event or event._track is not self.track or event._gates:
                return wait_for
            event._handle  # noqa: B018  Raises if it is closed.
        return None

    def _behind_barrier(self, events: list[Event]) -> list[Event]:
        """PoCL lets such a barrier replace an earlier one, and Intel lets such a marker pass it."""
        barrier = self._barrier
        return [*events, barrier] if events and barrier and not barrier.done else events

    def _wait_list(self, wait_for: WaitFor) -> tuple[list[CData], tuple[Gate, ...]]:
        handles = []
        gates: dict[Gate, None] = {}
        for event in as_events(wait_for):
            handles.append(event._handle)
            if event._keeper is not self.keeper:
                raise ValueError("wait_for holds an event of another context than the queue's")
            if event._track and event._track is not self.track:
                event._track.flush()
            for gate in event._gates:
                # PoCL 3.1 would hold such a command, and its queue, for ever.
                if gate.has_failed:
                    raise failure_of(gate)
                if gate.status is None:
                    gates[gate] = None
        for gate in gates:
            self.keeper.enter_gate(gate)
            if gate.status is not None:  # Another thread has set it meanwhile.
                self.keeper.leave_gate(gate)
        return handles, tuple(gates)


def lanes_of(keeper: Keeper) -> list[Lane]:
    return [lane for held in keeper.shared.valuerefs() if isinstance(lane := held(), Lane)]


def as_events(wait_for: WaitFor) -> list[Event]:
    events = [wait_for] if isinstance(wait_for, Event) else list(wait_for or ())
    for event in events:
        if not isinstance(event, Event):
            cure = ": only the enqueue* methods return one" if event is None else ""
            raise TypeError(f"wait_for takes events, not {type(event).__name__}{cure}")
    return events
