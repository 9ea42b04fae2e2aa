"""Recordings: a series of commands, replayed with one call."""

from __future__ import annotations

from typing import Any, Self

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL
from cffi_cl._driver.native import POCL
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.commands.command import Command, check_unmapped
from cffi_cl._program.launch.command_buffer import record_natively
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.lifetime.deferred_release import on_death
from cffi_cl._runtime.queue import Queue, lane_of
from cffi_cl._runtime.submission.recorder import Recorder
from cffi_cl._runtime.submission.submitter import Lane


class Recording(Recorder):
    """Launches, copies and fills, recorded once and replayed many times.

    Inside `with Recording(queue) as recording`, give the recording to commands in place of a
    queue: they are checked and kept, with their arguments, but not run. `recording(queue)` then
    runs them in order, on any queue of the same context and device, without waiting.
    """

    def __init__(self, queue: Queue) -> None:
        self._target = lane_of(queue, getattr(queue, "_keeper", None), "recording")
        self._commands: list[Command] = []
        self._is_open = True
        self._native: CData = None
        self._spelled: tuple[CData, list[tuple[Any, ...]], list[str]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._is_open, self._has_failed = False, kind is not None
        commands = self._commands
        reads = [storage for command in commands for storage in command.reads]
        writes = [storage for command in commands for storage in command.writes]
        self._whole = Command(
            [step for command in commands for step in command.steps], reads, writes
        )
        self._is_plain = not any(storage.shuttle for storage in reads + writes)
        track = self._target.track
        # While a queue is profiled, its handle is that of a passing one.
        is_steady = track.in_order and not track.profiler
        # PoCL 7.1 crashes when it records a launch that takes a sampler.
        has_samplers = any(storage.kind.form == "sampler_t" for storage in reads + writes)
        is_safe = not (has_samplers and self._target.device.platform.name == POCL)
        if kind is None and self._is_plain and self._whole.steps and is_steady and is_safe:
            self._native = record_natively(self._target, self._whole.steps)
            # Unlike a launch, a pending command buffer does not keep its memory alive.
            on_death(self, self._target.keeper.retire, (self._native, self._whole), 0)

    @property
    def is_native(self) -> bool:
        """Whether the driver replays it, through `cl_khr_command_buffer`."""
        return self._native is not None

    def __call__(self, queue: Queue, *, wait_for: WaitFor = ()) -> None:
        lane = self._lane_for(queue)
        track = lane.track
        if wait_for or not (track.direct and track.in_order):
            self.enqueue(queue, wait_for=wait_for)
        elif not self._is_plain:
            for command in self._commands:
                command.submit(lane)
        elif self._native and lane is self._target:
            replay = (self._enqueue_natively, track.handle, 0, NULL, NULL)
            lane.submit_all([replay], ["clEnqueueCommandBufferKHR"])
        else:
            if not self._spelled or self._spelled[0] != track.handle:
                self._spelled = self._spell_out(lane)
            lane.submit_all(*self._spelled[1:])

    def enqueue(self, queue: Queue, *, wait_for: WaitFor = ()) -> Event:
        """Replay it, and return an event for the whole."""
        lane = self._lane_for(queue)
        if self._native and lane is self._target and not lane.track.profiler:
            check_unmapped(lane, self._whole.reads, self._whole.writes)
            return lane.enqueue(
                "clEnqueueCommandBufferKHR", (), wait_for, through=self._enqueue_natively
            )
        event = None
        for command in self._commands or [self._whole]:
            event = command.enqueue(lane, [event] if event else wait_for)
        assert event is not None
        return event

    def _lane_for(self, queue: Queue) -> Lane:
        if self._is_open:
            raise ValueError("a recording is replayed after its `with` block")
        if self._has_failed:
            raise ValueError("this recording's `with` block raised, so it lacks commands")
        lane = lane_of(queue, self._target.keeper, "recording")
        if lane.track.place is not self._target.track.place or not lane.track.place:
            lane.track.flush()  # In a forked child, this raises.
            raise ValueError(f"this was recorded for {self._target.device!r}, not {lane.device!r}")
        return lane

    def _spell_out(self, lane: Lane) -> tuple[CData, list[tuple[Any, ...]], list[str]]:
        handle = ffi.cast("cl_command_queue", lane.track.handle)
        function = lane.keeper.api.function
        steps = self._whole.steps
        spelled = [(function(name), handle, *arguments, 0, NULL, NULL) for name, arguments in steps]
        return handle, spelled, [name for name, _ in steps]

    def _enqueue_natively(self, _queue: CData, *waiting: Any) -> int:
        return self._target.keeper.api.clEnqueueCommandBufferKHR(0, NULL, self._native, *waiting)

    def __len__(self) -> int:
        return len(self._commands)

    def __repr__(self) -> str:
        return f"<Recording of {len(self)} commands on {self._target.device.name!r}>"
