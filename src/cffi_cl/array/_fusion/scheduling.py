"""Puts a window's statements together into kernels, and plans those."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from cffi_cl.array._compiler import expression, lengths, planning
from cffi_cl.array._compiler.expression import Node, Nodes, Store
from cffi_cl.array._compiler.fold_plans import Forms
from cffi_cl.array._core.array import Form
from cffi_cl.array._core.engine import Engine, Plan
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._fusion.statements import Statement, Statements, Term, fits
from cffi_cl.array._fusion.window import POSITIONS, Place, Window

_LOOK_BACK = 3
"""The kernels that a statement may go ahead of, to join an earlier one."""
_MOST_REDUCTIONS = 8
# Larger kernels take much longer to build, and save next to nothing.
_MOST_NODES = {"cpu": 1500, "gpu": 4000}
_ELEMENTS_PER_LAUNCH = {"cpu": 1e4, "gpu": 1e6}
"""About as many as a device goes through while Python makes one launch."""


class Launch(NamedTuple):
    plan: Plan
    operands: list[tuple[int, int, Form | None]]
    """A memory, an offset in bytes and a form; or with no form, the index of a number."""
    made: list[int]
    """The memories that the plan returns."""
    last_used: list[int]
    is_repeatable: bool
    """Whether running it twice is the same as once."""


class Schedule(NamedTuple):
    launches: list[Launch]
    unfused_cost: float
    cost: float
    """Both in launches, of which a large one counts for several."""


class _Group:
    """The statements of one kernel. Each work-item runs them all for its own element."""

    def __init__(self, first: Statement) -> None:
        self.engine, self.shape = first.engine, first.shape
        self.axes: Ints | None = None
        self.statements: list[Statement] = []
        self.reads: dict[int, set[Place]] = {}
        self.writes: dict[int, set[Place]] = {}
        """Both by memory."""
        self.places: set[Place] = set()
        self.totals: set[int] = set()
        self.size = self.number_places = 0
        self.preambles: frozenset[str] = frozenset()

    def meetings(self, window: Window, statement: Statement) -> list[bool]:
        """For each way in which a statement must follow these, whether one kernel can keep it."""
        found = []
        target = statement.target
        pairs = [(place, self.writes) for place in statement.reads]
        for place, table in [*pairs, (target, self.writes), (target, self.reads)]:
            earlier = set().union(*table.values()) if window.aliases else table.get(place.memory)
            for other in earlier or ():
                if other == place:
                    found.append(place.memory not in self.totals)
                elif window.overlap(other, place):
                    return [False]
        return found

    def takes(self, statement: Statement) -> bool:
        if self.shape != statement.shape:
            return False
        reductions = len(self.totals) + (statement.axes is not None)
        # A reduction in several passes has up to two arrays of partial totals.
        arrays = len(self.places.union(statement.reads, [statement.target])) + 2 * reductions
        return (
            (statement.axes is None or self.axes in (None, statement.axes))
            and reductions <= _MOST_REDUCTIONS
            and fits(statement, arrays, self.number_places + statement.number_places)
            and self.size + statement.size <= _MOST_NODES[_kind(self.engine)]
            and len(self.preambles | statement.preambles) <= 1
        )

    def add(self, statement: Statement) -> None:
        target = statement.target
        self.statements.append(statement)
        for place in statement.reads:
            self.reads.setdefault(place.memory, set()).add(place)
        self.writes.setdefault(target.memory, set()).add(target)
        self.places.update(statement.reads, [target])
        if statement.axes is not None:
            self.axes = statement.axes
            self.totals.add(target.memory)
        self.size += statement.size
        self.number_places += statement.number_places
        self.preambles |= statement.preambles


def _kind(engine: Engine) -> str:
    return "cpu" if engine.tuning.is_cpu else "gpu"


def _grouped(window: Window) -> list[_Group]:
    groups: list[_Group] = []
    for statement in Statements(window):
        home, passed = None, 0
        for group in groups[: -_LOOK_BACK - 1 : -1]:
            meetings = group.meetings(window, statement)
            if all(meetings) and group.takes(statement):
                home = group
            if home or meetings:
                break
            passed += 1
        if home is None:
            # A new result goes ahead of the last kernel if it can, so that its uses may join that.
            is_early = passed and statement.defines and groups[-1].shape != statement.shape
            groups.insert(len(groups) - bool(is_early), home := _Group(statement))
        home.add(statement)
    return groups


class _Kernel:
    """A group's values as nodes. What one statement writes, later ones take from there."""

    def __init__(self, group: _Group) -> None:
        self._group, self._engine = group, group.engine
        self._operands: list[Place | tuple[int, Node]] = []
        """By slot. A number is its index, with the node that gives its type."""
        self._slots: dict[Place | int, int] = {}
        self._values: dict[Place, Node] = {}
        self.written: dict[Place, Node] = {}
        for statement in group.statements:
            for place, term in statement.terms.items():
                if place not in self._values:
                    self._values[place] = self._node(term)
            value = statement.value
            node = self._read(value) if isinstance(value, Place) else self._node(value)
            self.written[statement.target] = self._values[statement.target] = node

    def _slot(self, key: Place | int, operand: Place | tuple[int, Node]) -> int:
        if key not in self._slots:
            self._slots[key] = len(self._operands)
            self._operands.append(operand)
        return self._slots[key]

    def _read(self, place: Place) -> Node:
        if (node := self._values.get(place)) is None:
            slot, has_memory = self._slot(place, place), place.memory != POSITIONS
            node = expression.array_leaf(slot, place.dtype, has_memory, self._engine.rules)
            self._values[place] = node
        return node

    def _node(self, term: Term) -> Node:
        operation, operands = term
        nodes = []
        for operand, leaf in zip(operands, operation.formula.leaves, strict=True):
            if type(operand) is Place:
                nodes.append(self._read(operand))
            elif operand is None:
                nodes.append(expression.node("code", leaf.dtype, "0", rules=leaf.rules))
            else:
                slot = self._slot(operand, (operand, leaf))
                nodes.append(expression.in_slot(leaf, slot))
        return operation.node(nodes)

    def launch(self, temporary: set[int], wanted: set[int]) -> Launch | None:
        """Writes the `temporary` memories only if `wanted`, to which it adds those that it uses."""
        engine, group = self._engine, self._group
        kept = {
            place: node
            for place, node in self.written.items()
            if place.memory in wanted or place.memory not in temporary
        }
        if not kept:
            return None
        new = {statement.target for statement in group.statements if statement.defines}
        made = sorted((p for p in kept if p in new), key=lambda p: p.memory in group.totals)
        stores = tuple([Store(self._slot(p, p), node) for p, node in kept.items() if p not in new])
        read = functools.reduce(int.__or__, [node.slots for node in kept.values()])
        stored = sum([1 << store.slot for store in stores])
        operands: list[tuple[int, int, Form | None]] = []
        last_used = []
        for slot, operand in enumerate(self._operands):
            if not isinstance(operand, Place):
                operands.append((operand[0], 0, None))
                continue
            memory = operand.memory if (read | stored) >> slot & 1 else POSITIONS
            role: Any = "positions" if memory == POSITIONS else "writable"
            form = engine.form(operand.dtype, group.shape, operand.strides, role)
            operands.append((memory, operand.offset, form))
            if memory in temporary and memory not in wanted:
                wanted.add(memory)
                last_used.append(memory)
        nodes, forms = tuple([kept[place] for place in made]), [o[2] for o in operands]
        plan = _plan(engine, group.shape, nodes, stores, forms)
        return Launch(plan, operands, [p.memory for p in made], last_used, not read & stored)


def _plan(
    engine: Engine, shape: Ints, nodes: Nodes, stores: tuple[Store, ...], forms: Forms
) -> Plan:
    def make(given: Forms) -> Plan:
        """For these forms, or for longer vectors."""
        visited = next((form.shape for form in given if form), shape)
        return planning.plan_kernel(engine, visited, nodes, stores, given)

    key = (nodes, stores, shape, *forms)
    return engine.plans.get(key) or engine.add_plan(
        key, lambda: lengths.planned(engine, (nodes, stores), forms, make)
    )


def schedule(window: Window) -> Schedule:
    groups = _grouped(window)
    temporary = {s.target.memory for group in groups for s in group.statements if s.defines}
    wanted, launches = set(window.live), []
    per_launch = _ELEMENTS_PER_LAUNCH[_kind(window.steps[0][0].engine)]
    cost = 0.0
    for group in reversed(groups):
        if launch := _Kernel(group).launch(temporary, wanted):
            launches.append(launch)
            cost += 1 + math.prod(group.shape) / per_launch
    elements = sum([math.prod(step[0].shape) for step in window.steps])
    return Schedule(launches[::-1], len(window.steps) + elements / per_launch, cost)
