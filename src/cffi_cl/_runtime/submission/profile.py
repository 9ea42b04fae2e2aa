"""Device time per kernel and transfer."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._process.interrupts import Cleanups
from cffi_cl._runtime.event import Event
from cffi_cl._runtime.submission.submitter import MARKER, Submitter, receipt
from cffi_cl._runtime.submission.trace_format import TraceWriter


class Span(NamedTuple):
    """One command. Times are in seconds, from the start of the profile's first command."""

    name: str
    kind: str
    """`"kernel"` or `"transfer"`."""
    start: float
    duration: float


class Profile:
    """What `queue.profile()` measured, once its block has ended. It prints as a table.

    Attributes
    ----------
    spans : list[Span]
        The commands that ran, in the order in which they were enqueued.
    """

    def __init__(self) -> None:
        self.spans: list[Span] = []

    def totals(self) -> dict[str, float]:
        """Return the seconds that each kernel and kind of transfer took in all, longest first."""
        return {name: sum(times) for name, times in self._by_name().items()}

    def table(self) -> str:
        """Return a table of each kernel and kind of transfer, with its calls, time and share."""
        groups = self._by_name()
        width = max(map(len, ["command", *groups]))
        whole = sum(span.duration for span in self.spans) or 1.0
        lines = [f"{'command':{width}}  {'calls':>7}  {'total ms':>10}  {'mean us':>10}  share"]
        for name, times in groups.items():
            total = sum(times)
            figures = f"{len(times):7}  {total * 1e3:10.3f}  {total / len(times) * 1e6:10.1f}"
            lines.append(f"{name:{width}}  {figures}  {total / whole:5.0%}")
        return "\n".join(lines)

    __str__ = __repr__ = table

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the commands to a JSON file, which Perfetto shows on a timeline."""
        with open(path, "w", encoding="utf-8") as file:
            writer = TraceWriter(file)
            row_ends: list[float] = []
            for span in sorted(self.spans, key=lambda span: span.start):
                # The viewers drop spans that overlap within a row.
                row = next(
                    (i for i, end in enumerate(row_ends) if end <= span.start), len(row_ends)
                )
                row_ends[row : row + 1] = [span.start + span.duration]
                writer.span(span.name, span.kind, row + 1, span.start, span.duration)
            writer.close()

    def _by_name(self) -> dict[str, list[float]]:
        groups: dict[str, list[float]] = {}
        for span in self.spans:
            groups.setdefault(span.name, []).append(span.duration)
        return dict(sorted(groups.items(), key=lambda item: -sum(item[1])))


class Profiler:
    """Times a queue's commands.

    If the queue cannot, each runs on a twin that can, between two markers on the queue. So the
    queue still orders them all, also against a thread that has not yet seen the profile begin.
    """

    last: Event
    """The event that has the times of the last command."""

    def __init__(self, submitter: Submitter) -> None:
        self._state, self._queue_state = submitter.context_state, submitter.queue_state
        self.commands: list[tuple[str, str, Event]] = []
        self._markers: list[CData] = []
        self._twin = None
        query = (submitter.queue_state.handle, c.CL_QUEUE_PROPERTIES)
        flags = calls.query_value(self._state.api, "clGetCommandQueueInfo", "cl_ulong", *query)
        if flags != (flags := flags | c.CL_QUEUE_PROFILING_ENABLE):
            where = (submitter.context_handle, submitter.device._handle)
            self._twin = self._state.create("CommandQueue", "clCreateCommandQueue", *where, flags)

    def enqueue(
        self, call: Callable[..., int], function: str, label: str, queue: CData, *arguments: Any
    ) -> int:
        """Takes the place of `call`, a `clEnqueue*` function."""
        api, (*own, count, waited, out) = self._state.api, arguments
        if self._twin:
            if self._queue_state.in_order:
                calls.call(api, MARKER, queue, count, waited, before := receipt())
                self._markers.append(ffi.gc(before[0], self._state.handles.events))
                count, waited = 1, before
            calls.call(api, "clFlush", queue)
            timed = receipt()
            try:
                status = call(self._twin, *own, count, waited, timed)
                self._rejoin(queue, timed, out)
            except BaseException:  # Later commands must not pass it.
                self._rejoin(queue, timed, out)
                self._markers += [
                    ffi.gc(e[0], self._state.handles.events) for e in (timed, out) if e[0]
                ]
                raise
        elif not (status := call(queue, *arguments)):
            calls.call(api, "clRetainEvent", (timed := out)[0])
        if not status:
            self.last = self._note(function, label, timed[0])
        return status

    def _note(self, function: str, label: str, handle: CData) -> Event:
        event = object.__new__(Event)
        event._own(self._state, handle)
        self.commands.append((function, label, event))
        return event

    def _rejoin(self, queue: CData, timed: CData, out: CData) -> None:
        if timed[0] and not out[0]:
            state = self._queue_state
            watched = state.mark(self._twin) if state.needs_stand_ins else timed[0]
            calls.call(state.api, "clFlush", self._twin)
            calls.call(state.api, MARKER, queue, 1, [watched], out)


def profiled(submitter: Submitter, cleanups: Cleanups) -> Iterator[Profile]:
    queue_state = submitter.queue_state
    if queue_state.profiler:
        raise ValueError("this queue is being profiled already")
    submitter.finish()
    profiler, profile = Profiler(submitter), Profile()
    cleanups.append(functools.partial(_stop, submitter, profiler))
    with queue_state.lock:
        queue_state.direct, queue_state.profiler = False, profiler
    yield profile
    submitter.remap()
    _stop(submitter, profiler)
    submitter.finish()
    ran = [command for command in profiler.commands if not command[2].command_execution_status]
    origin = min((event.command_start for _, _, event in ran), default=0)
    for function, label, event in ran:
        start, end = event.command_start - origin, event.command_end - origin
        kind = "kernel" if function.endswith(("Kernel", "CommandBufferKHR")) else "transfer"
        name = label or function.removeprefix("clEnqueue")
        profile.spans.append(Span(name, kind, start * 1e-9, (end - start) * 1e-9))


def _stop(submitter: Submitter, profiler: Profiler) -> None:
    submitter.context_state.deferred.retire(profiler, 0)
    with submitter.queue_state.lock:
        if submitter.queue_state.profiler is profiler:
            submitter.queue_state.profiler = None
    submitter.queue_state.refresh()
