"""Checks an operation against the forms of its operands, and chooses the kind of its kernel."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

from cffi_cl.array._compiler import expression
from cffi_cl.array._compiler.expression import Fold, Node, Nodes, Store, memoized
from cffi_cl.array._compiler.fold_plans import Finish, Forms, plan_reduction
from cffi_cl.array._compiler.map_plans import allocator, plan_map
from cffi_cl.array._compiler.rendering import Body, totals_of
from cffi_cl.array._core.array import Form
from cffi_cl.array._core.engine import Engine, Plan, engine_in
from cffi_cl.array._core.fused_calls import host_step
from cffi_cl.array._core.layout import Ints, broadcast_shapes


def forms_of(values: Sequence[Any]) -> list[Form | None]:
    return [getattr(value, "_form", None) for value in values]


def domain(slots: int, forms: Forms) -> Ints:
    """The shape to which the operands in some slots broadcast."""
    return broadcast_shapes(
        *[form.shape for slot in expression.slots_in(slots) if (form := forms[slot])]
    )


def reduced_axes(node: Node, shape: Ints) -> Ints:
    return tuple(range(len(shape))) if node.detail.axes is None else node.detail.axes


def result_form(engine: Engine, node: Node, shape: Ints) -> Form:
    """That of a node's result, for operands that broadcast to `shape`."""
    if node.kind == "reduction":
        axes, keepdims = reduced_axes(node, shape), node.detail.keepdims
        shape = tuple(
            1 if axis in axes else extent
            for axis, extent in enumerate(shape)
            if keepdims or axis not in axes
        )
    return engine.result_form(node.dtype, shape)


def check_target(form: Form, shape: Ints) -> None:
    if form.role == "read-only":
        raise ValueError("the array is read-only: it is a broadcast view, or over read-only memory")
    if shape:
        check_shapes(shape, form.shape)


def check_shapes(result: Ints, target: Ints) -> None:
    if broadcast_shapes(result, target) != target:
        raise ValueError(f"a result of shape {result} cannot go into an array of shape {target}")


def outputs(wanted: Node | Nodes | Store) -> tuple[Nodes, tuple[Store, ...]]:
    """The new results and the stores in what a recipe gave."""
    if isinstance(wanted, Store):
        return (), (wanted,)
    return (wanted,) if isinstance(wanted, Node) else wanted, ()


def checked_shape(nodes: Nodes, stores: tuple[Store, ...], forms: Forms) -> Ints:
    """That of the elements which an operation visits."""
    for store in stores:
        target = forms[store.slot]
        assert target
        check_target(target, domain(store.value.slots, forms))
        return target.shape
    return domain(functools.reduce(operator.or_, [node.slots for node in nodes]), forms)


def plan(default: Engine, wanted: Node | Nodes | Store, forms: Forms) -> Plan:
    """The plan of one operation, which first looks for the faults that its data may have."""
    nodes, stores = outputs(wanted)
    engine = engine_in(forms, default)
    run = plan_kernel(engine, checked_shape(nodes, stores, forms), nodes, stores, forms)
    guards = {guard for node in (*nodes, *(s.value for s in stores)) for guard in node.guards}
    checks = [(plan(engine, guard.is_found, forms), guard.message) for guard in guards]

    def run_checked(*values: Any) -> Any:
        for is_found, message in checks:
            host_step(functools.partial(_refuse, message), is_found(*values))
        return run(*values)

    return run_checked if checks else run


def _refuse(message: str, is_found: Any) -> None:
    if is_found:
        raise ValueError(message)


def plan_kernel(
    engine: Engine,
    shape: Ints,
    nodes: Nodes,
    stores: tuple[Store, ...],
    forms: Forms,
    finish: Finish | None = None,
) -> Plan:
    """Makes the stores, and returns an array for each node. Reductions come last among those.

    A `finish`, which is made from `finished(reductions)`, takes the place of their results.
    """
    values = [node for node in nodes if node.kind != "reduction"]
    made = [engine.result_form(node.dtype, shape) for node in values]
    stores += tuple(Store(slot, node) for slot, node in enumerate(values, len(forms)))
    if not (reductions := nodes[len(values) :]):
        return plan_map(engine, shape, stores, forms, made)
    results = [result_form(engine, node, shape) for node in reductions]
    if not results[0].size:
        return allocator([*made, *results])
    if finish:
        results = [engine.result_form(value.dtype, results[0].shape) for value in finish.values]
    joint, axes = _joint(reductions), reduced_axes(reductions[0], shape)
    body, finish = Body(stores, joint.fold, joint.terms), finish or Finish(joint.results)
    return plan_reduction(engine, shape, axes, body, finish, forms, made, results)


def finished(reductions: Nodes) -> Nodes:
    """Their results, in the work-item that has their totals."""
    return _joint(reductions).results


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
        totals = totals_of(self.fold)
        self.results: Nodes = tuple(
            node.detail.finish(*totals[own], *node.operands[own.stop - own.start :])
            for node, own in self._parts
        )

    def _combine(self, left: Nodes, right: Nodes) -> Nodes:
        combined = [node.detail.fold.combine(left[own], right[own]) for node, own in self._parts]
        return tuple(itertools.chain(*combined))


_joint = memoized(_Joint)
