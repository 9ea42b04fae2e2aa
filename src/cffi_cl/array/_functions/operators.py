"""Python's operators and NumPy's ufuncs, for arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from cffi_cl.array._compiler.evaluation import assignment, evaluate, store
from cffi_cl.array._compiler.expression import SCALAR_TYPES, Recipe, same
from cffi_cl.array._compiler.operations import of_ufunc
from cffi_cl.array._core.array import BaseArray, is_array
from cffi_cl.array._core.fused_calls import OPEN_TRACES
from cffi_cl.array._functions import cumulative, linear_algebra, statistical
from cffi_cl.array._functions.creation import full_like
from cffi_cl.array._functions.elementwise import Operand, apply

if TYPE_CHECKING:
    from cffi_cl.array._functions.array_object import Array

Operator: TypeAlias = "Callable[[Any, Operand], Array]"

_FOLDS = (np.add, np.multiply, np.maximum, np.minimum, np.logical_and, np.logical_or)
_PRODUCTS: dict[np.ufunc, Callable[..., Any]] = {
    np.matmul: linear_algebra.matmul,
    np.vecdot: linear_algebra.vecdot,
}


def _is_operand(value: object) -> bool:
    return type(value) in SCALAR_TYPES or (
        isinstance(value, (BaseArray, np.ndarray, np.generic, int, float, Sequence))
        and not isinstance(value, (str, bytes))
    )


def unary(ufunc: np.ufunc) -> Callable[[Any], Array]:
    how = of_ufunc(ufunc)
    return lambda self: evaluate(how, self)


def forward(ufunc: np.ufunc) -> Operator:
    return _binary(of_ufunc(ufunc))


def _binary(how: Recipe) -> Operator:
    def operator(self: Any, other: Any) -> Any:
        # The first lines of `evaluate`, for the commonest case: they are a third of its time.
        if not OPEN_TRACES:
            form = self._form
            key = (how, form, other._form if type(other) is type(self) else type(other))
            if plan := form.plans.get(key):
                return plan(self, other)
        return evaluate(how, self, other) if _is_operand(other) else NotImplemented

    return operator


def equality(ufunc: np.ufunc) -> Operator:
    """As in NumPy, no element equals None or a string."""
    compare, unequal = forward(ufunc), ufunc is np.not_equal
    return lambda self, other: (
        full_like(self, unequal, bool)
        if other is None or type(other) is str
        else compare(self, other)
    )


def power(raised: Operator) -> Operator:
    """NumPy's `** 2` is `square`, which for bools has a dtype of its own."""

    def operator(self: Any, other: Any) -> Any:
        if type(other) is int and other == 2 and self.dtype.kind == "b":
            return self.astype((np.ones(1, bool) ** 2).dtype)
        return raised(self, other)

    return operator


def reflected(ufunc: np.ufunc) -> Operator:
    how = of_ufunc(ufunc)
    return _binary(lambda own, other: how(other, own))


def in_place(ufunc: np.ufunc) -> Operator:
    how = assignment(of_ufunc(ufunc))

    def operator(self: Any, other: Any) -> Any:
        if self._form.role == "scalar" or not (isinstance(other, BaseArray) or _is_operand(other)):
            return NotImplemented
        return store(how, self, self, other)

    return operator


def all_three(ufunc: np.ufunc) -> tuple[Operator, Operator, Operator]:
    return forward(ufunc), reflected(ufunc), in_place(ufunc)


def apply_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    if not all(map(_is_operand, inputs)):
        return NotImplemented
    out, *more = options.pop("out", (None,))
    if isinstance(out, np.ndarray):  # `host += array` stays the host's, as with any other operand.
        return getattr(ufunc, method)(*map(_on_host, inputs), out=(out, *more), **options)
    if method == "__call__" and ufunc in _PRODUCTS:
        return _PRODUCTS[ufunc](*inputs, out=out, **options)
    if method == "__call__" and ufunc.nout == 1 and not ufunc.signature and not options:
        return apply(of_ufunc(ufunc), out, *inputs)
    if method == "__call__" and ufunc in (np.divmod, np.frexp, np.modf) and not options:
        results = evaluate(of_ufunc(ufunc), *inputs)
        targets = zip([out, *(more or [None])], results, strict=True)
        return tuple(x if target is None else apply(same, target, x) for target, x in targets)
    if method in ("reduce", "accumulate") and ufunc in _FOLDS:
        given = (ufunc, inputs[0], options.pop("axis", 0), options.pop("dtype", None), out)
        keepdims = options.pop("keepdims", False)
        if not options:
            return (
                statistical.reduce(*given, keepdims)
                if method == "reduce"
                else cumulative.accumulate(*given)
            )
    what = ufunc.__name__ + f".{method}" * (method != "__call__")
    raise TypeError(f"cffi_cl.array has no {what}{f' with {sorted(options)}' * bool(options)}")


def _on_host(value: Any) -> Any:
    return np.asarray(value) if is_array(value) else value
