"""Decides which kernels give a set of results, for operands of known forms."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from cffi_cl.array._compiler import expression
from cffi_cl.array._compiler.expression import Fold, Node, Nodes, Store, memoized
from cffi_cl.array._compiler.fold_plans import Forms, plan_reduction
from cffi_cl.array._compiler.launching import as_tuple
from cffi_cl.array._compiler.map_plans import allocator, plan_map
from cffi_cl.array._compiler.rendering import Body
from cffi_cl.array._core.array import Form
from cffi_cl.array._core.engine import Engine, Plan
from cffi_cl.array._core.layout import Ints, broadcast_shapes


def forms_of(values: Sequence[Any]) -> list[Form | None]:
    return [getattr(value, "_form", None) for value in values]


def domain(slots: int, forms: Forms) -> Ints:
    """The shape to which the operands in some slots broadcast."""
    return broadcast_shapes(
        *[form.shape for slot in expression.slots_in(slots) if (form := forms[slot])]
    )


def shape_of(node: Node, forms: Forms) -> Ints:
    shape = domain(node.slots, forms)
    if node.kind != "reduction":
        return shape
    axes = _axes(node, shape)
    if node.detail.keepdims:
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def _axes(node: Node, shape: Ints) -> Ints:
    return tuple(range(len(shape))) if node.detail.axes is None else node.detail.axes


def engine_in(forms: Forms, default: Engine) -> Engine:
    engines = [form.engine for form in forms if form] or [default]
    for engine in engines:
        if engine.queue != engines[0].queue:
            raise ValueError(
                f"the arrays belong to different queues, {engines[0].queue!r} and "
                f"{engine.queue!r}. Move one with a.to_device(b.device)."
            )
    return engines[0]


def check_target(form: Form, shape: Ints) -> None:
    if form.role == "read-only":
        raise ValueError("the array is read-only: it is a broadcast view, or over read-only memory")
    if shape:
        check_shapes(shape, form.shape)


def check_shapes(result: Ints, target: Ints) -> None:
    if broadcast_shapes(result, target) != target:
        raise ValueError(f"a result of shape {result} cannot go into an array of shape {target}")


class _Group:
    """The results of one kernel, by their places among all results."""

    def __init__(self, engine: Engine, shape: Ints) -> None:
        self.engine, self.shape = engine, shape
        self.axes: Ints | None = None
        self.values: list[int] = []
        self.reductions: list[int] = []
        self.slots = 0
        self.outputs = 0
        """The arrays that it writes, a reduction's partial totals among them."""
        self.preambles: frozenset[str] = frozenset()

    def takes(self, other: _Group) -> bool:
        count = (self.slots | other.slots).bit_count() + self.outputs
        return (
            (self.engine, self.shape) == (other.engine, other.shape)
            and (other.axes is None or self.axes in (None, other.axes))
            and count < self.engine.rules.most_operands
            and len(self.preambles | other.preambles) <= 1
        )

    def add(self, other: _Group) -> None:
        self.axes = self.axes if other.axes is None else other.axes
        self.values += other.values
        self.reductions += other.reductions
        self.slots |= other.slots
        self.outputs += other.outputs
        self.preambles |= other.preambles


def plan(default: Engine, nodes: Nodes, stores: tuple[Store, ...], forms: Forms) -> Plan:
    """A kernel for each shape among the results. That of the stores, of one shape, runs last."""

    def group_of(node: Node, slots: int) -> _Group:
        engine = engine_in([forms[slot] for slot in expression.slots_in(slots)], default)
        group = _Group(engine, domain(slots, forms))
        group.slots, group.preambles = slots, node.preambles
        group.outputs = 1 + len(node.detail.fold.neutral) if node.kind == "reduction" else 1
        return group

    groups: list[_Group] = []
    for store in stores:
        target = forms[store.slot]
        assert target
        check_target(target, domain(store.value.slots, forms))
        group = group_of(store.value, 1 << store.slot | store.value.slots)
        groups = groups or [_Group(group.engine, group.shape)]
        groups[0].add(group)
    for index, node in enumerate(nodes):
        group = group_of(node, node.slots)
        group.axes = _axes(node, group.shape) if node.kind == "reduction" else None
        (group.values if group.axes is None else group.reductions).append(index)
        if earlier := next((g for g in groups if g.takes(group)), None):
            earlier.add(group)
        else:
            groups.append(group)
    plans = [_plan_group(g, nodes, stores * (g is groups[0]), forms) for g in groups[::-1]]
    guards = {guard for node in (*nodes, *(s.value for s in stores)) for guard in node.guards}
    checks = [(plan(default, (g.is_found,), (), forms), g.message) for g in guards]
    order = [index for g in groups[::-1] for index in g.values + g.reductions]
    if len(plans) == 1 and not checks and order == sorted(order):
        return plans[0]
    places = [order.index(index) for index in range(len(nodes))]

    def run(*values: Any) -> Any:
        for is_found, message in checks:
            if is_found(*values):
                raise ValueError(message)
        results = [result for each in plans for result in as_tuple(each(*values))]
        return results[0] if len(results) == 1 else tuple(results[place] for place in places)

    return run


def _plan_group(group: _Group, nodes: Nodes, stores: tuple[Store, ...], forms: Forms) -> Plan:
    engine, shape, axes = group.engine, group.shape, group.axes
    values = [nodes[index] for index in group.values]
    made = [engine.result_form(node.dtype, shape) for node in values]
    stores += tuple(Store(slot, node) for slot, node in enumerate(values, len(forms)))
    if axes is None:
        return plan_map(engine, shape, stores, forms, made)
    reductions = tuple(nodes[index] for index in group.reductions)
    results = [engine.result_form(node.dtype, shape_of(node, forms)) for node in reductions]
    if not results[0].size:
        return allocator([*made, *results])
    joint = _joint(reductions)
    body = Body(stores, joint.fold, joint.terms)
    return plan_reduction(engine, shape, axes, body, joint.finish, forms, made, results)


class _Joint:
    """Several reductions over the same elements, as one fold."""

    def __init__(self, reductions: Nodes) -> None:
        self._parts: list[tuple[Node, slice]] = []
        self.terms: Nodes = ()
        neutral: Nodes = ()
        for node in reductions:
            own = node.detail.fold.neutral
            self._parts.append((node, slice(len(neutral), len(neutral) + len(own))))
            self.terms += node.operands[: len(own)]
            neutral += own
        self.fold = Fold(neutral, self._combine)

    def _combine(self, left: Nodes, right: Nodes) -> Nodes:
        combined = [node.detail.fold.combine(left[own], right[own]) for node, own in self._parts]
        return tuple(itertools.chain(*combined))

    def finish(self, totals: Nodes) -> Nodes:
        return tuple(
            node.detail.finish(*totals[own], *node.operands[own.stop - own.start :])
            for node, own in self._parts
        )


_joint = memoized(_Joint)
