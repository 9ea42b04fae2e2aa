"""The whole way from a call to a launch, with every check. `fast_path` replays its verdicts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from cffi_cl._base.containers import remember
from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.coherence.aliasing import merge_overlaps
from cffi_cl._memory.coherence.sub_buffer_copy import check_apart
from cffi_cl._memory.commands.command import Command
from cffi_cl._memory.storage import POINTER_SETTERS, Kind, Storage
from cffi_cl._program.build.source import UNNAMED
from cffi_cl._program.built import Built
from cffi_cl._program.launch import arguments
from cffi_cl._program.launch.arguments import LocalMemory
from cffi_cl._program.launch.geometry import UNSET, Limits
from cffi_cl._program.launch.instance import STALE, Instance
from cffi_cl._program.launch.named_fields import NamedFields
from cffi_cl._program.launch.structs import has_known_fields
from cffi_cl._program.reflect.parameters import renaming_prefix
from cffi_cl._program.signature import Signature
from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.queue import Queue, submitter_of
from cffi_cl._runtime.submission.submitter import Submitter
from cffi_cl.errors import ClosedError, check

LAUNCH = "clEnqueueNDRangeKernel"
POINTER_BYTES: int = ffi.sizeof("void *")

Checked = list[Storage | bytes | LocalMemory]
Sizes = tuple[Any, Any, Any]
Idle = dict[object, list[Instance]]
"""By the place of the queues that they serve."""
Setter = Callable[[CData, int, int, CData], int]

_MOST_KINDS = 1024
_OWN_KEYWORDS = ("global_size", "local_size", "global_offset", "wait_for", "indirect")


class Launcher:
    def __init__(self, state: ContextState, program: CData, built: Built, symbol: str) -> None:
        self.context_state = state
        name = symbol.removeprefix(renaming_prefix(state))
        self.signature = signature = Signature(name, built.signatures[symbol].parameters)
        self.keywords = _keywords(signature)
        self.idle: Idle = {}
        self.setters: list[dict[Kind, Setter]] = [{} for _ in signature.parameters]
        """For each parameter, the kinds that passed its check and need nothing but setting."""
        self._apart: dict[tuple[int, ...], Idle] = {}
        self._program, self._symbol = program, symbol.encode()
        self._built = built
        self._named_fields = NamedFields(state, program, built)
        self._limits: dict[CData, Limits] = {}

    def find_unions(self) -> None:
        if any(parameter.ctype.has_union is None for parameter in self.signature.parameters):
            self._built.find_unions(self.context_state, self._program)
            parameters = self._built.signatures[self._symbol.decode()].parameters
            self.signature = self.signature._replace(parameters=parameters)

    def launch(
        self, queue: Queue, values: Sequence[Any], sizes: Sizes, wait_for: WaitFor, with_event: bool
    ) -> Event | None:
        submitter = submitter_of(queue, self.context_state, f"kernel {self.signature.name}")
        checked = self.on_device(submitter, self.check(values))
        pool = self._pool_for(submitter.device, checked)
        idle = (
            pool.setdefault(submitter.queue_state.place, []) if submitter.queue_state.place else []
        )
        try:
            instance = idle.pop()
        except IndexError:
            instance = self.new_instance(submitter.device)
        try:
            command = self.prepare(instance, checked, sizes)
            if self.context_state.check_mode:
                command = self.with_checks(command, checked, sizes)
            event = command.enqueue(submitter, wait_for) if with_event else None
            if not with_event:
                command.submit(submitter, wait_for)
        except Exception:  # After an interrupt it is dropped: what is set on it is unknown.
            idle.append(instance)
            raise
        idle.append(instance)
        return event

    def _pool_for(self, device: Device, checked: Checked) -> Idle:
        if quirks.STALE_SVM_ARGUMENT in device.quirks and (
            shared := [
                i for i, a in enumerate(checked) if type(a) is Storage and a.kind.form == "svm"
            ]
        ):
            return self._apart.setdefault(tuple(shared), {})
        return self.idle

    def arranged(self, values: Sequence[Any], named: dict[str, Any]) -> list[Any]:
        """Arguments in order. In a launch, Python does this for the generated function."""
        rest = self.keywords[len(values) :]
        for keyword in named.keys() - rest:
            is_twice = keyword in self.keywords
            fault = "multiple values for" if is_twice else "an unexpected keyword"
            raise TypeError(f"{self.signature.name}() got {fault} argument {keyword!r}")
        return [*values, *(named.get(keyword, UNSET) for keyword in rest)]

    def _check_count(self, values: Sequence[Any]) -> None:
        """There is a value for each parameter, if only `UNSET`."""
        count, signature = len(self.keywords), self.signature
        missing = [k for k, value in zip(self.keywords, values, strict=False) if value is UNSET]
        if missing or len(values) != count:
            cure = f". Missing: {', '.join(missing)}" if missing else ""
            if len(values) == count + 2 and isinstance(values[0], tuple | list):
                cure = ". Sizes go by name: kernel(queue, *args, global_size=..., local_size=...)"
            raise TypeError(
                f"{signature.name}() takes {count} arguments after the queue "
                f"and got {len(values) - len(missing)}: {signature}{cure}"
            )

    def check(self, values: Sequence[Any]) -> Checked:
        self._check_count(values)
        signature, checked = self.signature, []
        try:
            for parameter, value in zip(signature.parameters, values, strict=True):
                is_dict = isinstance(value, dict) and parameter.form == "value"
                if is_dict and has_known_fields(parameter.ctype):
                    value = self._named_fields.in_order(parameter, value)
                checked.append(arguments.check(parameter, value, self.context_state.identity))
        except (TypeError, ValueError, OverflowError, ClosedError) as error:
            if parameter.ctype.has_union is None:  # The argument may suit another member.
                self.find_unions()
                if self.signature != signature:
                    return self.check(values)
            where = f"{signature.name}() argument {len(checked) + 1}, `{parameter.declaration}`,"
            what = (
                f"got a closed {type(value).__name__}" if isinstance(error, ClosedError) else error
            )
            raise type(error)(f"{where} {what}.") from None
        return checked

    def on_device(self, submitter: Submitter, checked: Checked) -> Checked:
        """The arguments, with stand-ins for wrapped ones that overlap where they are copied."""
        uses = self._uses(checked)
        if not any(storage.mover for storage, _ in uses):
            return checked
        check_apart(uses)
        stand_ins = merge_overlaps(submitter, uses)
        return [stand_ins.get(a, a) if isinstance(a, Storage) else a for a in checked]

    def _uses(self, checked: Checked) -> list[tuple[Storage, bool]]:
        """The memory among the arguments, each with whether the kernel may write it."""
        return [
            (argument, parameter.access != "r" and argument.kind.access != "r")
            for parameter, argument in zip(self.signature.parameters, checked, strict=True)
            if isinstance(argument, Storage)
        ]

    def new_instance(self, device: Device) -> Instance:
        signature = self.signature
        kernel = self.context_state.create("Kernel", "clCreateKernel", self._program, self._symbol)
        if not signature.parameters and quirks.EMPTY_PARAMETER_LIST in device.quirks:
            # It may have been given a parameter: see `c_text.padded`.
            self.context_state.api.clSetKernelArg(kernel, 0, 4, bytes(4))
        if device._raw not in self._limits:
            limits = Limits(device, kernel, signature.name, self._built.may_be_ragged)
            limits.check_local_memory(0)
            self._limits[device._raw] = limits
        return Instance(kernel, self._limits[device._raw], len(signature.parameters))

    def prepare(
        self, instance: Instance, checked: Checked, sizes: Sizes, indirect: Sequence[Storage] = ()
    ) -> Command:
        """Set an instance up for a launch, and return the command."""
        instance.shape(*sizes)
        self.set_local_memory(instance, checked)
        uses = self._uses(checked)
        uses[:0] = [(storage.turns, writes) for storage, writes in uses if storage.turns]
        for index, argument in enumerate(checked):
            if isinstance(argument, Storage):
                self._set_object(instance, index, argument)
            elif isinstance(argument, bytes):
                instance.values[index] = STALE
                self._set(instance, index, argument, len(argument), argument)
        if indirect:
            self._declare(instance, indirect)
            uses += [(storage, True) for storage in indirect]
        reads = [storage for storage, writes in uses if not writes]
        writes = [storage for storage, writes in uses if writes]
        steps = [(LAUNCH, instance.launch_arguments())] if instance.geometry[0] else []
        return Command(steps, reads, writes, self.signature.name)

    def with_checks(
        self, command: Command, checked: Checked, sizes: Sizes, indirect: Sequence[Storage] = ()
    ) -> Command:
        """In a context that is checked, what takes the place of a command from `prepare`."""
        from cffi_cl._checker.launch import CheckedLaunch, uses_of  # Most programs never need it.

        def prepare(submitter: Submitter, stand_ins: dict[int, Storage]) -> Command:
            instance = self.new_instance(submitter.device)
            given = [stand_ins.get(index, argument) for index, argument in enumerate(checked)]
            return self.prepare(instance, given, sizes, indirect)

        self.find_unions()
        uses, source = uses_of(self.signature.parameters, checked, indirect), self._built.source
        name = source.name if source else UNNAMED
        return CheckedLaunch(command, uses, prepare, name) if command.steps else command

    def set_local_memory(self, instance: Instance, checked: Sequence[Any]) -> None:
        sizes = {
            # The driver refuses a size of 0.
            index: arguments.check_local(self.signature.parameters[index].ctype, argument).nbytes
            or 1
            for index, argument in enumerate(checked)
            if type(argument) is LocalMemory
        }
        if sizes:
            instance.limits.check_local_memory(sum(sizes.values()))
            for index, nbytes in sizes.items():
                self._set(instance, index, checked[index]._local, nbytes, calls.NULL)

    def _set(self, instance: Instance, index: int, token: object, size: int, data: CData) -> None:
        if instance.tokens[index] != token:
            instance.tokens[index] = None
            calls.call(self.context_state.api, "clSetKernelArg", instance.kernel, index, size, data)
            instance.tokens[index] = token

    def _set_object(self, instance: Instance, index: int, storage: Storage) -> None:
        function = POINTER_SETTERS.get(storage.kind.form, "clSetKernelArg")
        setter = self.context_state.api.function(function)
        if function != "clSetKernelArg":
            setter = _taking_a_pointer(setter)
        instance.tokens[index] = None
        check(setter(instance.kernel, index, POINTER_BYTES, storage.pointer), function)
        if not storage.mover:
            instance.tokens[index] = storage.pointer
            remember(self.setters[index], storage.kind, setter, _MOST_KINDS)

    def _declare(self, instance: Instance, indirect: Sequence[Storage]) -> None:
        """Tell the driver of shared memory that the kernel reaches through stored pointers."""
        api = self.context_state.api
        declare = functools.partial(calls.call, api, "clSetKernelExecInfo", instance.kernel)
        for form in {storage.kind.form for storage in indirect}:
            pointers = calls.new("void *[]", [s.handle for s in indirect if s.kind.form == form])
            key = (
                c.CL_KERNEL_EXEC_INFO_SVM_PTRS
                if form == "svm"
                else c.CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL
            )
            size = ffi.sizeof(pointers)
            declare(key, size, pointers)
            # Intel's CPU runtime refuses the launch unless each kind is also allowed as a whole.
            for kind in ("HOST", "SHARED", "DEVICE") if form == "usm" else ():
                key = getattr(c, f"CL_KERNEL_EXEC_INFO_INDIRECT_{kind}_ACCESS_INTEL")
                declare(key, ffi.sizeof("cl_bool"), calls.new("cl_bool *", True))


def _keywords(signature: Signature) -> tuple[str, ...]:
    """What each parameter goes by. A name that is taken gets underscores."""
    names = [parameter.name or f"#{i}" for i, parameter in enumerate(signature.parameters, 1)]
    for index, name in enumerate(names):
        if name in _OWN_KEYWORDS or name in names[:index]:
            while name in names:
                name += "_"
            names[index] = name
    return tuple(names)


def _taking_a_pointer(function: Callable[..., int]) -> Setter:
    return lambda kernel, index, _, pointer: function(kernel, index, pointer[0])
