"""A user event, or another library's event, as the commands behind it see it."""

from __future__ import annotations

import contextlib
import weakref
from typing import TYPE_CHECKING, Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._process import threads
from cffi_cl._runtime.submission.dependencies import Dependency, Failure
from cffi_cl._runtime.submission.poller import POLLER
from cffi_cl._runtime.submission.waiting import status_of
from cffi_cl.errors import Error, error_for

if TYPE_CHECKING:
    from cffi_cl._runtime.context_state import ContextState

FAILED_UPSTREAM = c.CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
_LOCK_SECONDS = 0.5

_WATCHED: dict[UserEventState, weakref.ref[Any]] = {}
"""Being global, it keeps the collector off the weak references."""


class UserEventState(Dependency):
    status: int | None = None
    is_lent = False
    """Other code may end it, which only the driver can tell."""
    is_manual = True
    """Whether it waits for the user's program, and so may never end."""

    def __init__(self, state: ContextState, handle: CData, context: CData = None) -> None:
        super().__init__(is_source=True)
        self._state = state
        self._handle = handle
        self._context = context
        """NVIDIA's driver hangs when a context is released while a user event is unset."""

    def fail_without(self, owner: object) -> None:
        """Have it fail if `owner` dies while it is unset."""
        _WATCHED[self] = POLLER.after_death(owner, self._may_fail, self._fail_dropped)

    def hold_commands(self) -> None:
        """Note that a command is about to wait for it."""
        if self not in self._state.queues.user_events and self.poll() is None:
            if self.is_lent:
                self._watch_driver()
            self._state.handles.postpone_for(self)
            self._state.queues.user_events[self] = None
            if self.status is not None:  # Another thread has set it meanwhile.
                self._let_go()

    def lend(self) -> None:
        if not self.is_lent and (self._followers or self in self._state.queues.user_events):
            self._watch_driver()
        self.is_lent = True

    def poll(self) -> int | None:
        """Its status, or None while it is unset."""
        handle = self._handle
        if self.is_lent and self.status is None:
            status = status_of(self._state.api, handle)
            if status <= c.CL_COMPLETE:
                self._end(status, None, tells_driver=False)
        return self.status

    def set(self, status: int, failure: Failure | None = None) -> None:
        """Set the user event. With a `failure`, even a completed one fails those who wait."""
        if self.poll() is not None:
            raise error_for(c.CL_INVALID_OPERATION, "clSetUserEventStatus")
        if status:  # On another thread, where no interrupt can leave a lock held.
            threads.in_background("failure", lambda: self._fail(status, failure)).result()
        else:
            self._end(status, failure, tells_driver=True)

    def _fail(self, status: int, failure: Failure | None) -> None:
        """Lock the queues, since their commands decide what the driver is told."""
        with contextlib.ExitStack() as stack:
            for queue in self._state.queues:
                # Its holder may be blocked in the driver until this ends.
                if queue.lock.acquire(timeout=_LOCK_SECONDS):
                    stack.callback(queue.lock.release)
            if self.status is None:
                self._end(status, failure, tells_driver=True)

    def _end(self, status: int, failure: Failure | None, tells_driver: bool) -> None:
        if status:
            what = "a UserEvent" if self.is_manual else "an event"
            failure = self.failure or failure or _upstream(f"{what} that failed with {status}")
        try:
            self.status, self.failure = status, failure or self.failure
            self._deliver(status, tells_driver)
        except Error:
            self.status = None
            raise
        except BaseException:  # Half set, it would hold its queues for ever.
            if self.status is not None:
                with contextlib.suppress(Error):
                    self._deliver(status, tells_driver)
            raise

    def _deliver(self, status: int, tells_driver: bool) -> None:
        state, handle = self._state, self._handle
        is_brittle = status and any(t.is_brittle and t.dependency for t in state.queues)
        if self.failure:  # First, so that a waiter who sees the driver's status finds ours.
            self.resolve()
        if tells_driver:
            code = state.api.clSetUserEventStatus(handle, c.CL_COMPLETE if is_brittle else status)
            if code and status_of(state.api, handle) > c.CL_COMPLETE:
                raise error_for(code, "clSetUserEventStatus")
        self.resolve()
        self._let_go()
        _WATCHED.pop(self, None)
        self._handle, self._context = ffi.cast("cl_event", handle), None  # No longer an owner.

    def _let_go(self) -> None:
        self._state.queues.lent_events.pop(self, None)
        self._state.queues.user_events.pop(self, None)
        if self._state.handles.is_postponing:
            self._state.handles.catch_up()

    def _watch_driver(self) -> None:
        self._state.queues.lent_events[self] = None
        POLLER.when(lambda: self.poll() is not None, int)

    def _may_fail(self) -> bool:
        handle = self._handle
        if self.poll() is not None:
            return True
        query = ("clGetEventInfo", "cl_uint", handle, c.CL_EVENT_REFERENCE_COUNT)
        if self.is_lent and calls.query_value(self._state.api, *query) > 1:
            return False
        return not (
            self in self._state.queues.user_events and self._state.queues.ahead_of_user_events()
        )

    def _fail_dropped(self) -> None:
        if self.status is None:
            self.set(FAILED_UPSTREAM, _upstream("a UserEvent that was dropped before it was set"))


def _upstream(what: str) -> Failure:
    return lambda: type(error_for(FAILED_UPSTREAM))(f"a command waited for {what}")
