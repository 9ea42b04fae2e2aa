"""Device time per kernel and transfer."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._runtime.event import Event
from cffi_cl._runtime.lane import BARRIER, MARKER, Lane
from cffi_cl._runtime.trace_format import TraceWriter


class Span(NamedTuple):
    """One command. Times are in seconds, from the start of the profile's first command."""

    name: str
    kind: str
    """`"kernel"` or `"transfer"`."""
    start: float
    duration: float


class Profile:
    """What `queue.profile()` measured, once its block has ended. `str()` gives the table."""

    def __init__(self) -> None:
        self.spans: list[Span] = []

    def totals(self) -> dict[str, float]:
        """The device time of each kernel and kind of transfer, in seconds, longest first."""
        return {name: sum(times) for name, times in self._by_name().items()}

    def table(self) -> str:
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
        """Write a JSON trace that Perfetto opens."""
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


@contextlib.contextmanager
def profiled(lane: Lane) -> Iterator[Profile]:
    """Send a lane's commands to a profiling queue for a while, so that any queue can be timed."""
    track, api = lane.track, lane.keeper.api
    if track.log is not None:
        raise ValueError("this queue is being profiled already")
    lane.finish()
    usual = track.handle
    flags = calls.query_value(
        api, "clGetCommandQueueInfo", "cl_ulong", usual, c.CL_QUEUE_PROPERTIES
    )
    if not flags & c.CL_QUEUE_PROFILING_ENABLE:
        where = (lane.context_handle, lane.device._handle)
        timed = calls.create(
            api, "clCreateCommandQueue", *where, flags | c.CL_QUEUE_PROFILING_ENABLE
        )
        track.handle = lane.keeper.own("CommandQueue", timed)
    log: list[tuple[str, str, Event]] = []
    track.log, track.direct = log, False
    profile = Profile()
    try:
        yield profile
        lane.finish()
    finally:
        track.log = None
        unfinished = None if track.is_idle else lane.enqueue(MARKER, ())
        track.flush()
        track.handle = usual
        if unfinished:
            lane.submit(BARRIER, (), [unfinished])
    timed_commands = [entry for entry in log if entry[0] not in (MARKER, BARRIER)]
    origin = min((event.command_start for _, _, event in timed_commands), default=0)
    for function, label, event in timed_commands:
        start, end = event.command_start - origin, event.command_end - origin
        kind = "kernel" if function.endswith(("Kernel", "CommandBufferKHR")) else "transfer"
        name = label or function.removeprefix("clEnqueue")
        profile.spans.append(Span(name, kind, start * 1e-9, (end - start) * 1e-9))
