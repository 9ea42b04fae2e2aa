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
from cffi_cl._generated.constants import (
    CL_COMPLETE,
    CL_MEM_OBJECT_ALLOCATION_FAILURE,
    CL_OUT_OF_HOST_MEMORY,
)
from cffi_cl._process.exit import refuse_daemon_threads
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.event import Event, UserEvent, WaitFor
from cffi_cl._runtime.lifetime.deferred_release import Keeper, on_death, reclaim
from cffi_cl._runtime.lifetime.weak_set import Roster
from cffi_cl._runtime.submission.dependencies import Dependency, behind, raising
from cffi_cl._runtime.submission.poller import WATCHER
from cffi_cl._runtime.submission.queue_state import Track
from cffi_cl._runtime.submission.user_events import Gate
from cffi_cl._runtime.submission.waiting import status_of
from cffi_cl.errors import check

_EVENT_POINTER = ffi.typeof("cl_event *")
MARKER, BARRIER = "clEnqueueMarkerWithWaitList", "clEnqueueBarrierWithWaitList"
_MARKS = (MARKER, BARRIER)


def receipt() -> CData:
    """For `Lane.enqueue`. Its item is not null once the driver has taken the command."""
    return new(_EVENT_POINTER)


class Lane:
    """A queue's way to the driver. Only its `Queue`, calls in progress and `owed` hold it."""

    __slots__ = (
        "__weakref__",
        "_barrier",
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
        self._barrier: Event | None = None
        keeper.tracks[track] = None
        keeper.unmarked += 1
        on_death(self, keeper.depart, track)

    def submit(
        self,
        function: str,
        arguments: tuple[Any, ...],
        wait_for: WaitFor = None,
        label: str = "",
        settles: bool = True,
    ) -> None:
        """Enqueue a command. `arguments` are those between the queue and the wait list."""
        track = self.track
        if wait_for or not track.direct:
            self.enqueue(function, arguments, wait_for, label, settles=settles)
            return
        arguments = (track.handle, *arguments, 0, NULL, NULL)
        call = getattr(track.api, function)
        track.last = None  # Before, in case of an interrupt, and after, in case of another thread.
        try:
            if status := call(*arguments):
                self.retry(status, function, call, arguments)
        finally:
            track.last = None

    def submit_all(self, calls: list[tuple[Any, ...]], functions: list[str]) -> None:
        """Enqueue commands that are spelled out as `(callable, *arguments)`, on a direct track."""
        self.track.last = None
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
        out: CData = None,
        settles: bool = True,
    ) -> Event:
        """Enqueue a command, and return its event.

        `through` adapts a function of another shape. `out`, from `receipt()`, shows whether the
        driver took the command even if this is interrupted. `settles` is false for the commands
        of memory that is owed.
        """
        if self.owed and settles:
            self.settle()
        track = self.track
        call, out = through or getattr(track.api, function), out or new(_EVENT_POINTER)
        if wait_for and track.in_order:
            wait_for = self._not_implied(wait_for)
        covers_all = track.in_order or (not wait_for and function in _MARKS)
        if wait_for or not track.direct:
            return self._enqueue_behind(function, call, arguments, wait_for, label, out, covers_all)
        return self._put(function, call, (track.handle, *arguments, 0, NULL, out), covers_all)

    def _put(
        self, function: str, call: Callable[..., int], arguments: tuple[Any, ...], covers_all: bool
    ) -> Event:
        track, out = self.track, arguments[-1]
        event = object.__new__(Event)
        event._track = track
        track.last = event._mark = mark = out if covers_all else None
        try:
            if status := call(*arguments):
                self.retry(status, function, call, arguments)
        finally:
            # Another thread may have left memory on the device meanwhile: that is not idle.
            if track.last is not mark or self.owed:
                track.last = None
        event._own(self.keeper, out[0])
        return event

    def _enqueue_behind(
        self,
        function: str,
        call: Callable[..., int],
        arguments: tuple[Any, ...],
        wait_for: WaitFor,
        label: str,
        out: CData,
        covers_all: bool,
    ) -> Event:
        """The whole way, for a command with a wait list or a queue that is not direct."""
        refuse_daemon_threads()
        track, events = self.track, as_events(wait_for)
        if not covers_all and (track.profiler or function in _MARKS):
            # PoCL lets such a barrier replace an earlier one, and Intel lets such a marker pass it.
            events += [last] if (last := self._barrier) and not last.done else []
        with track.lock:
            handles, own = self._wait_list(events)
            if own and self.keeper.unwaited_write is True:
                # A later marker would also wait for the gate, which the write does not.
                self.keeper.unwaited_write = [self.enqueue(MARKER, (), settles=False)]
            track.refresh()
            if own:
                track.depend_on(own)
            dependency = track.dependency if covers_all else behind([own, track.barrier])
            if function == BARRIER:
                track.barrier = dependency
            if profiler := track.profiler if function not in _MARKS else None:
                call = functools.partial(profiler.enqueue, call, function, label)
            arguments = (track.handle, *arguments, len(handles), handles or NULL, out)
            event = self._put(function, call, arguments, covers_all)
            event._dependency = dependency
            if profiler:
                event._timed = profiler.last
            if track.dependency:
                track.held.append((event._handle, dependency))
                track.first_running()  # More leave than come.
        return event

    def may_owe(self) -> bool:
        """Whether the host could not tell when a command with no event ends."""
        track = self.track
        return track.direct and track.in_order and not track.is_lent

    def settle(self) -> None:
        """Enqueue the return of what is owed."""
        if self.owed:
            with self.keeper.shuttling:
                for reference in self.owed.copy():
                    if shuttle := reference():
                        shuttle.fetch(self, [], True)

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
        if status in (CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY):
            reclaim()
            status = call(*arguments)
        check(status, function)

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

    def finish(self, timeout: float | None = None) -> None:
        track = self.track
        if track.last is track.finished and not (track.is_lent or track.dependency):
            self.keeper.after_wait()
        else:
            self._fence_others()
            self.enqueue(MARKER, ()).wait(timeout)

    def catch_up(self, wait_for: WaitFor) -> None:
        """Wait for what a command with this wait list would wait for."""
        if wait_for:
            self.enqueue(MARKER, (), wait_for).wait()
        else:
            self.finish()

    def relay(self, event: Event, action: Callable[[], object] = int) -> UserEvent:
        """An event that ends once the host has seen `event` end, and has then run `action`.

        If `event` fails, or `action` raises, so does whatever waits behind this.
        """
        relay, watched = UserEvent._in(self.keeper, self.context_handle), event.new_ref()

        def pass_on() -> None:
            failure = watched._failure()
            try:
                if not failure:
                    watched._doze()
                    action()
            except Exception as error:
                failure = raising(error)
            relay._key.gate.set(CL_COMPLETE, failure)

        if self.device.platform.name == OCLGRIND:  # No other thread gets in while it flushes.
            watched.wait()
            pass_on()
        else:
            watched._when_done(functools.partial(WATCHER.run, pass_on))
        return relay

    def _not_implied(self, wait_for: WaitFor) -> WaitFor:
        """Nothing, if an in-order queue's own earlier commands are all that is waited for."""
        if type(wait_for) is not list:
            return wait_for
        for event in wait_for:
            if type(event) is not Event or event._track is not self.track or event._dependency:
                return wait_for
            event._handle  # noqa: B018  Raises if it is closed.
        return None

    def _wait_list(self, events: list[Event]) -> tuple[list[CData], Dependency | None]:
        """Their handles, and what they depend on."""
        track, handles, dependencies = self.track, [], []
        for event in events:
            handle, dependency = event._handle, event._dependency
            if event._keeper is not self.keeper:
                raise ValueError("wait_for holds an event of another context than the queue's")
            if isinstance(dependency, Gate) and not event._track:
                dependency.hold_commands()
            if event._track and event._track is not track:
                event._track.flush()
            dependencies.append(dependency)
            # PoCL 3.1 would hold a command that waits for a failed event, and its queue, for ever.
            if dependency and (failure := dependency.failure):
                if event._track is not track or not (track.dependency and track.dependency.failure):
                    track.refresh(reported=failure)
                    raise failure()
                if track.in_order or status_of(track.api, handle) <= CL_COMPLETE:
                    continue  # The next wait on the queue raises it.
            handles.append(handle)
        return handles, behind(dependencies)


def lanes_of(keeper: Keeper) -> list[Lane]:
    return [lane for held in keeper.shared.valuerefs() if isinstance(lane := held(), Lane)]


def as_events(wait_for: WaitFor) -> list[Event]:
    events = [wait_for] if isinstance(wait_for, Event) else list(wait_for or ())
    for event in events:
        if not isinstance(event, Event):
            cure = ": only the enqueue* methods return one" if event is None else ""
            raise TypeError(f"wait_for takes events, not {type(event).__name__}{cure}")
    return events
