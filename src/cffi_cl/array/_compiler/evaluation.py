"""Runs a recipe on operands: at once, or as part of the fused call that they belong to."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cffi_cl.array._compiler import expression, lengths, planning
from cffi_cl.array._compiler.expression import SCALAR_TYPES, Node, Recipe, Store, leaf_of_kind
from cffi_cl.array._compiler.fold_plans import plan_scan
from cffi_cl.array._compiler.map_plans import allocator
from cffi_cl.array._compiler.operations import converted
from cffi_cl.array._compiler.rendering import Body
from cffi_cl.array._core import transfer
from cffi_cl.array._core.array import BaseArray, Form, apart, is_array
from cffi_cl.array._core.dtypes import Rules
from cffi_cl.array._core.engine import Engine, Plan, engine_in, engine_of
from cffi_cl.array._core.fused_calls import OPEN_TRACES, trace_for
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._core.varying import Varying

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array


def engine_among(values: Sequence[Any]) -> Engine:
    for value in values:
        if isinstance(value, BaseArray):
            return value._form.engine
    return engine_of(None)


def operand(value: Any, engine: Engine) -> Any:
    """An array or a number, for either of those or for the host's data."""
    if is_array(value) or type(value) in SCALAR_TYPES or type(value) is Varying:
        return value
    host = transfer.host_data(engine, value)
    return (
        host[()]
        if not host.ndim and host.dtype.type in SCALAR_TYPES
        else transfer.upload(engine, host)
    )


def array_of(value: Any, *beside: Any) -> Array:
    """An array, which for the host's data is a copy on the queue of those `beside` it."""
    if isinstance(value, BaseArray):
        return value  # type: ignore[return-value]
    engine = engine_among(beside)
    return transfer.upload(engine, transfer.host_data(engine, value))


def evaluate(how: Recipe, *values: Any) -> Any:
    if OPEN_TRACES and (trace := trace_for(values)):
        deferred = trace.defer(how, values)
        if deferred is not None:
            return deferred
    key: list[Any] = [how]
    plans = None
    for value in values:
        if isinstance(value, BaseArray):
            key.append(form := value._form)
            plans = form.plans
        else:
            key.append(type(value))
    if plans and (plan := plans.get(tuple(key))):
        return plan(*values)
    return compute(how, *values)


def compute(how: Recipe, *values: Any, shape: Ints = (), axis: int = 0) -> Any:
    """As `evaluate`, but never deferred. A recipe that gives a `Body` is scanned along `axis`."""
    engine = engine_among(values)
    kinds: list[Any] = []
    for value in values:
        if isinstance(value, BaseArray):
            kinds.append(value._form)
        elif type(value) in SCALAR_TYPES or type(value) is Varying:
            kinds.append(value.__class__)
        else:
            return compute(how, *[operand(v, engine) for v in values], shape=shape, axis=axis)
    key = (how, *kinds, axis) if shape else (how, *kinds)
    if not (plan := engine.plans.get(key)):
        make = functools.partial(_plan, engine, how, shape, axis)
        plan = engine.add_plan(
            key, lambda: make(kinds) if shape else lengths.planned(engine, how, kinds, make)
        )
    return plan(*values)


def _plan(engine: Engine, how: Recipe, shape: Ints, axis: int, kinds: Sequence[Any]) -> Plan:
    """`kinds` has the form of each array, and the type of each number."""
    wanted = _followed(how, engine.rules, *itertools.starmap(leaf_of_kind, enumerate(kinds)))
    forms = [kind if type(kind) is Form else None for kind in kinds]
    if isinstance(wanted, Body):
        engine = engine_in(forms, engine)
        made = [engine.form(e.value.dtype, shape) for e in wanted.emits if e.slot >= len(kinds)]
        return (
            allocator(made) if 0 in shape else plan_scan(engine, shape, axis, wanted, forms, made)
        )
    return planning.plan(engine, wanted, forms)


@expression.memoized
def _followed(how: Recipe, rules: Rules, *leaves: Node) -> Any:
    return expression.follow(how, leaves, rules)


@expression.memoized
def assignment(how: Recipe, casting: str = "same_kind") -> Recipe:
    """A recipe whose result goes into an array, which is then its first operand."""

    def assign(target: Node, *operands: Node) -> Store:
        value = converted(target.dtype, casting, how, *operands)
        return Store(target.slot, expression.shaped_like(value, target))

    return assign


COPY = assignment(expression.same, "unsafe")


def store(how: Recipe, target: Array, *values: Any) -> Array:
    """Make an `assignment`, as if every operand had been read first."""
    if not isinstance(target, BaseArray):
        raise TypeError(f"out takes a device array, not {type(target).__name__}")
    if OPEN_TRACES and (trace := trace_for((target, *values))):
        deferred = trace.defer(how, (target, *values))
        if deferred is not None:
            return target
    operands = []
    for value in values:
        is_other = value is not target and isinstance(value, BaseArray)
        operands.append(apart(value, target) if is_other else value)
    evaluate(how, target, *operands)
    return target


def positions(engine: Engine, shape: Ints, strides: Ints | None = None) -> Array:
    """An operand that takes no memory: each element is its own offset, by default in C order."""
    return engine.form(engine.rules.integer, shape, strides, "positions").over(None)
