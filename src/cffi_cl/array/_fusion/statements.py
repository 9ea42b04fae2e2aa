"""Decides which results of a window get memory, and writes the others into their uses.

A statement is a store or such a result, with the operations that are written into it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeAlias

from cffi_cl.array._core.engine import Engine
from cffi_cl.array._core.layout import c_strides
from cffi_cl.array._fusion.operation import Operation
from cffi_cl.array._fusion.window import POSITIONS, Place, Selection, Step, Window, selection

Term: TypeAlias = "tuple[Operation, list[Any]]"
"""An operand is a `Place`, the index of a number, or None for an array that is not read."""

_MOST_INLINED = 32
"""Operations that are computed again wherever their result is used."""
_MOST_USES = 8
_MANY_ELEMENTS = 1 << 16


class _NeedsMemory(Exception):
    """Its argument is a result that cannot be written into this statement."""


class Statement:
    def __init__(self, operation: Operation, target: Place, defines: bool) -> None:
        self.engine, self.shape, self.axes = operation.engine, operation.shape, operation.axes
        self.target, self.defines = target, defines
        """With `defines`, the target is all of a new memory."""
        self.is_costly = operation.formula.is_costly
        """A CPU computes such functions on vectors, in the loop over a kernel's elements."""
        self.terms: dict[Place, Term] = {}
        """The results that are written in, each after those that it uses."""
        self.value: Term | Place
        self.reads: dict[Place, int | None] = {}
        """What it loads, each with the result that brought it in by a view or a broadcast."""
        self.size = self.number_places = 0
        self.preambles: frozenset[str] = frozenset()


class Statements:
    """Iterates over a window's statements, in an order that has the effect of its steps."""

    def __init__(self, window: Window, inlines: bool = True) -> None:
        self._window = window
        self._inlined: dict[int, Step] = {}
        """By memory, the results that get none."""
        self._costs: dict[int, int] = {}
        self._spare = POSITIONS
        """Memories that the window does not have count down from here."""
        if inlines:
            self._choose_inlined()

    def _choose_inlined(self) -> None:
        inlined, costs, window = self._inlined, self._costs, self._window
        made_at: dict[int, int] = {}
        stored_at: dict[int, int] = {}
        last_store = -1
        uses = Counter[int]()
        for time, step in enumerate(window.steps):
            operation, written, operands = step
            cost = 1
            for memory, _ in {o for o in operands if type(o) is tuple and o[0] in inlined}:
                uses[memory] += 1
                # A result must not be computed later from memory that has changed since.
                if uses[memory] > _MOST_USES or (
                    made_at[memory] < last_store
                    and any(stored_at.get(m, -1) > made_at[memory] for m in self._sources(memory))
                ):
                    inlined.pop(memory, None)
                else:
                    cost += costs[memory]
            if operation.is_store:
                inlined.pop(written, None)
                last_store = stored_at[written] = time
                stored_at.update((other, time) for one, other in window.aliases if one == written)
            elif not (
                cost > _MOST_INLINED
                or operation.axes is not None
                or operation.formula.is_costly
                or written in window.live
            ):
                inlined[written], costs[written], made_at[written] = step, cost, time

    def _sources(self, memory: int) -> Iterator[int]:
        for operand in set(self._inlined[memory][2]) if memory in self._inlined else ():
            if type(operand) is tuple:
                yield operand[0]
                yield from self._sources(operand[0])

    def __iter__(self) -> Iterator[Statement]:
        for step in self._window.steps:
            if step[0].is_store or step[1] not in self._inlined:
                yield from self._statements(step)

    def _statements(self, step: Step) -> Iterator[Statement]:
        while True:
            try:
                statement, reads_target = self._statement(step)
                break
            except _NeedsMemory as need:
                memory = need.args[0]
            yield from self._statements(self._inlined.pop(memory))
        if reads_target:  # Every element must be read before any is written.
            self._spare -= 1
            target, shape = statement.target, statement.shape
            held = Place(self._spare, 0, target.dtype, shape, c_strides(shape))
            statement.target, statement.defines = held, True
            yield statement
            statement = Statement(step[0], target, False)
            statement.value, statement.reads = held, {held: None}
        yield statement

    def _statement(self, step: Step) -> tuple[Statement, bool]:
        """With whether it reads its target at other places than it writes."""
        operation, written, operands = step
        form, offset = operation.form, operands[0][1] if operation.is_store else 0
        target = Place(written, offset, form.dtype, form.shape, form.strides)
        statement = Statement(operation, target, not operation.is_store)
        statement.value = self._term(statement, step, None, None)
        is_large = not fits(statement.engine, len(statement.reads) + 1, statement.number_places)
        if is_large or len(statement.preambles) > 1:
            parts = [o[0] for o in operands if type(o) is tuple and o[0] in self._inlined]
            if parts:
                raise _NeedsMemory(max(parts, key=self._costs.__getitem__))
        reads_target = False
        for place, via in statement.reads.items() if operation.is_store else ():
            if place != target and self._window.overlap(place, target):
                if via is not None:  # Such as the element in `a /= a[0]`: less than the whole.
                    raise _NeedsMemory(via)
                reads_target = True
        return statement, reads_target

    def _term(
        self, statement: Statement, step: Step, view: Selection | None, via: int | None
    ) -> Term:
        """A step's operation, at the elements that the statement takes of its result."""
        operation, _, operands = step
        formula, shape = operation.formula, statement.shape
        statement.size += formula.size
        statement.number_places += formula.number_places
        if formula.preambles:
            statement.preambles |= formula.preambles
        given: list[Any] = []
        for slot, (operand, form) in enumerate(zip(operands, operation.forms, strict=True)):
            if form is None or slot not in formula.loaded:
                given.append(None if form else operand)
                continue
            memory, offset = operand
            strides: Any = operation.strides[slot]
            if view:
                shift, strides = view.of(strides)
                offset += shift * form.dtype.itemsize
            given.append(place := Place(memory, offset, form.dtype, shape, strides))
            if memory not in self._inlined:
                statement.reads.setdefault(place, via)
            elif place not in statement.terms:
                source = self._inlined[memory]
                inner = self._view(source[0], place, self._costs[memory])
                outermost = memory if via is None and inner else via
                statement.terms[place] = self._term(statement, source, inner, outermost)
        return operation, given

    @staticmethod
    def _view(operation: Operation, place: Place, cost: int) -> Selection | None:
        """Which elements of an operation's result a place has; None for all, in order."""
        whole = operation.form
        if place.dtype != whole.dtype:
            raise _NeedsMemory(place.memory)
        if not place.offset and (place.shape, place.strides) == (whole.shape, whole.strides):
            return None
        is_repeated = cost > 2 and math.prod(place.shape) > max(4 * whole.size, _MANY_ELEMENTS)
        start = place.offset // whole.dtype.itemsize
        if is_repeated and whole.size > 1:
            raise _NeedsMemory(place.memory)
        if not (found := selection(whole.shape, start, place.shape, place.strides)):
            raise _NeedsMemory(place.memory)
        return found


def fits(engine: Engine, arrays: int, number_places: int) -> bool:
    """Whether one kernel of a device can have so many parameters."""
    tuning = engine.tuning
    return (
        arrays <= tuning.rules.most_operands and 2 * arrays + number_places <= tuning.operand_places
    )
