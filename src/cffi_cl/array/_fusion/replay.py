"""Repeats a captured call on other arrays of the same forms, without its Python."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Sequence
from typing import Any

from cffi_cl._memory.host.ndarrays import BYTE
from cffi_cl._program.launch.sequence import Launch, LaunchSequence, Variable
from cffi_cl.array._core.array import Form, owner_of
from cffi_cl.array._core.engine import Engine
from cffi_cl.array._core.unwritten import ELEMENTS, MEASURES, before_write
from cffi_cl.array._fusion.capture import Block, Capture, HostCall, Older, Part, View
from cffi_cl.array._object.array_object import Array

UNUSABLE = object()


class _Slot:
    """Memory that a replay is given, or takes from the pool for blocks that follow each other."""

    def __init__(self, block: Block, is_returned: bool) -> None:
        self.input = block.input
        self.form: Form = block.form
        self.nbytes = _bytes_of(block)
        self.is_returned = is_returned
        self.index = 0
        self.pointer = Variable("void *")
        self.offsets: dict[tuple[int, int], Variable] = {}
        """By bytes from an input's first element, and size of element."""
        self.token: object = None
        self.origin: int | None = None
        """With `token`, what the variables were last set from."""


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

    def __init__(self, engine: Engine, capture: Capture, result: Part, saving: float) -> None:
        self.saving = saving + len(capture.commands) / 2
        """By estimate, in launches. One of its own takes half the time of an operation's."""
        self._engine, self._result = engine, result
        slot_of = _plan_memory(engine, capture)
        self._slots = list(dict.fromkeys(slot_of.values()))
        for index, slot in enumerate(self._slots):
            slot.index = index
        self._given = [slot.input for slot in self._slots if slot.input is not None]
        offset_type = f"int{8 * engine.rules.integer.itemsize}_t"

        def variable(argument: Block | View) -> Variable:
            if isinstance(argument, Block):
                return slot_of[argument].pointer
            offsets = slot_of[argument.block].offsets
            if (key := (argument.offset, argument.form.dtype.itemsize)) not in offsets:
                offsets[key] = Variable(offset_type)
            return offsets[key]

        def located(views: Sequence[View]) -> list[tuple[int, int, Form]]:
            return [(slot_of[view.block].index, view.offset, view.form) for view in views]

        runs: list[list[Launch]] = [[]]
        host_calls: list[Any] = []
        for command in capture.commands:
            if isinstance(command, HostCall):
                host_calls.append((command.action, located(command.views)))
                runs.append([])
            else:
                given = [variable(a) if type(a) in (Block, View) else a for a in command.arguments]
                runs[-1].append(Launch(command.kernel._launcher, given, *command[2:]))
        self._sequence = LaunchSequence(engine.queue._submitter, runs)
        self._steps = list(zip(self._sequence.runs, [*host_calls, None], strict=True))
        self._returned: list[tuple[int, int, Form | None]] = []
        """With no form for an array that is its slot's own."""
        for index, offset, form in located(capture.returned):
            slot = self._slots[index]
            is_own = slot.is_returned and not offset and form is slot.form
            self._returned.append((index, offset, None if is_own else form))
            slot.is_returned &= not is_own

    def run(self, inputs: list[Array], objects: Sequence[Callable[[], Any]]) -> Any:
        """`UNUSABLE` while the queue is profiled, say. It adds the new arrays to `inputs`."""
        engine, bases = self._engine, []
        submitter = engine.queue._submitter
        state = submitter.queue_state
        if not state.direct or state.handle is not self._sequence.handle:
            return UNUSABLE
        for slot in self._slots:
            array = slot.form.empty() if slot.input is None else inputs[slot.input]
            bases.append(array)
            storage = array._buffer._argument
            if storage.pointer is not slot.token:
                slot.pointer.set(storage.pointer[0])
                slot.token = storage.pointer
            if array._offset != slot.origin:
                start = array._offset * array._form.dtype.itemsize
                for (offset, size), variable in slot.offsets.items():
                    variable.set((start + offset) // size)
                slot.origin = array._offset
        for calls, host_call in self._steps:
            with engine.lock:
                if ELEMENTS or MEASURES:
                    for index in self._given:
                        before_write(inputs[index]._buffer)
                submitter.submit_all(*calls)
            if host_call:
                host_call[0](*[_view(bases[index], *where) for index, *where in host_call[1]])
        if engine.exposed:
            engine.wait_if_exposed(inputs)
        for index, offset, form in self._returned:
            inputs.append(_view(bases[index], offset, form) if form else bases[index])
        make, parts = self._result
        return _made(self._result, inputs, objects) if make else inputs[parts]


def _view(base: Array, offset: int, form: Form) -> Array:
    offset += base._offset * base._form.dtype.itemsize
    return form.over(base._buffer, offset // form.dtype.itemsize, owner_of(base))


def _made(part: Part, arrays: list[Array], objects: Sequence[Callable[[], Any]]) -> Any:
    make, parts = part
    if make is Older:
        return objects[parts]()
    return make([_made(inner, arrays, objects) for inner in parts]) if make else arrays[parts]
