"""Repeats a captured call on other arrays of the same forms, without its Python."""

from __future__ import annotations

import functools
import heapq
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from cffi_cl._base.generating import maker_in
from cffi_cl._memory.host.ndarrays import BYTE
from cffi_cl._program.launch.arguments import packers_for
from cffi_cl._program.launch.sequence import Launch, LaunchSequence, Variable
from cffi_cl._program.signature import CType, Parameter
from cffi_cl.array._core.array import Form, owner_of
from cffi_cl.array._core.engine import Engine
from cffi_cl.array._core.unwritten import ELEMENTS, MEASURES, before_write
from cffi_cl.array._core.varying import Arithmetic
from cffi_cl.array._fusion.capture import (
    Block,
    Capture,
    HostCall,
    KernelCall,
    Number,
    Older,
    Part,
    View,
)
from cffi_cl.array._object.array_object import Array

UNUSABLE = object()

_Objects: TypeAlias = "Sequence[Callable[[], Any]]"
_Location: TypeAlias = "tuple[int, int, Form]"
"""The index of one of a run's arrays, and the offset in bytes and the form of a view of it."""
_Number: TypeAlias = "tuple[int, Callable[[Any], bytes], Variable]"
"""A position among `Arithmetic.values`, and how that number becomes a kernel's argument."""

Replay: TypeAlias = "Callable[[list[Array], Sequence[Any], _Objects], Any]"
"""Takes a call's arrays, its arguments, and its snapshot's objects.

It gives the call's result, or `UNUSABLE` while the queue is profiled, say. One thread may run it at
a time, and after an exception none may.
"""

_RUN = """
def make(engine, sequence, steps, set_numbers, result, {constants}):
    lock, exposed, submitter = engine.lock, engine.exposed, engine.queue._submitter
    state, submit_all = submitter.queue_state, submitter.submit_all
    def replay(arrays, arguments, objects):
        if not state.direct or state.handle is not sequence.handle:
            return UNUSABLE
        if (values := set_numbers(arguments) if set_numbers else ()) is None:
            return UNUSABLE
        [{inputs}] = arrays
        {allocations}{moves}
        for calls, functions, call_host in steps:
            with lock:
                if ELEMENTS or MEASURES:
                    for array in [{written}]:
                        before_write(array._buffer)
                submit_all(calls, functions)
            if call_host:
                call_host({every})
        if exposed:
            engine.wait_if_exposed(arrays)
        return {result}
    return replay
"""
_MOVE = """
        if v{0}._buffer._argument.pointer is not slot{0}.token or v{0}._offset != slot{0}.origin:
            slot{0}.move_to(v{0})"""


