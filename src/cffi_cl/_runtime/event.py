"""Events: of commands, and those that the host sets."""

from __future__ import annotations

import contextlib
import functools
import time
import weakref
from collections.abc import Callable, Generator, Iterable
from typing import Any, Self, TypeAlias

from cffi_cl._base.implementation import CData
from cffi_cl._base.query import Query
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.queries import EventQueries, ProfilingQueries
from cffi_cl._runtime.context import Context, check_context
from cffi_cl._runtime.context_state import ContextState, state_of
from cffi_cl._runtime.info import ADOPTERS
from cffi_cl._runtime.submission import waiting
from cffi_cl._runtime.submission.dependencies import Dependency, Failure, Trigger
from cffi_cl._runtime.submission.poller import POLLER
from cffi_cl._runtime.submission.queue_state import QueueState
from cffi_cl._runtime.submission.user_events import FAILED_UPSTREAM, UserEventState
from cffi_cl._runtime.wrapper import Counted, while_open
from cffi_cl.errors import ClosedError, error_for

_EVENT = ffi.typeof("cl_event")
_BEGINNINGS = range(c.CL_PROFILING_COMMAND_QUEUED, c.CL_PROFILING_COMMAND_START + 1)
_LENT: weakref.WeakValueDictionary[CData, _Key] = weakref.WeakValueDictionary()
"""By handle, the user events that other code has, and may give back."""


