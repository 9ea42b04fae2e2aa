"""What is known of one operation before it runs: its result's form, its cost and its errors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from cffi_cl.array._compiler import expression, planning
from cffi_cl.array._compiler.expression import Node, Nodes, Recipe, memoized
from cffi_cl.array._compiler.fold_plans import Forms
from cffi_cl.array._core.dtypes import Rules
from cffi_cl.array._core.engine import Engine, engine_in
from cffi_cl.array._core.layout import Ints, broadcast_strides


class Formula:
    """A recipe for operands of known dtypes."""

    def __init__(self, how: Recipe, leaves: Nodes, rules: Rules) -> None:
        self.how, self.leaves = how, leaves
        self.wanted = expression.follow(how, leaves, rules)
        self.results, self.stores = planning.outputs(self.wanted)
        roots = [*self.results, *(store.value for store in self.stores)]
        nodes = expression.in_order(roots)
        self.dtypes = list(dict.fromkeys(node.dtype for node in nodes))
        self.size = len(nodes)
        self.loaded = {node.slot for node in nodes if node.kind in ("load", "position")}
        """The slots of the arrays that it reads. Of others, only the shape counts."""
        scalars = [node for node in nodes if node.kind == "scalar"]
        self.number_places = sum(3 if scalar.dtype.itemsize > 8 else 1 for scalar in scalars)
        """How many of a kernel's 8-byte parameters its numbers may take."""
        self.number_checks = [
            (scalar.slot, _check_of(scalar))
            for scalar in scalars
            if scalar.detail not in (None, bool, complex) or leaves[scalar.slot].detail is int
        ]
        self.is_costly = any(node.kind == "code" and node.detail for node in nodes)
        self.preambles = frozenset().union(*(root.preambles for root in roots))
        self.has_users_text = any(need.behind for node in nodes for need in node.needs)
        self.checks_data = any(root.guards for root in roots)


_formula = memoized(Formula)


def _check_of(scalar: Node) -> Callable[[Any], object]:
    """A function that raises for a number which the kernel could not take."""
    fit: Any = scalar.dtype.type if scalar.dtype.kind in "iu" else complex
    return (lambda number: fit(scalar.detail(number))) if scalar.detail else fit


class Operation:
    """One result or store of a formula, for operands of known forms."""

    def __init__(
        self, engine: Engine, formula: Formula, index: int, shape: Ints, forms: Forms
    ) -> None:
        self.engine, self.formula, self.index, self.forms = engine, formula, index, forms
        self.shape = shape
        """That of the elements which it visits."""
        self.strides = [
            form and broadcast_strides(form.shape, form.strides, shape) for form in forms
        ]
        self.is_store = bool(formula.stores)
        self.axes: Ints | None = None
        if self.is_store:
            assert forms[0]
            self.form = forms[0]
        else:
            node = formula.results[index]
            self.form = planning.result_form(engine, node, shape)
            self.axes = planning.reduced_axes(node, shape) if node.kind == "reduction" else None

    def node(self, operands: Sequence[Node]) -> Node:
        """Its value, from those of its operands."""
        wanted = expression.follow(self.formula.how, operands, self.engine.rules)
        results, stores = planning.outputs(wanted)
        return stores[0].value if stores else results[self.index]


def operations_of(engine: Engine, how: Recipe, values: Sequence[Any]) -> tuple[Operation, ...]:
    """One for each result; none if it must run at once. Raises what running it at once would."""
    forms = planning.forms_of(values)
    leaves = tuple([expression.leaf(slot, value) for slot, value in enumerate(values)])
    formula = _formula(how, leaves, engine.rules)
    engine = engine_in(forms, engine)
    shape = planning.checked_shape(formula.results, formula.stores, forms)
    if formula.checks_data or 0 in shape:
        return ()
    for dtype in formula.dtypes:
        engine.check(dtype)
    if formula.has_users_text:  # A mistake in it is to raise here, and not with a later kernel.
        engine.fitting(lambda: planning.plan(engine, formula.wanted, forms))
    count = len(formula.results) or 1
    return tuple([Operation(engine, formula, index, shape, forms) for index in range(count)])
