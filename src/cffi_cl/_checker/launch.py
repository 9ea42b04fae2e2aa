"""A launch that runs on shadows, and raises what they show.

It waits for the kernel, so that a fault is raised by the launch itself. Where the kernel may be
waiting for the program, the verdict is left to a thread of the library's, and a fault then travels
to the next wait as any failure does.
"""

from __future__ import annotations

import copy
import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Self

from cffi_cl._base.implementation import CData
from cffi_cl._checker import findings, unheard
from cffi_cl._checker.findings import Finding
from cffi_cl._checker.shadows import REPORT_WORDS, Shadows, Stretch, Use, warn_unchecked
from cffi_cl._checker.workspace import Workspace
from cffi_cl._driver import calls, check_mode, quirks
from cffi_cl._memory.commands.command import Command, Step
from cffi_cl._memory.storage import Storage
from cffi_cl._process.callers import Line, callers_line
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.submission.submitter import MARKER, UNLISTED, Submitter
from cffi_cl._runtime.submission.waiting import IN_NATIVE_KERNELS
from cffi_cl.errors import CompilerNotAvailable, Error, KernelFault, UnsupportedError

if TYPE_CHECKING:
    from cffi_cl._program.signature import Parameter

Prepare = Callable[[Submitter, dict[int, Storage]], Command]
"""Sets the launch up with other memory for the parameters at some indexes."""

PATIENCE_SECONDS = 5.0
_LATER_PATIENCE_SECONDS = 0.1


class _Turns:
    """A context's launches take turns, since atomics on two shadows would miss each other."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.patience = PATIENCE_SECONDS


class CheckedLaunch(Command):
    def __init__(self, plain: Command, uses: list[Use], prepare: Prepare, source_name: str) -> None:
        super().__init__(plain.steps, plain.reads, plain.writes, plain.label)
        self._uses, self._prepare, self._source_name = uses, prepare, source_name
        self._recorded: Line | None = None

    def for_recording(self) -> Self:
        other = copy.copy(self)
        other._recorded = callers_line()
        return other

    def submit(self, submitter: Submitter, wait_for: WaitFor = None) -> None:
        self.enqueue(submitter, wait_for)

    def enqueue(self, submitter: Submitter, wait_for: WaitFor = None) -> Event:
        state, line = submitter.context_state, callers_line()
        movers, turns = self._check(submitter), state.attached[_Turns]
        with turns.lock:
            try:
                workspace = submitter.attached.find(Workspace)
                workspace = workspace or submitter.attached.attach(Workspace(submitter))
            except (UnsupportedError, CompilerNotAvailable):
                warn_unchecked(f"{submitter.device.name} has no compiler")
                return super().enqueue(submitter, wait_for)
            shadows = Shadows(workspace, submitter, self._uses)
            run = _Run(self._prepare(submitter, shadows.stand_ins), shadows)
            try:
                event = run._in_turn(movers, submitter, wait_for, needs_event=True)
            finally:
                state.deferred.retire(run.report, 0)
            assert event is not None
            if submitter.queue_state.in_order:
                workspace.give_back(shadows.blocks)
            judge = functools.partial(self._judge, shadows.stretches, run.report, line)
            try:
                has_ended = _has_ended(event, turns)
            except Error as error:
                text = f"failed on the device, as when it reaches far outside its memory: {error}"
                raise self._fault([Finding(text)], line) from error
            if has_ended:
                judge()
                return event
        if quirks.RUNS_IN_FLUSH in submitter.device.quirks or event._failure():
            return event
        judged = submitter.relay(event, unheard.noting(judge))
        last = submitter.enqueue(MARKER, (), [judged])
        last._timed = event
        return last

    def _judge(self, stretches: list[Stretch], report: CData, line: Line) -> None:
        log = check_mode.take_simulator_log()
        found = [*findings.in_report(stretches, report)]
        found += findings.in_simulator_log(log, self._source_name)
        if found:
            raise self._fault(found, line)

    def _fault(self, found: list[Finding], line: Line) -> KernelFault:
        return findings.fault(self.label, found, line, self._recorded)


class _Run(Command):
    """The launch between the steps of its shadows. Memory that moves does so around them all."""

    def __init__(self, launch: Command, shadows: Shadows) -> None:
        super().__init__(launch.steps, label=launch.label)
        self._launch, self._shadows = launch, shadows
        self.report = calls.new("cl_uint[]", REPORT_WORDS * len(shadows.stretches))

    def _steps_after(self, submitter: Submitter, after: list[Event], remaps: bool) -> Event:
        def in_order(steps: Iterable[Step], after: list[Event]) -> list[Event]:
            for step in steps:
                after = [submitter.enqueue(*step, after, UNLISTED, remaps=remaps)]
            return after

        shadows = self._shadows
        main = super()._steps_after(submitter, in_order(shadows.before(), after), remaps)
        if not shadows.stretches:
            return main
        transfer = (shadows.report.handle, False, 0, 4 * len(self.report), self.report)
        steps = itertools.chain(shadows.after(), [("clEnqueueReadBuffer", transfer)])
        (last,) = in_order(steps, [main])
        last._timed = main
        return last


def _has_ended(event: Event, turns: _Turns) -> bool:
    """Wait for it, but never for long, nor if it is known to wait for the program."""
    dependency = event._dependency
    if dependency and (dependency.unmet or dependency.failure):
        return False
    if threading.get_ident() in IN_NATIVE_KERNELS:
        return False
    try:
        event.wait(turns.patience)
    except TimeoutError:
        turns.patience = _LATER_PATIENCE_SECONDS
        return False
    return True


def uses_of(
    parameters: Sequence[Parameter], arguments: Sequence[object], indirect: Sequence[Storage]
) -> list[Use]:
    """The memory that a launch reaches by pointers. What is given twice is there once."""
    uses: dict[object, Use] = {}
    for index, (parameter, storage) in enumerate(zip(parameters, arguments, strict=True)):
        if not isinstance(storage, Storage) or storage.kind.form not in ("buffer", "svm", "usm"):
            continue
        ctype, name = parameter.ctype, parameter.name or f"#{index + 1}"
        fields = () if ctype.has_union else ctype.fields
        scalars = [size for _, size, _ in fields] or [ctype.alignment // ctype.lanes]
        is_const = parameter.access == "r"
        use = Use(storage, [], ctype.size or _itemsize(storage), min(scalars) >= 4, is_const)
        known = uses.setdefault((storage.handle, storage.nbytes, use.is_writable), use)
        known.indexes.append(index)
        known.has_words &= use.has_words
        if known.is_const and not is_const:
            known.itemsize, known.is_const = use.itemsize, False
            known.names.insert(0, name)
        else:
            known.names.append(name)
    reached = [
        Use(storage, [f"indirect[{index}]"], _itemsize(storage), has_words=False, is_const=False)
        for index, storage in enumerate(indirect)
    ]
    return [*uses.values(), *reached]


def _itemsize(storage: Storage) -> int:
    return 1 if storage.kind.dtype is None else storage.kind.dtype.itemsize
