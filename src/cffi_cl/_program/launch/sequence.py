"""A long series of launches as bare driver calls, whose memory can change between runs.

Unlike a `Recording`, it holds no memory and has few `cl_kernel` objects: a launch sets the
arguments in which it differs from the last one of its kernel. One thread may use it at a time.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL, new
from cffi_cl._generated.cdefs import ffi
from cffi_cl._program.launch import arguments
from cffi_cl._program.launch.instance import STALE, Instance
from cffi_cl._program.launch.launcher import LAUNCH, Launcher
from cffi_cl._runtime.submission.submitter import Submitter
from cffi_cl.errors import check

_SET = "clSetKernelArg"
_REPEATS = 4
_MOST_INSTANCES = 256
"""A launch that comes `_REPEATS` times gets a `cl_kernel` to itself, up to this many."""


class Variable:
    """An argument that is given before each run. Whoever sets it has checked it."""

    def __init__(self, ctype: str) -> None:
        self.data: CData = new(ffi.getctype(ctype, "*"))
        self.size: int = ffi.sizeof(ctype)
        self._setters: list[functools.partial[int]] = []
        """For the kernels that have this argument in every launch."""

    def set(self, value: Any) -> None:
        self.data[0] = value
        for setter in self._setters:
            if status := setter():
                check(status, _SET)


class Launch(NamedTuple):
    launcher: Launcher
    arguments: Sequence[Any]
    """Numbers and variables."""
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]


class Calls(NamedTuple):
    """For `Submitter.submit_all`."""

    calls: list[tuple[Any, ...]]
    functions: list[str]


class _Kernel:
    def __init__(self, instance: Instance, first: tuple[Any, ...]) -> None:
        self.instance, self.first, self.last = instance, first, first
        self.varying: set[int] = set()


class LaunchSequence:
    """Runs of launches for one queue, between which the caller may do other things."""

    def __init__(self, submitter: Submitter, runs: Sequence[Sequence[Launch]]) -> None:
        self.handle = submitter.queue_state.handle
        self._device, api = submitter.device, submitter.context_state.api
        self._set, self._enqueue = api.function(_SET), api.function(LAUNCH)
        self._kernels: dict[object, _Kernel] = {}
        packed = _packed(runs)
        counts = Counter(launch for run in packed for launch in run)
        repeated = {one for one, count in counts.most_common(_MOST_INSTANCES) if count >= _REPEATS}
        spelled: dict[object, tuple[Any, ...]] = {}
        self.runs = [self._calls(run, repeated, spelled) for run in packed]
        start = Calls([], [])
        for kernel in self._kernels.values():
            for index, argument in enumerate(kernel.first):
                call: Any = self._setting(kernel, index, argument)
                if index in kernel.varying:
                    start.calls.append(call)
                    start.functions.append(_SET)
                elif isinstance(argument, Variable):
                    argument._setters.append(functools.partial(*call))
                else:
                    check(functools.partial(*call)(), _SET)
        self.runs[0].calls[:0], self.runs[0].functions[:0] = start

    def _calls(
        self, run: list[Launch], repeated: set[Launch], spelled: dict[object, tuple[Any, ...]]
    ) -> Calls:
        """Equal calls are one tuple in `spelled`, which keeps a long loop small."""
        calls, functions = result = Calls([], [])
        for launch in run:
            launcher, given, *sizes = launch
            owner = launch if launch in repeated else launcher
            if (kernel := self._kernels.get(owner)) is None:
                instance = launcher.new_instance(self._device)
                kernel = self._kernels[owner] = _Kernel(instance, tuple(given))
            for index, (argument, last) in enumerate(zip(given, kernel.last, strict=True)):
                if argument != last:
                    kernel.varying.add(index)
                    call = self._setting(kernel, index, argument)
                    calls.append(spelled.setdefault((kernel, index, argument), call))
                    functions.append(_SET)
            kernel.last = tuple(given)
            if (key := (kernel, *sizes)) not in spelled:
                kernel.instance.shape(sizes[0], sizes[1], None)
                given = kernel.instance.launch_arguments()
                spelled[key] = (self._enqueue, self.handle, *given, 0, NULL, NULL)
            if 0 not in sizes[0]:
                calls.append(spelled[key])
                functions.append(LAUNCH)
        return result

    def _setting(self, kernel: _Kernel, index: int, argument: Any) -> tuple[Any, ...]:
        is_variable = isinstance(argument, Variable)
        size, data = (argument.size, argument.data) if is_variable else (len(argument), argument)
        return self._set, kernel.instance.kernel, index, size, data


def _packed(runs: Sequence[Sequence[Launch]]) -> list[list[Launch]]:
    """The launches with bytes for their numbers."""
    previous: dict[Launcher, tuple[Sequence[Any], list[Any]]] = {}

    @functools.cache
    def whole_number(launcher: Launcher, index: int, value: int) -> object:
        return arguments.check(launcher.signature.parameters[index], value, None)

    def pack(launch: Launch) -> Launch:
        launcher, given = launch[:2]
        before, packed = previous.get(launcher) or ([STALE] * len(given), list(given))
        for index, value in enumerate(given):
            if value is not before[index]:
                if type(value) is not Variable:
                    convert = whole_number if type(value) is int else whole_number.__wrapped__
                    value = convert(launcher, index, value)
                packed[index] = value
        previous[launcher] = given, packed
        return Launch(launcher, tuple(packed), *launch[2:])

    return [list(map(pack, run)) for run in runs]
