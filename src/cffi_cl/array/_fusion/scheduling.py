"""Plans the launches of a window: one for each group of its statements."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from cffi_cl.array._compiler import expression, lengths, planning
from cffi_cl.array._compiler.expression import Node, Nodes, Store
from cffi_cl.array._compiler.fold_plans import Finish, Forms
from cffi_cl.array._core.array import Form
from cffi_cl.array._core.engine import Engine, Plan
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._fusion.grouping import Group, grouped
from cffi_cl.array._fusion.statements import Statements, Term
from cffi_cl.array._fusion.window import POSITIONS, Place, Window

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


class _Kernel:
    """A group's values as nodes. What one statement writes, later ones take from there."""

    def __init__(self, group: Group) -> None:
        self._group, self._engine = group, group.engine
        self._operands: list[Place | tuple[int, Node]] = []
        """By slot. A number is its index, with the node that gives its type."""
        self._slots: dict[Place | int, int] = {}
        self._values: dict[Place, Node] = {}
        self._written = self._run(group)
        self._reductions: Nodes = ()
        self._late: dict[Place, Node] = {}
        """With a tail, what is written once the `_reductions` are done."""
        if tail := group.tail:
            totals = group.totals
            self._reductions = tuple(map(self._written.pop, totals.values()))
            values = dict(zip(totals, planning.finished(self._reductions), strict=True))
            self._values |= {p: values[p.memory] for p in tail.places if p.memory in totals}
            self._late = {totals[memory]: node for memory, node in values.items()}
            self._late |= {totals.get(p.memory, p): node for p, node in self._run(tail).items()}

    def _run(self, group: Group) -> dict[Place, Node]:
        written = {}
        for statement in group.statements:
            for place, term in statement.terms.items():
                if place not in self._values:
                    self._values[place] = self._node(term)
            value = statement.value
            node = self._read(value) if isinstance(value, Place) else self._node(value)
            written[statement.target] = self._values[statement.target] = node
        return written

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

    def _strides(self, place: Place) -> Ints:
        """Over the kernel's elements. A tail's places stand still along the reduced axes."""
        shape, axes = self._group.shape, self._group.axes or ()
        if place.shape == shape:
            return place.strides
        own = (s for extent, s in zip(place.shape, place.strides, strict=True) if extent != 1)
        return tuple([0 if n == 1 or axis in axes else next(own) for axis, n in enumerate(shape)])

    def launch(self, temporary: set[int], wanted: set[int], is_lazy: bool) -> Launch | None:
        """Writes the `temporary` memories only if `wanted`, to which it adds those that it uses."""
        engine, group = self._engine, self._group
        new, made = _defined([group]), list[int]()

        def outputs(written: dict[Place, Node]) -> tuple[Nodes, tuple[Store, ...]]:
            kept = [p for p in written if p.memory in wanted or p.memory not in temporary]
            results = sorted((p for p in kept if p in new), key=lambda p: p.memory in group.totals)
            made.extend([place.memory for place in results])
            stores = [Store(self._slot(p, p), written[p]) for p in kept if p not in new]
            return tuple(map(written.__getitem__, results)), tuple(stores)

        (nodes, stores), finish = outputs(self._written), Finish(*outputs(self._late))
        nodes += self._reductions if any(finish) else ()
        if not (nodes or stores):
            return None
        every = (*stores, *finish.stores)
        roots = [*nodes, *finish.values, *(store.value for store in every)]
        read = functools.reduce(int.__or__, [node.slots for node in roots])
        stored = sum([1 << store.slot for store in every])
        operands: list[tuple[int, int, Form | None]] = []
        last_used = []
        for slot, operand in enumerate(self._operands):
            if not isinstance(operand, Place):
                operands.append((operand[0], 0, None))
                continue
            memory = operand.memory if (read | stored) >> slot & 1 else POSITIONS
            role: Any = "positions" if memory == POSITIONS else "writable"
            form = engine.form(operand.dtype, group.shape, self._strides(operand), role)
            operands.append((memory, operand.offset, form))
            if memory in temporary and memory not in wanted:
                wanted.add(memory)
                last_used.append(memory)
        kernel = (nodes, stores, finish if any(finish) else None)
        make = functools.partial(_plan, engine, group.shape, kernel, [o[2] for o in operands])
        plan = (lambda *values: make()(*values)) if is_lazy else make()
        return Launch(plan, operands, made, last_used, not read & stored)


def _defined(groups: list[Group]) -> set[Place]:
    parts = [*groups, *(group.tail for group in groups if group.tail)]
    return {
        statement.target for part in parts for statement in part.statements if statement.defines
    }


def _plan(engine: Engine, shape: Ints, kernel: tuple[Any, Any, Any], forms: Forms) -> Plan:
    def make(given: Forms) -> Plan:
        """For these forms, or for longer vectors."""
        visited = next((form.shape for form in given if form), shape)
        nodes, stores, finish = kernel
        return planning.plan_kernel(engine, visited, nodes, stores, given, finish)

    key = (kernel, shape, *forms)
    return engine.plans.get(key) or engine.add_plan(
        key, lambda: lengths.planned(engine, kernel, forms, make)
    )


def schedule(window: Window) -> Schedule:
    return _scheduled(window, grouped(window), is_lazy=False)


def unmerged(window: Window) -> Schedule:
    """A kernel for each step, built in its turn: one that fails finds the earlier ones done."""
    return _scheduled(window, list(map(Group, Statements(window, inlines=False))), is_lazy=True)


def _scheduled(window: Window, groups: list[Group], is_lazy: bool) -> Schedule:
    temporary = {place.memory for place in _defined(groups)}
    wanted, launches = set(window.live), []
    per_launch = _ELEMENTS_PER_LAUNCH["cpu" if window.steps[0][0].engine.tuning.is_cpu else "gpu"]
    cost = 0.0
    for group in reversed(groups):
        if launch := _Kernel(group).launch(temporary, wanted, is_lazy):
            launches.append(launch)
            cost += 1 + math.prod(group.shape) / per_launch
    elements = sum([math.prod(step[0].shape) for step in window.steps])
    return Schedule(launches[::-1], len(window.steps) + elements / per_launch, cost)
