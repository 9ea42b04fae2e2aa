"""What is known about one queue's pending commands, and about the user events that hold them."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL, call, new
from cffi_cl._generated.cdefs import ffi
from cffi_cl._process import exit
from cffi_cl._runtime.submission.dependencies import Dependency, Failure, behind
from cffi_cl._runtime.submission.waiting import status_of, wait
from cffi_cl.errors import check

if TYPE_CHECKING:
    from cffi_cl._runtime.context_state import ContextState
    from cffi_cl._runtime.event import Event
    from cffi_cl._runtime.submission.profile import Profiler
    from cffi_cl._runtime.submission.user_events import UserEventState


class QueueState:
    """The state of a queue. It outlasts the `Queue` while commands are pending.

    The queue is idle when `last is finished`. A command with an event sets `last` to a new mark
    before it is enqueued, and a wait for that event sets `finished` to the same. Any command
    that finds another's mark there once it has been enqueued sets `last` to None.
    """

    def __init__(
        self, state: ContextState, handle: CData, place: object, in_order: bool, poll_seconds: float
    ) -> None:
        self.api, self.events, self.handle = state.api, state.handles.events, handle
        self.place = place
        """The same object for all queues of one context and device."""
        self.in_order = in_order
        self.poll_seconds = poll_seconds
        self.last: object = True
        self.finished: object = True
        self.is_lent = False
        """Other code has the handle, and may enqueue unseen."""
        self.is_brittle = False
        """It may not survive a failed user event, so the driver is not told of one."""
        self.needs_stand_ins = False
        """Whether a command's own event must be left alone until a marker after it has ended."""
        self.lock = threading.RLock()
        """For commands that are not direct, and for changing what follows."""
        self.dependency: Dependency | None = None
        """What its commands so far depend on. A failure stays until a wait has raised it."""
        self.barrier: Dependency | None = None
        """On an out-of-order queue, what its last barrier depends on."""
        self.held: deque[tuple[CData, Dependency | None]] = deque()
        """While it has a dependency, each command's event and own dependency. PoCL 3.1 aborts
        when a failure reaches a command whose event nobody holds."""
        self._trimming = threading.RLock()
        """Not `lock`, whose holder may be blocked in the driver until the poller acts."""
        self.profiler: Profiler | None = None
        self.restrictions = state.queues.restrictions
        self.direct = not self.restrictions
        """Whether a command may go with no event and no check but its own."""

    @property
    def is_idle(self) -> bool:
        return self.last is self.finished and not self.is_lent

    @property
    def is_held(self) -> bool:
        """Whether a command may be waiting for a user event."""
        return bool((dependency := self.dependency) and dependency.unmet)

    def flush(self) -> None:
        if (self.last is not self.finished or self.is_lent) and (handle := self.handle):
            check(self.api.clFlush(handle), "clFlush")

    def marker(self) -> CData:
        """A flushed event that ends after every command so far; None if there is none to await."""
        handle = self.handle
        if not handle or self.is_idle:
            return None
        event = self.mark(handle)
        if dependency := self.dependency:
            self.held.append((event, dependency))
        check(self.api.clFlush(handle), "clFlush")
        return event

    def mark(self, handle: CData) -> CData:
        """A bare marker on a queue of this context, not flushed."""
        out = new("cl_event *")
        call(self.api, "clEnqueueMarkerWithWaitList", handle, 0, NULL, out)
        return ffi.gc(out[0], self.events)

    def depend_on(self, dependency: Dependency) -> None:
        """Note that the commands from now on come behind something."""
        with self.lock:
            self.direct = False
            if self.dependency is None and (marker := self.marker()):
                self.held.append((marker, None))  # For the commands so far, which have no events.
            self.dependency = behind([self.dependency, dependency])

    def refresh(self, reported: Failure | None = None) -> None:
        """Forget what is over, and a failure that the user has heard of. Be direct if it may be."""
        with self.lock:
            dependency = self.dependency
            if dependency and not dependency.unmet and dependency.failure in (None, reported):
                self.dependency = self.barrier = None
                with self._trimming:
                    self.held.clear()
            is_plain = not (self.dependency or self.profiler or exit.is_over())
            self.direct = is_plain and not self.restrictions
            if self.restrictions:  # Again, since another thread does not lock to add one.
                self.direct = False

    def first_running(self) -> CData:
        """The event of the oldest pending command in `held`, unless a user event holds that."""
        with self._trimming:
            while self.held:
                event, dependency = self.held[0]
                if dependency and dependency.unmet:
                    break
                if status_of(self.api, event) > 0:
                    return event
                self.held.popleft()
        return None

    def free_commands(self) -> Iterator[CData]:
        """The events of pending commands that no user event holds, also as those come free."""
        while event := self.first_running() or self._any_running():
            self.flush()
            yield event

    def _any_running(self) -> CData:
        free = (event for event, node in self.held.copy() if not (node and node.unmet))
        return next((event for event in free if status_of(self.api, event) > 0), None)


class QueueStates(dict[QueueState, None]):
    """Those of one context's queues."""

    unwaited_write: list[Event] | bool | None = None
    """A lone queue's small writes return early. This lists events after the last of them, or is
    True if there is none yet: what else could see the memory must follow it."""

    def __init__(self) -> None:
        self.user_events: dict[UserEventState, None] = {}
        """The unset user events that commands wait for."""
        self.lent_events: dict[UserEventState, None] = {}
        """Those among them that other code may set."""
        self.restrictions: dict[object, None] = {}
        """While there is any, such as an open mapping, no command is direct."""
        self.places: dict[CData, object] = {}

    def __iter__(self) -> Iterator[QueueState]:
        # A copy, since other threads change it. Without the GIL, `list(self)` would not be atomic.
        return iter([*self.keys()])

    def ahead_of_user_events(self) -> CData:
        """The event of a command that is still running, on a queue that a user event holds."""
        for queue in self:
            if queue.is_held and (event := queue.first_running()):
                queue.flush()
                return event
        return None

    def may_never_end(self) -> bool:
        """Whether a command waits for a user event that only the user's program can set."""
        while True:  # With no copy, which would make many user events cost quadratic time.
            with contextlib.suppress(RuntimeError):
                return any(event.is_manual and event.status is None for event in self.user_events)

    def restrict(self, reason: object) -> None:
        """Send every command the whole way, until `reason` leaves `restrictions`."""
        self.restrictions[reason] = None
        for queue in self:
            queue.direct = False

    def is_idle(self) -> bool:
        for queue in self:  # noqa: SIM110  A loop is three times as fast.
            if not queue.is_idle:
                return False
        return True

    def drain(self, seconds: float) -> bool:
        """Wait for each queue that no user event holds. Returns whether all of those ended."""
        try:
            for queue in self:
                is_stuck = queue.is_held and self.may_never_end()
                for event in queue.free_commands() if is_stuck else filter(None, [queue.marker()]):
                    wait(queue.api, event, seconds, queue.poll_seconds, may_block=False)
                    queue.api.clWaitForEvents(1, [event])  # Polling does not synchronise memory.
        except TimeoutError:
            return False
        return True
