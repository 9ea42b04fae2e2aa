"""Puts commands on a queue: wait lists, events and bookkeeping, in one place for all of them."""

from __future__ import annotations

import contextlib
import functools
import operator
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from cffi_cl._base.containers import Attachments
from cffi_cl._base.implementation import CData
from cffi_cl._driver import quirks
from cffi_cl._driver.calls import NULL, new
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._process.exit import refuse_daemon_threads
from cffi_cl._runtime.context_state import ContextState, reclaim
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.event import Event, UserEvent, WaitFor
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.lifetime.weak_set import WeakSet
from cffi_cl._runtime.pyopencl_objects import is_pyopencl
from cffi_cl._runtime.submission.dependencies import Dependency, behind, raising
from cffi_cl._runtime.submission.poller import POLLER
from cffi_cl._runtime.submission.queue_state import QueueState
from cffi_cl._runtime.submission.user_events import UserEventState
from cffi_cl._runtime.submission.waiting import status_of
from cffi_cl.errors import Error, check

if TYPE_CHECKING:
    from cffi_cl._runtime.queue import Queue

_EVENT_POINTER = ffi.typeof("cl_event *")
MARKER, BARRIER = "clEnqueueMarkerWithWaitList", "clEnqueueBarrierWithWaitList"
MAP = "clEnqueueMapBuffer"
_MARKS = (MARKER, BARRIER)
UNLISTED = "(unlisted)"
"""The label of a command that a profile leaves out."""


def receipt() -> CData:
    """For `Submitter.enqueue`. Its item is not null once the driver has taken the command."""
    return new(_EVENT_POINTER)


class Unmapped(Protocol):
    def fetch(self, submitter: Submitter, after: list[Event], written: bool) -> object: ...


