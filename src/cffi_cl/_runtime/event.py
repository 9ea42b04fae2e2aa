"""Events: of commands, and those that the host sets."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Generator, Iterable
from typing import Any, Self, TypeAlias

from cffi_cl._base.implementation import CData
from cffi_cl._base.query import Query
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.queries import EventQueries, ProfilingQueries
from cffi_cl._runtime import waiting
from cffi_cl._runtime.context import Context, check_context
from cffi_cl._runtime.info import ADOPTERS
from cffi_cl._runtime.keeper import Keeper, keeper_of, on_death
from cffi_cl._runtime.track import Gate, Track
from cffi_cl._runtime.watcher import WATCHER
from cffi_cl._runtime.wrapper import Counted, while_open
from cffi_cl.errors import ClosedError, Error, error_for

WaitFor: TypeAlias = "Iterable[Event] | Event | None"

_EVENT = ffi.typeof("cl_event")
_FAILED_UPSTREAM = c.CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST


class Event(Counted, EventQueries, ProfilingQueries):
    """The progress of one command. Dropping it neither waits for the command nor cancels it."""

    _CTYPE = "cl_event"
    _NOUN = "Event"
    _keeper: Keeper
    _track: Track | None = None
    _mark: object = None
    """What the track's `last` was set to, if this command ends after all before it."""
    _gates: tuple[Gate, ...] = ()
    _is_complete = False
    """The host has seen it end well, and has synchronised with it."""
    _timed: Event | None = None
    """The user's own command, where this event is that of a transfer which follows it."""

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        def ask(ctype: str, query: int) -> CData:
            return calls.query_value(api, "clGetEventInfo", ctype, raw, query)

        self = object.__new__(cls)
        keeper = keeper_of(api, ask("cl_context", c.CL_EVENT_CONTEXT))
        # Once its command has ended, an event's queue may be gone.
        if waiting.status_of(api, raw) == c.CL_QUEUED:
            calls.call(api, "clFlush", ask("cl_command_queue", c.CL_EVENT_COMMAND_QUEUE))
        calls.call(api, "clRetainEvent", raw)
        self._own(keeper, ffi.cast(cls._CTYPE, raw))
        return self

    def _own(self, keeper: Keeper, raw: CData) -> None:
        self._api = keeper.api
        self._keeper = keeper
        self._raw = raw
        self._handle = ffi.gc(raw, keeper.events)

    def new_ref(self) -> Self:
        other = object.__new__(type(self))
        calls.call(self._api, "clRetainEvent", self._handle)
        vars(other).update(vars(self))
        other._own(self._keeper, self._raw)
        return other

    def wait(self, timeout: float | None = None) -> None:
        """Wait until the command ends; raises its `Error` if it failed.

        Ctrl-C, and `TimeoutError` after `timeout` seconds, leave the command running.
        """
        if not self._is_complete:
            handle, track = self._handle, self._track
            poll_seconds = 0.0
            if track:
                track.flush()
                poll_seconds = track.poll_seconds
            is_gated = self._gates and any(gate.status is None for gate in self._gates)
            status = waiting.wait(self._api, handle, timeout, poll_seconds, not is_gated)
            self._conclude(handle, status)
        self._keeper.after_wait()

    def _doze(self) -> None:
        """Wait for a brief command by sleeping: NVIDIA's own wait holds up other threads' calls."""
        status = waiting.status_of(self._api, self._handle)
        if status > c.CL_COMPLETE and self._track:
            self._track.flush()
        while status > c.CL_COMPLETE:
            time.sleep(1e-5)
            status = waiting.status_of(self._api, self._handle)
        self._conclude(self._handle, status)

    def _conclude(self, handle: CData, status: int) -> None:
        for gate in self._gates:
            # Intel's runtime runs the commands behind a failed user event and calls them complete.
            if gate.has_failed:
                raise failure_of(gate, is_gate=isinstance(self, UserEvent))
        if status:
            raise error_for(status, "the command")
        # Seeing the status is no synchronisation point; this is.
        if code := self._api.clWaitForEvents(1, [handle]):
            raise error_for(code, "clWaitForEvents")
        if self._mark is not None and self._track:
            self._track.finished = self._mark
        self._is_complete = True

    @property
    def done(self) -> bool:
        """Whether the command has ended, well or not. Never waits."""
        if self._is_complete:
            return True
        handle = self._handle
        status = waiting.status_of(self._api, handle)
        if status > c.CL_COMPLETE and self._track:
            self._track.flush()
        if status == c.CL_COMPLETE and not any(gate.has_failed for gate in self._gates):
            self._conclude(handle, status)
        return status <= c.CL_COMPLETE

    @property
    def duration(self) -> float:
        """The command's time on the device, in seconds. Waits; needs `Queue(profiling=True)`."""
        self.wait()
        return (self.command_end - self.command_start) * 1e-9

    def add_done_callback(self, callback: Callable[[Self], object]) -> None:
        """Call `callback(event)` on a thread of the library's once the command ends.

        It may block, and what it raises goes to `threading.excepthook`. Callbacks that are
        still pending when the interpreter exits never run.
        """
        if not callable(callback):
            raise TypeError(f"a callback must be callable, and {callback!r} is not")
        self._when_done(functools.partial(WATCHER.run, functools.partial(callback, self)))

    def _when_done(self, action: Callable[[], object]) -> None:
        own = self.new_ref()  # The user may close this one.
        if own._track:
            own._track.flush()
        WATCHER.when(lambda: waiting.status_of(own._api, own._handle) <= 0 and own.done, action)

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio  # Slower to import than all of this package.

        if not self.done:
            loop = asyncio.get_running_loop()
            ended = asyncio.Event()

            def wake() -> None:
                with contextlib.suppress(RuntimeError):  # The loop has been closed.
                    loop.call_soon_threadsafe(ended.set)

            self._when_done(wake)
            yield from ended.wait().__await__()
        self.wait()

    def _answer(self, query: Query[Any]) -> Any:
        is_about_command = query.name.startswith(("CL_PROFILING", "CL_EVENT_COMMAND_TYPE"))
        if self._timed and is_about_command and not self.closed:
            return self._timed._answer(query)
        if query.code == c.CL_EVENT_COMMAND_QUEUE and self._track and not self.closed:
            if not (queue := self._track.handle):
                raise ClosedError("this event's Queue has been closed")
            return ADOPTERS[query.ctype](self._api, queue)
        return super()._answer(query)

    def _describe(self) -> str:
        return f"{self.command_type}: {self.command_execution_status}"


