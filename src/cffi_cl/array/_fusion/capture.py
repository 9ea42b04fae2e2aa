"""Notes what a fused call asks of the device, in terms that hold for other arrays too."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._program.kernel import Kernel
from cffi_cl.array._core.array import Form
from cffi_cl.array._core.engine import Engine
from cffi_cl.array._core.varying import Arithmetic, Varying
from cffi_cl.array._fusion.purity import ATOMS, is_plain
from cffi_cl.array._object.array_object import Array

MOST_COMMANDS = 1 << 18
_MOST_UPLOADED_BYTES = 16 << 20
ALIGNMENT = 16
"""An input may start anywhere that is the same modulo this many bytes."""


class Block:
    """The memory of an input, or one that the call took from the pool."""

    __slots__ = ("first", "form", "input", "last", "origin")

    def __init__(self, array: Array, input_index: int | None, time: int) -> None:
        self.form, self.input = array._form, input_index
        self.origin = array._offset * array._form.dtype.itemsize
        self.first, self.last = time, -1
        """The commands between which it is in use."""


class View(NamedTuple):
    block: Block
    offset: int
    """In bytes, from the block's origin."""
    form: Form


class Number(NamedTuple):
    """One that is computed anew for each replay: see `Arithmetic.values`."""

    position: int


class KernelCall(NamedTuple):
    kernel: Kernel
    arguments: list[Any]
    """A buffer is a `Block`. The offset after an input's is a `View`."""
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]


class HostCall(NamedTuple):
    action: Callable[..., None]
    views: list[View]


class Part(NamedTuple):
    """How to make a part of what the function returned: `make(parts)`, or one of the arrays."""

    make: Callable[..., Any] | None
    parts: Any
    """With no `make`, the index of an array among the inputs and then the `returned`.
    With `Number` for a `make`, its position."""


class Older:
    """In place of a `make`, for an object that the call could see. `parts` is then its number."""