class Submitter:
    """A queue's way to the driver. Only its `Queue`, calls in progress and `unmapped` hold it."""

    def __init__(
        self, state: ContextState, context_handle: CData, device: Device, queue: QueueState
    ) -> None:
        self.context_state = state
        self.context_handle = context_handle
        self.device = device
        self.context_devices: tuple[Device, ...] = (device,)
        self.queue_state = queue
        self.wrappers: WeakSet[Queue] = WeakSet()
        self.attached = Attachments()
        self.unmapped: dict[weakref.ref[Unmapped], None] = {}
        """The memory that must be mapped for the host again before any later event ends."""
        self._barrier: Event | None = None
        state.queues[queue] = None
        on_death(self, state.deferred.retire_queue, queue, state)

    def submit(
        self,
        function: str,
        arguments: tuple[Any, ...],
        wait_for: WaitFor = None,
        label: str = "",
        remaps: bool = True,
    ) -> None:
        """Enqueue a command. `arguments` are those between the queue and the wait list."""
        queue = self.queue_state
        if wait_for or not queue.direct:
            self.enqueue(function, arguments, wait_for, label, remaps=remaps)
            return
        arguments = (queue.handle, *arguments, 0, NULL, NULL)
        call = getattr(queue.api, function)
        # Before, in case of an interrupt, and after, in case of another thread.
        queue.last = None
        try:
            if status := call(*arguments):
                self.retry(status, function, call, arguments)
        finally:
            queue.last = None

    def submit_all(self, calls: list[tuple[Any, ...]], functions: list[str]) -> None:
        """Enqueue commands that are spelled out as `(callable, *arguments)`, on a direct queue."""
        self.queue_state.last = None
        try:
            for call in calls:
                if status := operator.call(*call):
                    self.retry(status, functions[calls.index(call)], call[0], call[1:])
        finally:
            self.queue_state.last = None

    def enqueue(
        self,
        function: str,
        arguments: tuple[Any, ...],
        wait_for: WaitFor = None,
        label: str = "",
        through: Callable[..., int] | None = None,
        out: CData = None,
        remaps: bool = True,
    ) -> Event:
        """Enqueue a command, and return its event.

        `through` adapts a function of another shape. `out`, from `receipt()`, shows whether the
        driver took the command even if this is interrupted. `remaps` is false for the commands
        of what is `unmapped`.
        """
        if self.unmapped and remaps:
            self.remap()
        queue = self.queue_state
        call, out = through or getattr(queue.api, function), out or new(_EVENT_POINTER)
        if wait_for and queue.in_order:
            wait_for = self._not_implied(wait_for)
        covers_all = queue.in_order or (not wait_for and function in _MARKS)
        if wait_for or not queue.direct:
            return self._enqueue_behind(function, call, arguments, wait_for, label, out, covers_all)
        return self._put(function, call, (queue.handle, *arguments, 0, NULL, out), covers_all)

    def enqueue_map(
        self, arguments: tuple[Any, ...], wait_for: WaitFor, out: CData = None, remaps: bool = True
    ) -> tuple[CData, Event]:
        """As `enqueue`, for the map of a buffer, which also gives a pointer."""
        pointer = NULL

        def call(*arguments: Any) -> int:
            nonlocal pointer
            pointer = self.queue_state.api.function(MAP)(*arguments, status := new("cl_int *"))
            return int(status[0])

        event = self.enqueue(MAP, arguments, wait_for, "", call, out, remaps)
        return pointer, event

    def _put(
        self, function: str, call: Callable[..., int], arguments: tuple[Any, ...], covers_all: bool
    ) -> Event:
        queue, out = self.queue_state, arguments[-1]
        event = object.__new__(Event)
        event._queue_state = queue
        queue.last = event._mark = mark = out if covers_all else None
        try:
            if status := call(*arguments):
                self.retry(status, function, call, arguments)
            if queue.needs_stand_ins and function not in _MARKS:
                with contextlib.suppress(Error):  # The command is on its way all the same.
                    event._stand_in = queue.mark(queue.handle)
        finally:
            # Another thread may have left memory on the device meanwhile: that is not idle.
            if queue.last is not mark or self.unmapped:
                queue.last = None
        event._own(self.context_state, out[0])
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
        queue, events = self.queue_state, as_events(wait_for)
        if not covers_all and (queue.profiler or function in _MARKS):
            # PoCL lets such a barrier replace an earlier one, and Intel lets such a marker pass it.
            events += [last] if (last := self._barrier) and not last.done else []
        with queue.lock:
            handles, own = self._wait_list(events)
            if own and (queues := self.context_state.queues).unwaited_write is True:
                # A later marker would also wait for the user event, which the write does not.
                queues.unwaited_write = [self.enqueue(MARKER, (), remaps=False)]
            queue.refresh()
            if own:
                queue.depend_on(own)
            dependency = queue.dependency if covers_all else behind([own, queue.barrier])
            if function == BARRIER:
                queue.barrier = dependency
            is_listed = function not in _MARKS and label is not UNLISTED
            if profiler := queue.profiler if is_listed else None:
                call = functools.partial(profiler.enqueue, call, function, label)
            arguments = (queue.handle, *arguments, len(handles), handles or NULL, out)
            event = self._put(function, call, arguments, covers_all)
            event._dependency = dependency
            if profiler:
                event._timed = profiler.last
            if queue.dependency:
                queue.held.append((event._watched, dependency))
                queue.first_running()  # More leave than come.
        return event

    def may_stay_unmapped(self) -> bool:
        """Whether the host could not tell when a command with no event ends."""
        queue = self.queue_state
        return queue.direct and queue.in_order and not queue.is_lent

    def remap(self) -> None:
        """Enqueue the maps of what is `unmapped`."""
        if self.unmapped:
            with self.context_state.coherence_lock:
                for reference in self.unmapped.copy():
                    if mover := reference():
                        mover.fetch(self, [], True)

    def barrier(self, wait_for: WaitFor) -> Event:
        event = self.enqueue(BARRIER, (), wait_for)
        if not self.queue_state.in_order:
            self._barrier = event.new_ref()
        return event

    def run_briefly(self, function: str, arguments: tuple[Any, ...]) -> None:
        """Make a blocking call on an idle queue, which it leaves idle."""
        handle, call = self.queue_state.handle, getattr(self.queue_state.api, function)
        arguments = (handle, *arguments, 0, NULL, NULL)
        if status := call(*arguments):
            self.retry(status, function, call, arguments)
        if "Write" in function:  # That returns once the host's data is read, maybe not yet stored.
            check(self.queue_state.api.clFinish(handle), "clFinish")

    def retry(
        self, status: int, function: str, call: Callable[..., int], arguments: tuple[Any, ...]
    ) -> None:
        """Raise a command's error, unless it was one of memory and a second try succeeds."""
        # Drivers allocate a buffer's memory when a command first needs it.
        if status in (c.CL_MEM_OBJECT_ALLOCATION_FAILURE, c.CL_OUT_OF_HOST_MEMORY):
            reclaim()
            status = call(*arguments)
        check(status, function)

    def before_wait(self, wait_for: WaitFor) -> WaitFor:
        """The wait list of a command that the host is about to wait for.

        On an out-of-order queue it follows all earlier commands, unless told what to follow.
        """
        self._fence_others()
        if self.queue_state.in_order:
            return wait_for
        return as_events(wait_for) or [self.enqueue(MARKER, ())]

    def _fence_others(self) -> None:
        """Make the coming wait enough to free what is retired, though it leaves no idle context."""
        if self.queue_state.is_lent or len(self.context_state.queues) > 1:
            self.context_state.deferred.fence()

    def finish(self, timeout: float | None = None) -> None:
        if self.queue_state.is_idle and not self.queue_state.dependency:
            self.context_state.deferred.after_wait()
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
        relay, watched = UserEvent._in(self.context_state, self.context_handle), event.new_ref()

        def pass_on() -> None:
            failure = watched._failure()
            try:
                if not failure:
                    watched._doze()
                    action()
            except Exception as error:
                failure = raising(error)
            relay._key.user_event.set(c.CL_COMPLETE, failure)

        if quirks.RUNS_IN_FLUSH in self.device.quirks:  # No other thread gets in meanwhile.
            watched.wait()
            pass_on()
        else:
            watched._when_done(functools.partial(POLLER.run, pass_on))
        return relay

    def _not_implied(self, wait_for: WaitFor) -> WaitFor:
        """Nothing, if an in-order queue's own earlier commands are all that is waited for."""
        if type(wait_for) is not list:
            return wait_for
        for event in wait_for:
            is_own = type(event) is Event and event._queue_state is self.queue_state
            if not is_own or event._dependency:
                return wait_for
            event._handle  # noqa: B018  Raises if it is closed.
        return None

    def _wait_list(self, events: list[Event]) -> tuple[list[CData], Dependency | None]:
        """Their handles, and what they depend on."""
        queue, handles, dependencies = self.queue_state, [], []
        for event in events:
            handle, dependency = event._watched, event._dependency
            if event._state is not self.context_state:
                raise ValueError("wait_for holds an event of another context than the queue's")
            if isinstance(dependency, UserEventState) and not event._queue_state:
                dependency.hold_commands()
            if event._queue_state and event._queue_state is not queue:
                event._queue_state.flush()
            dependencies.append(dependency)
            # PoCL 3.1 would hold a command that waits for a failed event, and its queue, for ever.
            if dependency and (failure := dependency.failure):
                is_carried = queue.dependency and queue.dependency.failure
                if event._queue_state is not queue or not is_carried:
                    queue.refresh(reported=failure)
                    raise failure()
                if queue.in_order or status_of(queue.api, handle) <= c.CL_COMPLETE:
                    continue  # The next wait on the queue raises it.
            handles.append(handle)
        return handles, behind(dependencies)


def as_events(wait_for: WaitFor) -> list[Event]:
    if isinstance(wait_for, Event):
        return [wait_for]
    is_one = type(wait_for) is not list and is_pyopencl(wait_for, "Event")
    events: list[Any] = [wait_for] if is_one else list(wait_for or ())
    return [event if isinstance(event, Event) else _adopted(event) for event in events]


def _adopted(event: Any) -> Event:
    if not is_pyopencl(event, "Event"):
        cure = ": only the enqueue* methods return one" if event is None else ""
        raise TypeError(f"wait_for takes events, not {type(event).__name__}{cure}")
    return Event.from_int_ptr(event.int_ptr)
