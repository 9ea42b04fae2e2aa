"""Python's operators, for arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from cffi_cl.array._compiler.evaluation import assignment, evaluate, store
from cffi_cl.array._compiler.expression import SCALAR_TYPES, Recipe
from cffi_cl.array._compiler.operations import of_ufunc
from cffi_cl.array._core.array import BaseArray
from cffi_cl.array._core.fused_calls import OPEN_TRACES
from cffi_cl.array._functions.creation import full_like
from cffi_cl.array._functions.elementwise import Operand

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

Operator: TypeAlias = "Callable[[Any, Operand], Array]"


def is_operand(value: object) -> bool:
    return type(value) in SCALAR_TYPES or (
        isinstance(value, (BaseArray, np.ndarray, np.generic, int, float, complex, Sequence))
        and not isinstance(value, (str, bytes))
    )


def unary(ufunc: np.ufunc) -> Callable[[Any], Array]:
    how = of_ufunc(ufunc)
    return lambda self: evaluate(how, self)


def forward(ufunc: np.ufunc) -> Operator:
    return _binary(of_ufunc(ufunc), ufunc is np.multiply)


def _binary(how: Recipe, repeats_lists: bool) -> Operator:
    def operator(self: Any, other: Any) -> Any:
        # The first lines of `evaluate`, for the commonest case: they are a third of its time.
        if not OPEN_TRACES:
            form = self._form
            key = (how, form, other._form if type(other) is type(self) else type(other))
            if plan := form.plans.get(key):
                return plan(self, other)
        is_list = repeats_lists and isinstance(other, list | tuple)
        if is_list and self._is_scalar() and self.dtype.kind in "iu":
            return other * int(self)  # As with NumPy's numbers.
        return evaluate(how, self, other) if is_operand(other) else NotImplemented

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
        if self.dtype.kind == "b" and other.__class__ is int and other == 2:
            return self.astype((np.ones(1, bool) ** 2).dtype)
        return raised(self, other)

    return operator


def reflected(ufunc: np.ufunc) -> Operator:
    how = of_ufunc(ufunc)
    return _binary(lambda own, other: how(other, own), ufunc is np.multiply)


def in_place(ufunc: np.ufunc) -> Operator:
    how = assignment(of_ufunc(ufunc))

    def operator(self: Any, other: Any) -> Any:
        if self._form.role == "scalar" or not (isinstance(other, BaseArray) or is_operand(other)):
            return NotImplemented
        return store(how, self, self, other)

    return operator


def all_three(ufunc: np.ufunc) -> tuple[Operator, Operator, Operator]:
    return forward(ufunc), reflected(ufunc), in_place(ufunc)
