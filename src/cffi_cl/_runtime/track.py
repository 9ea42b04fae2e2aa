"""What is known about one queue's pending commands, and about the user events that hold them."""

from __future__ import annotations

from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL, call, new
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._runtime.references import Releaser
from cffi_cl.errors import check


class Gate:
    """A user event, as the commands behind it see it."""

    status: int | None = None
    is_lent = False
    was_dropped = False
    error: BaseException | None = None
    """What a native kernel raised: it fails those who wait for it as a user event would."""

    def __init__(self, handle: CData, context: CData = None) -> None:
        self.handle = handle
        self.context = context
        """NVIDIA's driver hangs when a context is released while a user event is unset."""
        self.dependents: list[CData] = []
        """PoCL 3.1 aborts when a failure reaches a command whose event nobody holds."""
        self.predecessors: list[tuple[CData, tuple[Gate, ...]]] = []
        """Markers just before its dependents, each with the gates that hold the marker."""
        self.tracks: set[Track] = set()

    @property
    def has_failed(self) -> bool:
        return bool(self.status)


class Track:
    """The state of a queue. It outlasts the `Queue` while commands are pending.

    The queue is idle when `last is finished`. A command with an event sets `last` to a new mark
    before it is enqueued, and a wait for that event sets `finished` to the same. Any command
    that finds another's mark there once it has been enqueued sets `last` to None.
    """

    __slots__ = (
        "api",
        "direct",
        "events",
        "finished",
        "gates",
        "handle",
        "in_order",
        "is_brittle",
        "is_lent",
        "last",
        "log",
        "mappings",
        "place",
        "poll_seconds",
        "unreported",
    )

    def __init__(
        self,
        api: Implementation,
        handle: CData,
        events: Releaser,
        mappings: list[Any],
        place: object,
        in_order: bool,
        poll_seconds: float,
    ) -> None:
        self.api = api
        self.handle = handle
        self.events = events
        self.place = place
        """The same object for all queues of one context and device."""
        self.in_order = in_order
        self.poll_seconds = poll_seconds
        self.last: object = True
        self.finished: object = True
        self.is_lent = False
        """Other code has the handle, and may enqueue unseen."""
        self.is_brittle = False
        """Its driver crashes if a user event fails, and would run the commands all the same."""
        self.gates: tuple[Gate, ...] = ()
        self.unreported: Gate | None = None
        """A failure that the user has not heard of, for the next wait on the queue to raise."""
        self.log: list[Any] | None = None
        """Where the commands go while the queue is profiled."""
        self.mappings = mappings
        """The context's open mappings, which each command is checked against."""
        self.direct = not mappings
        """Whether a command may go with no event and no check but its own."""

    @property
    def is_idle(self) -> bool:
        return self.last is self.finished and not self.is_lent

    def flush(self) -> None:
        if (self.last is not self.finished or self.is_lent) and (handle := self.handle):
            check(self.api.clFlush(handle), "clFlush")

    def marker(self) -> CData:
        """A flushed event that ends after every command so far; None if there is none to await."""
        handle = self.handle
        if not handle or self.is_idle:
            return None
        out = new("cl_event *")
        call(self.api, "clEnqueueMarkerWithWaitList", handle, 0, NULL, out)
        event = ffi.gc(out[0], self.events)
        for gate in self.unset_gates():
            gate.dependents.append(event)
        check(self.api.clFlush(handle), "clFlush")
        return event

    def unset_gates(self) -> tuple[Gate, ...]:
        return self.gates and tuple(gate for gate in self.gates if gate.status is None)

    def pass_behind(self, gates: tuple[Gate, ...]) -> None:
        """Note that the next command waits for these too, and forget those that were set."""
        held = self.unset_gates()
        if fresh := gates and tuple(gate for gate in gates if gate not in held):
            marker = self.marker()
            for gate in fresh:
                gate.tracks.add(self)
                gate.predecessors += [(marker, held)] if marker else []
        self.gates = held + fresh
        self.direct = not (self.gates or self.mappings) and self.log is None