class Capture:
    is_dry = False
    """Whether commands are only noted."""
    arithmetic: Arithmetic | None = None

    def __init__(self, inputs: Sequence[Array], obstacle: str = "") -> None:
        self.obstacle = obstacle
        """Why the call cannot be replayed; empty as long as it can."""
        self.may_raise = False
        """Whether its replay can, for some elements."""
        self.engine: Engine | None = None
        self.commands: list[KernelCall | HostCall] = []
        self.blocks: list[Block] = []
        self.returned: list[View] = []
        self.inputs = inputs
        self._by_buffer: dict[int, Block] = {}
        self._uploaded_bytes = 0
        for index, array in enumerate(inputs):
            if id(array._buffer) not in self._by_buffer:
                self._add(array, index)
                if array._buffer._argument.mover:
                    self.refuse("an array is the host's memory, of which this device keeps a copy")

    @property
    def needs_trace(self) -> bool:
        """Whether the trace must go on to the end, whatever that costs."""
        return not self.obstacle

    @property
    def size(self) -> int:
        """The host's memory that its replay keeps, in launches of about 256 bytes."""
        return len(self.commands) + self._uploaded_bytes // 256

    def refuse(self, obstacle: str) -> None:
        self.obstacle = self.obstacle or obstacle
        self.commands, self.blocks = [], []

    def _add(self, array: Array, input_index: int | None) -> None:
        self.engine = self.engine or array._form.engine
        if array._form.engine is not self.engine:
            self.refuse("its arrays are on several queues")
        block = self._by_buffer[id(array._buffer)] = Block(array, input_index, len(self.commands))
        self.blocks.append(block)

    def allocated(self, array: Array) -> None:
        if not self.obstacle:
            self._add(array, None)

    def _block(self, buffer: Buffer) -> Block:
        if (block := self._by_buffer.get(id(buffer))) is None:
            raise _Refused("it uses memory that is neither among its arrays nor its own")
        block.last = len(self.commands)
        return block

    def _view(self, array: Array) -> View:
        block, size = self._block(array._buffer), array._form.dtype.itemsize
        if block.input is not None and ALIGNMENT % size and block.form.dtype.itemsize % size:
            raise _Refused("it views an array as structs, which need not fit another's offset")
        return View(block, array._offset * size - block.origin, array._form)

    def _note(self, command: Callable[[], KernelCall | HostCall]) -> None:
        if len(self.commands) >= MOST_COMMANDS:
            self.refuse(f"it makes more than {MOST_COMMANDS:,} launches")
        try:
            if not self.obstacle:
                self.commands.append(command())
        except _Refused as refusal:
            self.refuse(str(refusal))

    def uploaded(self, array: Array, host: HostArray) -> None:
        self._uploaded_bytes += host.nbytes
        if self._uploaded_bytes > _MOST_UPLOADED_BYTES:
            self.refuse(f"it sends more than {_MOST_UPLOADED_BYTES >> 20} MiB from the host")
        self._note(lambda: HostCall(functools.partial(_write, np.array(host)), [self._view(array)]))

    def host_step(self, action: Callable[..., None], arrays: Sequence[Array]) -> None:
        self.may_raise = True
        self._note(lambda: HostCall(action, list(map(self._view, arrays))))

    def launcher(self, kernel: Kernel, arrays: Sequence[Array]) -> Callable[..., None]:
        if self.obstacle:
            return kernel.__call__
        return functools.partial(self._launch, kernel, arrays)

    def _launch(
        self, kernel: Kernel, arrays: Sequence[Array], queue: Any, *given: Any, **sizes: Any
    ) -> None:
        kernel(queue, *given, **sizes)
        self._note_launch(kernel, arrays, given, sizes)

    def _note_launch(
        self, kernel: Kernel, arrays: Sequence[Array], given: Sequence[Any], sizes: dict[str, Any]
    ) -> None:
        def command() -> KernelCall:
            arguments, older = list(given), iter(arrays)
            for index in [index for index, a in enumerate(given) if type(a) is Buffer]:
                block = arguments[index] = self._block(given[index])
                if block.input is not None:
                    array = next(a for a in older if a._buffer is given[index])
                    arguments[index + 1] = self._view(array)
            return KernelCall(kernel, arguments, **sizes)

        self._note(command)

    def finish(self, result: Any, older: Mapping[int, int]) -> Part | None:
        """How to make the function's result again. `older` numbers the objects that it saw."""
        known: dict[int, Part | None] = {key: Part(Older, number) for key, number in older.items()}
        known |= {id(a): Part(None, index) for index, a in reversed(list(enumerate(self.inputs)))}
        try:
            return None if self.obstacle else self._part(result, known)
        except _Refused as refusal:
            self.refuse(str(refusal))
        except RecursionError:
            self.refuse("what it returns is nested too deeply")
        return None

    def _part(self, value: Any, known: dict[int, Part | None]) -> Part:
        """By identity, `known` has None for what a replay would make again, and must not."""
        kind = type(value)
        if part := known.get(id(value)):
            return part
        if kind is Array:
            part = known[id(value)] = Part(None, len(self.inputs) + len(self.returned))
            self.returned.append(self._view(value))
            return part
        if kind is Varying:
            return Part(Number, value.index)
        if kind in ATOMS or isinstance(value, np.dtype | enum.Enum):
            return Part(lambda _: value, ())
        if id(value) in known:
            raise _Refused(f"it returns one {kind.__name__} twice")
        if kind is not tuple:
            known[id(value)] = None
        make, items = _taken_apart(value)
        return Part(make, [self._part(item, known) for item in items])


def _taken_apart(value: Any) -> tuple[Callable[..., Any], Any]:
    """A function, and the items from which it makes such a value."""
    kind = type(value)
    if kind in (tuple, list, dict):
        return kind, value.items() if kind is dict else value
    if is_plain(kind) and not hasattr(kind, "__del__") and not isinstance(value, BaseException):
        if not isinstance(value, tuple):
            state: Any = object.__getstate__(value)
            named, slots = state if type(state) is tuple else (state, None)
            make = functools.partial(_instance, kind, [*(named or ())], [*(slots or ())])
            return make, [*(named or {}).values(), *(slots or {}).values()]
        if not getattr(value, "__dict__", None):
            return functools.partial(tuple.__new__, kind), tuple.__iter__(value)
    raise _Refused(f"it returns a {kind.__name__}, which a replay cannot make")


def _instance(kind: type, named: list[str], slots: list[str], values: list[Any]) -> Any:
    """With none of the class's own code, whose work is in the values already."""
    base: Any = SimpleNamespace if issubclass(kind, SimpleNamespace) else object
    made = base.__new__(kind)
    if named:
        base.__getattribute__(made, "__dict__").update(zip(named, values, strict=False))
    for name, value in zip(slots, values[len(named) :], strict=True):
        base.__setattr__(made, name, value)
    return made


class _Refused(Exception):
    pass


def _write(host: HostArray, array: Array) -> None:
    array._buffer.write(array._form.engine.queue, host)