class Event(Counted, EventQueries, ProfilingQueries):
    """The progress of one command, as each `enqueue*` method returns it.

    Call `wait()`, `await` it in a coroutine, or give it to another command's `wait_for`. Dropping
    it neither waits for the command nor cancels it.

    Examples
    --------
    >>> x = cl.Buffer(context, 1000, np.float32)
    >>> event = x.enqueue_fill(queue, 0)
    >>> event.wait()
    >>> event.done
    True
    """

    _CTYPE = "cl_event"
    _NOUN = "Event"
    _state: ContextState
    _queue_state: QueueState | None = None
    _mark: object = None
    """What the queue's `last` was set to, if this command ends after all before it."""
    _dependency: Dependency | None = None
    _is_complete = False
    """The host has seen it end well, and has synchronised with it."""
    _timed: Event | None = None
    """The user's own command, where this event is that of a transfer which follows it."""
    _first: Event | None = None
    """Where this is the last of the steps that the user's command was split into."""
    _stand_in: CData = None
    """A marker right after the command, where the driver blocks on the command's own event."""

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        def ask(ctype: str, query: int) -> CData:
            return calls.query_value(api, "clGetEventInfo", ctype, raw, query)

        state = state_of(api, ask("cl_context", c.CL_EVENT_CONTEXT))
        # Once its command has ended, an event's queue may be gone.
        if (status := waiting.status_of(api, raw)) == c.CL_QUEUED:
            calls.call(api, "clFlush", ask("cl_command_queue", c.CL_EVENT_COMMAND_QUEUE))
        self = cls._retained(state, raw)
        if (key := _LENT.get(self._raw)) and key.user_event.status is None:
            self._dependency = key.user_event
        elif status or issubclass(cls, UserEvent):
            self._dependency = user_event = UserEventState(state, self._handle)
            user_event.is_manual = ask("cl_uint", c.CL_EVENT_COMMAND_TYPE) == c.CL_COMMAND_USER
            user_event.lend()
        return self

    @classmethod
    def _retained(cls, state: ContextState, raw: CData) -> Self:
        calls.call(state.api, "clRetainEvent", raw)
        self = object.__new__(cls)
        self._own(state, ffi.cast(_EVENT, raw))
        return self

    def _own(self, state: ContextState, raw: CData) -> None:
        self._api = state.api
        self._state = state
        self._raw = raw
        self._handle = ffi.gc(raw, state.handles.events)

    @property
    def _watched(self) -> CData:
        """The handle to poll, and to put in a wait list."""
        return self._stand_in or self._handle

    def new_ref(self) -> Self:
        """Return another wrapper of the same event, which stays open when this one is closed."""
        other = self._retained(self._state, self._handle)
        # In place: free-threaded Python keeps a replaced dict, with its handle, until it collects.
        vars(other).update(vars(self) | vars(other))
        return other

    def wait(self, timeout: float | None = None) -> None:
        """Wait until the command has ended. Ctrl-C ends the wait, and leaves the command running.

        Parameters
        ----------
        timeout
            The longest wait, in seconds. By default there is no limit.

        Raises
        ------
        TimeoutError
            If the time runs out. The command goes on, and you may wait again.
        Error
            If the command failed, or one that it came behind. What a native kernel raised is raised
            as it is.
        """
        if not self._is_complete:
            handle, queue_state, dependency = self._handle, self._queue_state, self._dependency
            poll_seconds = 0.0
            if queue_state:
                queue_state.flush()
                poll_seconds = queue_state.poll_seconds
            may_block = not (dependency and dependency.unmet)
            status = waiting.wait(
                self._api, self._stand_in or handle, timeout, poll_seconds, may_block
            )
            # A driver may fail it at once, while what the library put ahead of it is still ending.
            while status and self._failure() and self._is_held_by_library():
                time.sleep(1e-4)
            self._conclude(handle, status)
            if queue_state and queue_state.dependency and not queue_state.is_held:
                queue_state.refresh()
        self._state.deferred.after_wait()

    def _is_held_by_library(self) -> bool:
        state, dependency = self._state, self._dependency
        return bool(
            dependency
            and dependency.unmet
            and state.queues.user_events
            and not state.queues.may_never_end()
        )

    def _doze(self) -> None:
        """Wait for a brief command by sleeping: NVIDIA's own wait holds up other threads' calls."""
        status = waiting.status_of(self._api, self._watched)
        if status > c.CL_COMPLETE and self._queue_state:
            self._queue_state.flush()
        while status > c.CL_COMPLETE:
            time.sleep(1e-5)
            status = waiting.status_of(self._api, self._watched)
        self._conclude(self._handle, status)

    def _failure(self) -> Failure | None:
        """What it came behind that failed. Its own status need not tell: drivers may run it."""
        dependency = self._dependency
        if dependency and dependency.unmet:
            for user_event in [dependency, *self._state.queues.lent_events.copy()]:
                if isinstance(user_event, UserEventState):
                    user_event.poll()
        return dependency.failure if dependency else None

    def _conclude(self, handle: CData, status: int) -> None:
        if own := self._dependency:
            failure, queue = self._failure(), self._queue_state
            if failure and queue and not queue.is_held:
                queue.refresh(reported=failure)
            if not queue and isinstance(own, UserEventState) and own.status:
                raise error_for(own.status, "the user event" if own.is_manual else "the command")
            if failure:
                raise failure()
        if status:
            error = error_for(status, "the command")
            if self._queue_state and self._queue_state.is_brittle:
                error.add_note("After a failure a driver may fail every command. Make a new Queue.")
            raise error
        # Seeing the status is no synchronisation point; this is.
        if code := self._api.clWaitForEvents(1, [handle]):
            raise error_for(code, "clWaitForEvents")
        if self._mark is not None and self._queue_state:
            self._queue_state.finished = self._mark
        self._is_complete = True

    @property
    def done(self) -> bool:
        """Whether the command has ended, well or not. It never waits, but flushes the queue."""
        if self._is_complete:
            return True
        handle = self._handle
        status = waiting.status_of(self._api, self._stand_in or handle)
        if status > c.CL_COMPLETE and self._queue_state:
            self._queue_state.flush()
        if status == c.CL_COMPLETE and not self._failure():
            self._conclude(handle, status)
        return status <= c.CL_COMPLETE

    @property
    def duration(self) -> float:
        """The command's time on the device, in seconds. Reading it waits for the command.

        The queue must have been made with `profiling=True`, or this raises
        `errors.ProfilingInfoNotAvailable`. `queue.profile()` works on any queue.

        Examples
        --------
        >>> timed = cl.Queue(context, profiling=True)
        >>> cl.Buffer(context, 1000, np.float32).enqueue_fill(timed, 0).duration >= 0
        True
        """
        self.wait()
        return (self.command_end - self.command_start) * 1e-9

    def add_done_callback(self, callback: Callable[[Self], object]) -> None:
        """Have a function called once the command has ended, well or not. This does not wait.

        Parameters
        ----------
        callback
            It is given the event, on a thread of the library's. It may block, and what it raises
            goes to `threading.excepthook`. A normal exit waits for it.

        Examples
        --------
        >>> import threading
        >>> ended = threading.Event()
        >>> queue.enqueue_marker().add_done_callback(lambda event: ended.set())
        >>> ended.wait(timeout=30)
        True
        """
        if not callable(callback):
            raise TypeError(f"a callback must be callable, and {callback!r} is not")
        given, own = weakref.ref(self), self._for_watching()
        own._when_done(functools.partial(POLLER.run, lambda: callback(given() or own)))

    def _for_watching(self) -> Self:
        """Another wrapper, since the user may close this one."""
        return self.new_ref()

    def _when_done(self, action: Callable[[], object]) -> Callable[[], object]:
        """Call `action` on the poller's thread once it has ended. Returns what cancels that."""
        if self._queue_state:
            self._queue_state.flush()
        wanted = [(self, action)]

        def is_ready() -> bool:
            return all(waiting.status_of(e._api, e._watched) <= 0 and e.done for e, _ in wanted[:])

        def act() -> None:
            due, wanted[:] = wanted[:], []
            for _, action in due:
                action()

        own, watch = self._dependency, functools.partial(POLLER.when, is_ready, act)
        if own is None or (isinstance(own, UserEventState) and own.is_lent):
            watch()
        else:  # Polling the many that user events hold would cost quadratic time.
            POLLER.start()
            Trigger(watch).follow(own)
        return wanted.clear

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio  # Slower to import than all of this package.

        if not self.done and POLLER.start():
            loop, ended = asyncio.get_running_loop(), asyncio.Event()

            def wake() -> None:
                with contextlib.suppress(RuntimeError):  # The loop has been closed.
                    loop.call_soon_threadsafe(ended.set)

            cancel = self._for_watching()._when_done(wake)
            try:
                yield from ended.wait().__await__()
            finally:
                cancel()
        while not self.done:  # The interpreter is exiting, and there is no poller.
            yield from asyncio.sleep(1e-3).__await__()
        self.wait()

    def _answer(self, query: Query[Any]) -> Any:
        is_about_command = query.name.startswith(("CL_PROFILING", "CL_EVENT_COMMAND_TYPE"))
        if self._first and query.code in _BEGINNINGS and not self.closed:
            return self._first._answer(query)
        if self._timed and is_about_command and not self.closed:
            return self._timed._answer(query)
        if query.code == c.CL_EVENT_COMMAND_EXECUTION_STATUS and (marker := self._stand_in):
            return Event._retained(self._state, marker)._answer(query)
        if query.code == c.CL_EVENT_COMMAND_QUEUE and self._queue_state and not self.closed:
            if not (queue := self._queue_state.handle):
                raise ClosedError("this event's Queue has been closed")
            return ADOPTERS[query.ctype](self._api, queue)
        answer = super()._answer(query)
        is_no_time = query.name.startswith("CL_PROFILING") and not answer
        if is_no_time and quirks.UNPROFILED_TIMES_ZERO in self._state.quirks:
            raise error_for(c.CL_PROFILING_INFO_NOT_AVAILABLE, query.getter)
        return answer

    def _describe(self) -> str:
        return f"{self.command_type}: {self.command_execution_status}"


