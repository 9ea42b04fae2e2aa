"""Repeats a captured call on other arrays of the same forms, without its Python."""

from __future__ import annotations

import heapq
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from cffi_cl._memory.host.ndarrays import BYTE
from cffi_cl._program.launch.arguments import packers_for
from cffi_cl._program.launch.sequence import Launch, LaunchSequence, Variable
from cffi_cl._program.signature import CType, Parameter
from cffi_cl.array._core.array import Form, owner_of
from cffi_cl.array._core.engine import Engine
from cffi_cl.array._core.unwritten import ELEMENTS, MEASURES, before_write
from cffi_cl.array._fusion.capture import Block, Capture, HostCall, Number, Older, Part, View
from cffi_cl.array._object.array_object import Array

UNUSABLE = object()

_Objects: TypeAlias = "Sequence[Callable[[], Any]]"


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


class Replay:
    """One thread may run it at a time, and after an exception none may."""

    def __init__(self, engine: Engine, capture: Capture, result: Part) -> None:
        self._engine, self._submitter = engine, engine.queue._submitter
        self._arithmetic = capture.arithmetic
        slot_of = _plan_memory(engine, capture)
        self._slots = list(dict.fromkeys(slot_of.values()))
        self._given = [slot.index for slot in self._slots if slot.is_input]
        own = [slot for slot in self._slots if not slot.is_input]
        for index, slot in enumerate(own, len(capture.inputs)):
            slot.index = index
        self._allocators = [slot.form.empty for slot in own]
        offset_type = f"int{8 * engine.rules.integer.itemsize}_t"
        numbers: dict[tuple[int, CType], tuple[int, Callable[[Any], bytes], Variable]] = {}

        def spelled(argument: Any, parameter: Parameter) -> Any:
            if type(argument) is Block:
                return slot_of[argument].pointer
            if type(argument) is View:
                offsets = slot_of[argument.block].offsets
                if (key := (argument.offset, argument.form.dtype.itemsize)) not in offsets:
                    offsets[key] = Variable(offset_type)
                return offsets[key]
            if type(argument) is not Number:
                return argument
            assert capture.arithmetic
            if (use := (at := argument.position, parameter.ctype)) not in numbers:
                pack = packers_for(parameter.ctype).pack
                size = len(pack(capture.arithmetic.values[at]))
                numbers[use] = (at, pack, Variable(f"char[{size}]"))
            return numbers[use][2]

        def located(view: View) -> tuple[int, int, Form]:
            return slot_of[view.block].index, view.offset, view.form

        runs: list[list[Launch]] = [[]]
        host_calls: list[Any] = []
        for command in capture.commands:
            if isinstance(command, HostCall):
                host_calls.append((command.action, [*map(located, command.views)]))
                runs.append([])
            else:
                launcher = command.kernel._launcher
                given = [*map(spelled, command.arguments, launcher.signature.parameters)]
                runs[-1].append(Launch(launcher, given, *command[2:]))
        self._numbers = list(numbers.values())
        self._sequence = LaunchSequence(self._submitter, runs)
        self._steps = list(zip(self._sequence.runs, [*host_calls, None], strict=True))
        self._views: list[tuple[int, int, Form]] = []
        """The returned arrays that are not their slot's own."""
        indices = list(range(len(capture.inputs)))
        for view in capture.returned:
            slot = slot_of[view.block]
            if slot.is_returned and not view.offset and view.form is slot.form:
                slot.is_returned = False
                indices.append(slot.index)
            else:
                indices.append(len(capture.inputs) + len(own) + len(self._views))
                self._views.append(located(view))
        self._result = _renumbered(result, indices)

    def run(self, arrays: list[Array], arguments: Sequence[Any], objects: _Objects) -> Any:
        """`UNUSABLE` while the queue is profiled, say. Else it adds its own to the `arrays`."""
        engine, submitter = self._engine, self._submitter
        state, values = submitter.queue_state, None
        if not state.direct or state.handle is not self._sequence.handle:
            return UNUSABLE
        if self._arithmetic:
            if (values := self._arithmetic.repeat(arguments)) is None:
                return UNUSABLE
            try:
                for position, pack, variable in self._numbers:
                    variable.set(pack(values[position]))
            except OverflowError:
                return UNUSABLE
        for allocate in self._allocators:
            arrays.append(allocate())
        for slot in self._slots:
            array = arrays[slot.index]
            if array._buffer._argument.pointer is not slot.token or array._offset != slot.origin:
                slot.move_to(array)
        for (calls, functions), host_call in self._steps:
            with engine.lock:
                if ELEMENTS or MEASURES:
                    for index in self._given:
                        before_write(arrays[index]._buffer)
                submitter.submit_all(calls, functions)
            if host_call:
                host_call[0](*[_view(arrays[index], *where) for index, *where in host_call[1]])
        if engine.exposed:
            engine.wait_if_exposed(arrays)
        for index, offset, form in self._views:
            arrays.append(_view(arrays[index], offset, form))
        result = self._result
        return _made(result, arrays, objects, values) if result.make else arrays[result.parts]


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
        if (result := replay.run(arrays, arguments, objects)) is not UNUSABLE:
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