class _Slot:
    """Memory that a replay is given, or takes from the pool for blocks that follow each other."""

    def __init__(self, block: Block, is_returned: bool) -> None:
        self.is_input = block.input is not None
        self.form: Form = block.form
        self.nbytes = _bytes_of(block)
        self.is_returned = is_returned
        self.index = block.input or 0
        """Among the arrays of a run."""
        self.pointer = Variable("void *")
        self.offsets: dict[tuple[int, int], Variable] = {}
        """By bytes from an input's first element, and size of element."""
        self.token: object = None
        self.origin: int | None = None
        """With `token`, what the variables were last set from."""

    def move_to(self, array: Array) -> None:
        if (pointer := array._buffer._argument.pointer) is not self.token:
            self.pointer.set(pointer[0])
            self.token = pointer
        if array._offset != self.origin:
            start = array._offset * array._form.dtype.itemsize
            for (offset, size), variable in self.offsets.items():
                variable.set((start + offset) // size)
            self.origin = array._offset


def _bytes_of(block: Block) -> int:
    return block.form.size * block.form.dtype.itemsize


def _plan_memory(engine: Engine, capture: Capture) -> dict[Block, _Slot]:
    """From the last command to the first, so that what is returned has memory of its own size."""
    returned = {view.block for view in capture.returned}
    slots = {b: _Slot(b, False) for b in capture.blocks if b.input is not None}
    free: dict[int, list[_Slot]] = {}
    """By the number of bits in their size."""
    busy: list[tuple[int, int, _Slot]] = []

    def end_of(block: Block) -> float:
        return math.inf if block in returned else block.last

    own = [block for block in capture.blocks if block.input is None and block.last >= 0]
    for block in sorted(own, key=end_of, reverse=True):
        while busy and -busy[0][0] > end_of(block):
            slot = heapq.heappop(busy)[2]
            free.setdefault(slot.nbytes.bit_length(), []).append(slot)
        nbytes = _bytes_of(block)
        usable = [
            s[-1] for s in free.values() if s and (s[-1].nbytes >= nbytes or not s[-1].is_returned)
        ]
        if usable:
            slot = min(usable, key=lambda s: (s.nbytes < nbytes, abs(s.nbytes - nbytes)))
            free[slot.nbytes.bit_length()].pop()
            if slot.nbytes < nbytes:
                slot.nbytes, slot.form = nbytes, engine.form(BYTE, (nbytes,))
        else:
            slot = _Slot(block, block in returned)
        slots[block] = slot
        heapq.heappush(busy, (-block.first, len(slots), slot))
    return slots


class _Binder:
    """Gives a capture's blocks memory, and its launches variables for what differs between runs."""

    def __init__(self, engine: Engine, capture: Capture) -> None:
        self._capture, self._slot_of = capture, _plan_memory(engine, capture)
        self._offset_type = f"int{8 * engine.rules.integer.itemsize}_t"
        self.slots = list(dict.fromkeys(self._slot_of.values()))
        self.own = [slot for slot in self.slots if not slot.is_input]
        for index, slot in enumerate(self.own, len(capture.inputs)):
            slot.index = index
        self.numbers: dict[tuple[int, CType], _Number] = {}

    def launch(self, command: KernelCall) -> Launch:
        launcher = command.kernel._launcher
        given = [*map(self._argument, command.arguments, launcher.signature.parameters)]
        return Launch(launcher, given, command.global_size, command.local_size)

    def _argument(self, argument: Any, parameter: Parameter) -> Any:
        if type(argument) is Block:
            return self._slot_of[argument].pointer
        if type(argument) is View:
            offsets = self._slot_of[argument.block].offsets
            if (key := (argument.offset, argument.form.dtype.itemsize)) not in offsets:
                offsets[key] = Variable(self._offset_type)
            return offsets[key]
        if type(argument) is not Number:
            return argument
        assert self._capture.arithmetic
        if (use := (at := argument.position, parameter.ctype)) not in self.numbers:
            pack = packers_for(parameter.ctype).pack
            size = len(pack(self._capture.arithmetic.values[at]))
            self.numbers[use] = (at, pack, Variable(f"char[{size}]"))
        return self.numbers[use][2]

    def located(self, view: View) -> _Location:
        return self._slot_of[view.block].index, view.offset, view.form

    def returned(self) -> tuple[list[int], list[_Location]]:
        """The index among a run's arrays of each that a `Part` can name, and the views to add."""
        indices, views = list(range(len(self._capture.inputs))), list[_Location]()
        for view in self._capture.returned:
            slot = self._slot_of[view.block]
            if slot.is_returned and not view.offset and view.form is slot.form:
                slot.is_returned = False  # Another array of the same elements is another object.
                indices.append(slot.index)
            else:
                indices.append(len(self._capture.inputs) + len(self.own) + len(views))
                views.append(self.located(view))
        return indices, views


def replay_of(engine: Engine, capture: Capture, result: Part) -> Replay:
    binder, submitter = _Binder(engine, capture), engine.queue._submitter
    runs: list[list[Launch]] = [[]]
    host_calls: list[Any] = []
    for command in capture.commands:
        if isinstance(command, HostCall):
            views = [*map(binder.located, command.views)]
            host_calls.append(functools.partial(_call_host, command.action, views))
            runs.append([])
        else:
            runs[-1].append(binder.launch(command))
    sequence = LaunchSequence(submitter, runs)
    indices, views = binder.returned()
    result = _renumbered(result, indices)
    make = _maker(
        len(capture.inputs),
        tuple([slot.index for slot in binder.slots]),
        None if views or result.make else result.parts,
    )
    numbers = [*binder.numbers.values()]
    return make(
        engine,
        sequence,
        [(*run, call) for run, call in zip(sequence.runs, [*host_calls, None], strict=True)],
        capture.arithmetic and functools.partial(_set_numbers, capture.arithmetic, numbers),
        functools.partial(_result, result, views),
        *binder.slots,
        *[slot.form.empty for slot in binder.own],
    )


@functools.lru_cache(maxsize=256)
def _maker(inputs: int, slots: tuple[int, ...], returned: int | None) -> Callable[..., Replay]:
    """Loops over the slots would add an eighth to a small call. All go by their arrays' indices."""
    own = [index for index in slots if index >= inputs]
    every = f"[{', '.join(f'v{index}' for index in (*range(inputs), *own))}]"
    text = _RUN.format(
        constants=", ".join([f"slot{index}" for index in slots] + [f"empty{i}" for i in own]),
        inputs=", ".join(f"v{index}" for index in range(inputs)),
        allocations="; ".join(f"v{index} = empty{index}()" for index in own),
        moves="".join(map(_MOVE.format, slots)),
        written=", ".join(f"v{index}" for index in slots if index < inputs),
        every=every,
        result=f"result({every}, objects, values)" if returned is None else f"v{returned}",
    )
    names = {"UNUSABLE": UNUSABLE, "ELEMENTS": ELEMENTS, "MEASURES": MEASURES}
    return maker_in(text, "<cffi_cl replay>", names | {"before_write": before_write})


def _set_numbers(arithmetic: Arithmetic, numbers: list[_Number], arguments: Sequence[Any]) -> Any:
    """The call's `Arithmetic.values`; None if it branches otherwise, or one does not fit."""
    if (values := arithmetic.repeat(arguments)) is not None:
        try:
            for position, pack, variable in numbers:
                variable.set(pack(values[position]))
        except OverflowError:
            return None
    return values


def _call_host(action: Callable[..., None], views: list[_Location], arrays: list[Array]) -> None:
    action(*[_view(arrays[index], offset, form) for index, offset, form in views])


def _result(
    part: Part, views: list[_Location], arrays: list[Array], objects: _Objects, values: Any
) -> Any:
    for index, offset, form in views:
        arrays.append(_view(arrays[index], offset, form))
    return _made(part, arrays, objects, values)


class Idle(deque[Replay]):
    """The replays of one key that no thread is running.

    There are several if threads have needed them, or if the call's numbers decide a branch.
    """

    def __init__(self, capture: Capture, saving: float) -> None:
        super().__init__(maxlen=16)
        self.saving = saving + len(capture.commands) / 2
        """By estimate, in launches. A replay's takes half the time of an operation's."""


def replayed(idle: Idle, arrays: list[Array], arguments: Sequence[Any], objects: _Objects) -> Any:
    """The result of the first that can run, which is then the last in `idle`; or `UNUSABLE`."""
    untried = len(idle)
    while untried:
        try:
            replay = idle.pop()
        except IndexError:  # Another thread took it.
            break
        if (result := replay(arrays, arguments, objects)) is not UNUSABLE:
            idle.append(replay)
            return result
        idle.appendleft(replay)
        untried -= 1
    return UNUSABLE


def _view(base: Array, offset: int, form: Form) -> Array:
    offset += base._offset * base._form.dtype.itemsize
    return form.over(base._buffer, offset // form.dtype.itemsize, owner_of(base))


def _renumbered(part: Part, indices: list[int]) -> Part:
    make, parts = part
    if make in (Older, Number):
        return part
    return Part(make, [_renumbered(inner, indices) for inner in parts] if make else indices[parts])


def _made(part: Part, arrays: list[Array], objects: _Objects, values: Any) -> Any:
    make, parts = part
    if not make:
        return arrays[parts]
    if make is Older:
        return objects[parts]()
    if make is Number:
        return values[parts]
    return make([_made(inner, arrays, objects, values) for inner in parts])