class _Key:
    """Held by the wrappers of a user event: when it dies, nobody can set the event any more."""

    __slots__ = ("__weakref__", "gate")
    gate: Gate


class UserEvent(Event):
    """An event that the host sets, to hold commands back through `wait_for`.

    Dropping or closing it unset fails it, and the next wait on each queue that it held says so.
    """

    _key: _Key = while_open()

    def __init__(self, context: Context) -> None:
        check_context(context)
        self._start(context._keeper, context._handle)

    @classmethod
    def _in(cls, keeper: Keeper, context_handle: CData) -> Self:
        self = object.__new__(cls)
        self._start(keeper, context_handle)
        return self

    def _start(self, keeper: Keeper, context_handle: CData) -> None:
        self._own(keeper, calls.create(keeper.api, "clCreateUserEvent", context_handle))
        key = self._open_gate(context_handle)
        on_death(key, _fail_dropped, keeper, key.gate)

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        self = super()._adopt(api, raw)
        if self.command_type != c.CL_COMMAND_USER:
            raise TypeError(f"{self!r} is not a user event")
        self._open_gate()
        return self

    def _open_gate(self, context_handle: CData = None) -> _Key:
        self._key = key = _Key()
        key.gate = Gate(self._handle, context_handle)
        self._gates = (key.gate,)
        return key

    def complete(self) -> None:
        """Let the commands that wait for this event go."""
        _set(self._keeper, self._unset_gate(), c.CL_COMPLETE)

    def fail(self, status: int = _FAILED_UPSTREAM) -> None:
        """End the event with a negative status. Waiting for a command behind it then raises.

        Waits for the commands ahead of those, which drivers would otherwise lose track of.
        """
        if not -(2**31) <= status < 0:
            raise ValueError(f"a failure's status is a negative 32-bit int, not {status}")
        gate = self._unset_gate()
        for marker in _running_ahead(gate):
            waiting.wait(self._api, marker, None, 0.0, may_block=True)
        _set(self._keeper, gate, status)

    def _unset_gate(self) -> Gate:
        if (gate := self._key.gate).status is not None:
            raise error_for(c.CL_INVALID_OPERATION, "clSetUserEventStatus")
        return gate

    def _answer(self, query: Query[Any]) -> Any:
        answer = super()._answer(query)
        is_status = query.code == c.CL_EVENT_COMMAND_EXECUTION_STATUS
        return type(answer)(self._key.gate.status or answer) if is_status else answer

    def _lend(self) -> None:
        self._key.gate.is_lent = True


