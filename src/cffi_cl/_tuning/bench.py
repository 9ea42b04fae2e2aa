"""Runs settings on the device. After every run, the arguments are as the user gave them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.storage import Storage
from cffi_cl._program.launch.bound import BoundLaunch
from cffi_cl._runtime.queue import Queue
from cffi_cl._tuning.comparison import difference
from cffi_cl._tuning.saved_memory import SavedMemory, may_be_written
from cffi_cl._tuning.search import Unfit
from cffi_cl._tuning.space import Setting
from cffi_cl._tuning.timing import device_times
from cffi_cl._tuning.variants import Variants
from cffi_cl.errors import Error, KernelFault

Outputs = dict[str, SavedMemory]
"""By parameter, the memory that a launch may write."""


class Criteria(NamedTuple):
    """The arguments of `tune` that say which results are right."""

    reference: Any
    accept: Callable[[dict[str, HostArray]], object] | None
    rtol: float | None
    atol: float | None

    @property
    def are_given(self) -> bool:
        return self.reference is not None or self.accept is not None


class DeviceBench:
    def __init__(self, variants: Variants, queue: Queue, criteria: Criteria) -> None:
        self._variants, self._queue, self._criteria = variants, queue, criteria
        self._common: Outputs = {}
        """Those that are the same for every setting."""
        self._expected: dict[str, HostArray] | None = None
        self.unchanged: list[str] = []
        """The outputs, if the first run changed none of them: then its results prove little."""

    def verify(self, setting: Setting) -> None:
        launch, outputs = self._prepare(setting)
        with self._restoring(outputs):
            try:
                launch.enqueue(self._queue).wait()
            except KernelFault as fault:  # Unchecked, the same search would damage memory.
                fault.add_note(f"It was being tuned, with {setting}.")
                raise
            except Error as error:  # Such as too many registers for a work-group of that size.
                raise Unfit("skipped", str(error)) from None
            results = {name: memory.read() for name, memory in outputs.items()}
        if self._expected is None:
            self._expected = self._reference(results)
            if all(results[n].tobytes() == m.original.tobytes() for n, m in outputs.items()):
                self.unchanged = list(outputs)
        _, accept, rtol, atol = self._criteria
        for name, expected in self._expected.items():
            got, wanted = map(outputs[name].without_padding, (results[name], expected))
            if found := difference(name, got, wanted, rtol, atol):
                raise Unfit("wrong", found)
        if accept and not accept(results):
            raise Unfit("wrong", "`accept` refused its results")

    def time(self, setting: Setting, runs: int) -> list[float]:
        launch, outputs = self._prepare(setting)
        # A kernel may be faster on its own results, as a sort is, or overrun when it appends.
        with self._restoring(outputs):
            return device_times(launch, self._queue, runs, lambda: self._restore(outputs))

    def _prepare(self, setting: Setting) -> tuple[BoundLaunch, Outputs]:
        launch, values = self._variants.launch_for(setting)
        launcher, outputs = launch._binding.launcher, {}
        self._queue.finish()
        for index, storage in enumerate(launch._binding._checked):
            name, parameter = launcher.keywords[index], launcher.signature.parameters[index]
            if isinstance(storage, Storage) and storage.kind.form == "pipe":
                raise TypeError(f"`{name}` is a pipe, which cannot be restored between trials")
            if isinstance(storage, Storage) and may_be_written(parameter, storage):
                saved = self._common.get(name)
                outputs[name] = saved or SavedMemory(self._queue, parameter, values[index], storage)
                if not callable(self._variants.arguments[index]):
                    self._common[name] = outputs[name]
        return launch, outputs

    @contextlib.contextmanager
    def _restoring(self, outputs: Outputs) -> Iterator[None]:
        try:
            yield
            self._restore(outputs)
        except BaseException:  # Not `finally`: Ctrl-C may land in the restoring itself.
            self._restore(outputs)
            raise

    def _restore(self, outputs: Outputs) -> None:
        self._queue.finish()
        for memory in outputs.values():
            memory.restore()
        self._queue.finish()

    def _reference(self, results: dict[str, HostArray]) -> dict[str, HostArray]:
        """What every setting must give. `results` are those of the first that ran."""
        if not self._criteria.are_given:
            if results and not self._common:
                raise ValueError(
                    "all that the kernel writes depends on the setting, so the results cannot be "
                    "compared with the baseline's. Give reference= or accept="
                )
            return {name: results[name] for name in self._common}
        if (given := self._criteria.reference) is None:
            return {}
        if not isinstance(given, Mapping) and len(results) == 1:
            given = dict.fromkeys(results, given)
        if not isinstance(given, Mapping) or given.keys() - results.keys():
            raise ValueError(
                "reference must be a dict of arrays, by the parameters that the kernel may write. "
                f"Those are: {', '.join(results) or 'none'}"
            )
        return {name: np.array(array) for name, array in given.items()}