WaitFor: TypeAlias = Iterable[Event] | Event | None


class _Key:
    """Held by the wrappers of a user event: when it dies, nobody can set the event any more."""

    __slots__ = ("__weakref__", "user_event")

    def __init__(self, user_event: UserEventState) -> None:
        self.user_event = user_event


class UserEvent(Event):
    """An event that the host sets, to hold commands back through their `wait_for`.

    End it with `complete()` or `fail()`. Dropping or closing it unset fails it, and the next wait
    on each queue that it held says so.

    Parameters
    ----------
    context
        The context of the commands that will wait for it.

    Examples
    --------
    >>> x, gate = cl.Buffer(context, 3, np.int32), cl.UserEvent(context)
    >>> x.fill(queue, 7, wait_for=gate)
    >>> gate.complete()
    >>> x.read(queue)
    array([7, 7, 7], dtype=int32)
    """

    _key: _Key = while_open()

    def __init__(self, context: Context) -> None:
        check_context(context)
        self._start(context._state, context._handle)

    @classmethod
    def _in(cls, state: ContextState, context_handle: CData) -> Self:
        """One that the library sets."""
        self = object.__new__(cls)
        self._start(state, context_handle)
        self._key.user_event.is_manual = False
        return self

    def _start(self, state: ContextState, context_handle: CData) -> None:
        self._own(state, calls.create(state.api, "clCreateUserEvent", context_handle))
        self._key = _Key(UserEventState(state, self._handle, context_handle))
        self._dependency = self._key.user_event
        self._key.user_event.fail_without(self._key)

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        self = super()._adopt(api, raw)
        if self.command_type != c.CL_COMMAND_USER:
            raise TypeError(f"{self!r} is not a user event")
        assert isinstance(self._dependency, UserEventState)
        key = _LENT.get(self._raw)
        self._key = key if key and key.user_event is self._dependency else _Key(self._dependency)
        return self

    def _for_watching(self) -> Self:
        other = self.new_ref()
        other._key = _Key(self._key.user_event)  # A callback must not keep it from being dropped.
        return other

    def complete(self) -> None:
        """Let the commands that wait for this event run. An event is set only once."""
        self._key.user_event.set(c.CL_COMPLETE)

    def fail(self, status: int = FAILED_UPSTREAM) -> None:
        """End the event with an error. Whatever waits behind it then raises that error.

        Whether the commands behind it still run is the driver's choice. This waits for the commands
        ahead of those, which drivers would otherwise lose track of.

        Parameters
        ----------
        status
            A negative OpenCL status, which decides the class of the error.
        """
        if not -(2**31) <= status < 0:
            raise ValueError(f"a failure's status is a negative 32-bit int, not {status}")
        user_event = self._key.user_event
        while user_event in self._state.queues.user_events and (
            ahead := self._state.queues.ahead_of_user_events()
        ):
            waiting.wait(self._api, ahead, None, 0.0, may_block=True)
        user_event.set(status)

    def _answer(self, query: Query[Any]) -> Any:
        answer = super()._answer(query)
        is_status = query.code == c.CL_EVENT_COMMAND_EXECUTION_STATUS
        return type(answer)(self._key.user_event.status or answer) if is_status else answer

    def _lend(self) -> None:
        _LENT[self._raw] = self._key
        self._key.user_event.lend()
