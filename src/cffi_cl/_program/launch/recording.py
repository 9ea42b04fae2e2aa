"""Recordings: a series of commands, replayed with one call."""

from __future__ import annotations

from typing import Any, Self

from cffi_cl._base.implementation import CData
from cffi_cl._driver import quirks
from cffi_cl._driver.calls import NULL
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.commands.command import Command, check_unmapped
from cffi_cl._program.launch.command_buffer import record_natively
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.queue import Queue, submitter_of
from cffi_cl._runtime.submission.recorder import Recorder
from cffi_cl._runtime.submission.submitter import Submitter


class Recording(Recorder):
    """Launches, copies and fills, recorded once and replayed many times.

    Inside its `with` block, give the recording to commands in place of a queue. They are checked
    and kept, with their arguments, but not run, and they take no `wait_for`. After the block,
    `recording(queue)` runs them in order, without waiting.

    Parameters
    ----------
    queue
        A queue of the context and device to record for. Any such queue can replay it.

    Examples
    --------
    >>> x, y = cl.Buffer(context, 2, np.int32), cl.Buffer(context, 2, np.int32)
    >>> with cl.Recording(queue) as recording:
    ...     x.fill(recording, 7)
    ...     x.copy_to(recording, y)
    >>> recording(queue)
    >>> y.read(queue)
    array([7, 7], dtype=int32)
    """

    def __init__(self, queue: Queue) -> None:
        self._target = submitter_of(queue, getattr(queue, "_state", None), "recording")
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
        self._is_plain = not any(storage.mover for storage in reads + writes)
        queue_state = self._target.queue_state
        # While a queue is profiled, its handle is that of a passing one.
        is_steady = queue_state.in_order and not queue_state.profiler
        is_steady &= not self._target.context_state.check_mode
        has_samplers = any(storage.kind.form == "sampler_t" for storage in reads + writes)
        is_safe = not (has_samplers and quirks.RECORDED_SAMPLER in self._target.device.quirks)
        if kind is None and self._is_plain and self._whole.steps and is_steady and is_safe:
            self._native = record_natively(self._target, self._whole.steps)
            # Unlike a launch, a pending command buffer does not keep its memory alive.
            on_death(
                self, self._target.context_state.deferred.retire, (self._native, self._whole), 0
            )

    def _record(self, command: Any, wait_for: WaitFor) -> None:
        super()._record(command.for_recording(), wait_for)

    @property
    def is_native(self) -> bool:
        """Whether the driver replays it, through `cl_khr_command_buffer`."""
        return self._native is not None

    def __call__(self, queue: Queue, *, wait_for: WaitFor = ()) -> None:
        """Replay the commands after the events in `wait_for`, without waiting.

        Raises `ValueError` inside the `with` block, or for a queue of another context or device.
        """
        submitter = self._submitter_for(queue)
        queue_state = submitter.queue_state
        if wait_for or not (queue_state.direct and queue_state.in_order):
            self.enqueue(queue, wait_for=wait_for)
        elif not self._is_plain:
            for command in self._commands:
                command.submit(submitter)
        elif self._native and submitter is self._target:
            replay = (self._enqueue_natively, queue_state.handle, 0, NULL, NULL)
            submitter.submit_all([replay], ["clEnqueueCommandBufferKHR"])
        else:
            if not self._spelled or self._spelled[0] != queue_state.handle:
                self._spelled = self._spell_out(submitter)
            submitter.submit_all(*self._spelled[1:])

    def enqueue(self, queue: Queue, *, wait_for: WaitFor = ()) -> Event:
        """Replay the commands as a call does, and return one event for them all."""
        submitter = self._submitter_for(queue)
        if self._native and submitter is self._target and not submitter.queue_state.profiler:
            check_unmapped(submitter, self._whole.reads, self._whole.writes)
            return submitter.enqueue(
                "clEnqueueCommandBufferKHR", (), wait_for, through=self._enqueue_natively
            )
        event = None
        for command in self._commands or [self._whole]:
            event = command.enqueue(submitter, [event] if event else wait_for)
        assert event is not None
        return event

    def _submitter_for(self, queue: Queue) -> Submitter:
        if self._is_open:
            raise ValueError("a recording is replayed after its `with` block")
        if self._has_failed:
            raise ValueError("this recording's `with` block raised, so it lacks commands")
        submitter = submitter_of(queue, self._target.context_state, "recording")
        if (
            submitter.queue_state.place is not self._target.queue_state.place
            or not submitter.queue_state.place
        ):
            submitter.queue_state.flush()  # In a forked child, this raises.
            raise ValueError(
                f"this was recorded for {self._target.device!r}, not {submitter.device!r}"
            )
        return submitter

    def _spell_out(self, submitter: Submitter) -> tuple[CData, list[tuple[Any, ...]], list[str]]:
        handle = ffi.cast("cl_command_queue", submitter.queue_state.handle)
        function = submitter.context_state.api.function
        steps = self._whole.steps
        spelled = [(function(name), handle, *arguments, 0, NULL, NULL) for name, arguments in steps]
        return handle, spelled, [name for name, _ in steps]

    def _enqueue_natively(self, _queue: CData, *waiting: Any) -> int:
        return self._target.context_state.api.clEnqueueCommandBufferKHR(
            0, NULL, self._native, *waiting
        )

    def __len__(self) -> int:
        return len(self._commands)

    def __repr__(self) -> str:
        return f"<Recording of {len(self)} commands on {self._target.device.name!r}>"
