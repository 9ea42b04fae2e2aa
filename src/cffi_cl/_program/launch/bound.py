"""Launches whose arguments are fixed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from cffi_cl._memory.commands.command import Command
from cffi_cl._memory.storage import Storage
from cffi_cl._program.launch import fast_path
from cffi_cl._program.launch.arguments import LocalMemory
from cffi_cl._program.launch.geometry import frozen
from cffi_cl._program.launch.instance import Instance
from cffi_cl._program.launch.launcher import Checked, Launcher, Sizes
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.queue import Queue, submitter_of
from cffi_cl._runtime.submission.recorder import Recorder
from cffi_cl._runtime.submission.submitter import Submitter

if TYPE_CHECKING:
    from cffi_cl._program.launch.recording import Recording


class Binding:
    """Checked arguments, and for each device an instance on which they are set once."""

    def __init__(
        self, launcher: Launcher, checked: Checked, sizes: Sizes, indirect: Sequence[Storage] = ()
    ) -> None:
        self.launcher = launcher
        self.ready: dict[object, Instance] = {}
        """By place, the instances that need nothing but enqueueing."""
        self._checked, self._indirect = checked, indirect
        self._sizes: Any = tuple(map(frozen, sizes))
        self._commands: dict[object, Command] = {}

    def check_on(self, device: Device) -> None:
        instance = self.launcher.new_instance(device)
        instance.shape(*self._sizes)
        instance.limits.check_local_memory(
            sum(a.nbytes for a in self._checked if type(a) is LocalMemory)
        )

    def command_for(self, submitter: Submitter) -> Command:
        place = submitter.queue_state.place
        if place not in self._commands:
            instance = self.launcher.new_instance(submitter.device)
            checked = self.launcher.on_device(submitter, self._checked)
            command = self.launcher.prepare(instance, checked, self._sizes, self._indirect)
            if submitter.context_state.check_mode:
                command = self.launcher.with_checks(command, checked, self._sizes, self._indirect)
            elif command.steps and not any(s.mover for s in (*command.reads, *command.writes)):
                self.ready[place] = instance
            self._commands[place] = command
        return self._commands[place]

    def launch(self, queue: Queue | Recorder, wait_for: WaitFor, with_event: bool) -> Event | None:
        state, what = self.launcher.context_state, f"kernel {self.launcher.signature.name}"
        if isinstance(queue, Recorder) and not with_event:
            queue._record(self.command_for(queue._submitter_in(state, what)), wait_for)
            return None
        submitter = submitter_of(queue, state, what)
        if with_event:
            return self.command_for(submitter).enqueue(submitter, wait_for)
        self.command_for(submitter).submit(submitter, wait_for)
        return None


class _Enqueue(Protocol):
    def __call__(self, queue: Queue, *, wait_for: WaitFor = ()) -> Event: ...


class BoundLaunch:
    """A kernel with its arguments and sizes, from `kernel.bind`.

    `launch(queue, wait_for=())` enqueues it and returns None, without waiting. A `Recording` may
    take the place of the queue. It owns its arguments, so they stay valid whatever is dropped or
    closed.
    """

    if TYPE_CHECKING:

        def __call__(self, queue: Queue | Recording, *, wait_for: WaitFor = ()) -> None: ...

    else:
        __slots__ = ("__call__", "__dict__", "__weakref__")

    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        setattr(self, "__call__", self._function(with_event=False))  # noqa: B010

    @cached_property
    def enqueue(self) -> _Enqueue:
        """`launch.enqueue(queue, wait_for=())` does as a call does, and returns the event."""
        function: _Enqueue = self._function(with_event=True)
        return function

    def _function(self, with_event: bool) -> Any:
        binding = self._binding
        return fast_path.bound_function(binding.launcher, binding.launch, binding.ready, with_event)

    def __repr__(self) -> str:
        return f"<BoundLaunch {self._binding.launcher.signature}>"