def failure_of(gate: Gate, is_gate: bool = False) -> BaseException:
    """The error of a command behind a failed user event. Raising it counts as reporting it."""
    for track in gate.tracks:
        if track.unreported is gate:
            track.unreported = None
    if gate.error:
        return gate.error
    if is_gate:
        return error_for(gate.status or 0, "the user event")
    how = "was dropped before it was set" if gate.was_dropped else f"failed with {gate.status}"
    kind = type(error_for(_FAILED_UPSTREAM))
    return kind(f"a command waited for a UserEvent that {how}")


def _running_ahead(gate: Gate) -> list[CData]:
    return [m for m, held in gate.predecessors if all(g.status is not None for g in held)]


def _set(keeper: Keeper, gate: Gate, status: int) -> None:
    # First, so that a waiter who sees the driver's status finds ours.
    gate.status = status
    if status and any(track.is_brittle for track in gate.tracks.copy()):
        status = c.CL_COMPLETE
    try:
        calls.call(keeper.api, "clSetUserEventStatus", gate.handle, status)
    except Error:
        gate.status = None
        raise
    _forget(keeper, gate)


def _forget(keeper: Keeper, gate: Gate) -> None:
    gate.handle = ffi.cast(_EVENT, gate.handle)  # No longer an owner.
    gate.dependents.clear()
    gate.predecessors.clear()
    gate.context = None
    if gate in keeper.gates:
        keeper.leave_gate(gate)


def _fail_dropped(keeper: Keeper, gate: Gate) -> None:
    if gate.status is not None:
        return

    def fail() -> None:
        gate.was_dropped = True
        for track in list(gate.tracks):
            track.unreported = gate
        _set(keeper, gate, _FAILED_UPSTREAM)

    def is_done(event: CData) -> bool:
        return waiting.status_of(keeper.api, event) <= 0

    def is_beyond_others() -> bool:
        query = ("clGetEventInfo", "cl_uint", gate.handle, c.CL_EVENT_REFERENCE_COUNT)
        return is_done(gate.handle) or calls.query_value(keeper.api, *query) == 1

    def take_back() -> None:
        gate.is_lent = False
        if is_done(gate.handle):
            gate.status = waiting.status_of(keeper.api, gate.handle)
            _forget(keeper, gate)
        _fail_dropped(keeper, gate)

    if gate.is_lent:  # Other code may still set it.
        WATCHER.when(is_beyond_others, take_back)
    elif gate in keeper.gates:
        WATCHER.when(lambda: all(map(is_done, _running_ahead(gate))), fail)
    else:
        fail()
