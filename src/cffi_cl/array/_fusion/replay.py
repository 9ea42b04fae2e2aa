"""Repeats a fused call without running its function, where that can make no difference.

A formula is code that can reach only its arguments, numbers, and the arithmetic named below. If one
call of it looked at no element, another with the same forms and numbers would trace the same.
"""

import dis
import functools
import math
import sys
from collections.abc import Callable, Sequence
from operator import is_
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from cffi_cl.array._compiler.expression import SCALAR_TYPES
from cffi_cl.array._core.engine import Plan
from cffi_cl.array._functions import elementwise, statistical
from cffi_cl.array._functions.array_object import Array

_ARITHMETIC = {kind.__name__: kind for kind in SCALAR_TYPES if issubclass(kind, np.generic)} | {
    name: function
    for module in (elementwise, statistical)
    for name, function in vars(module).items()
    if type(function) is FunctionType and function.__module__ == module.__name__
}
_NAMES = frozenset([*_ARITHMETIC, "e", "inf", "pi"])
_UNCHANGING = frozenset(map(id, [*_ARITHMETIC.values(), math, np, sys.modules["cffi_cl.array"]]))


class Formula:
    __slots__ = ("_code", "_globals", "is_steady")

    def __init__(self, code: CodeType, names: Sequence[str]) -> None:
        self._code, self._globals = code, names
        self.is_steady = True
        """False after a call that was neither repeated nor noted: looking would only cost time."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _formula_of, (self._code,)

    def repeat(self, function: Any, arguments: Sequence[Any]) -> Array | None:
        """The result of a call that is like one that was noted."""
        key, arrays, others = self._split(function, arguments)
        if arrays and (known := arrays[0]._form.plans.get(key)):
            plan, numbers, before = known
            if all(map(is_, others, before)):
                return plan(*arrays, *numbers)  # type: ignore[no-any-return]
            self.is_steady = False
        return None

    def note(self, function: Any, arguments: Sequence[Any], plan: Plan, values: list[Any]) -> None:
        """Note a call that did nothing but give `values`, its arrays first, to a plan."""
        key, arrays, others = self._split(function, arguments)
        code, numbers = others[0], values[len(arrays) :]
        self.is_steady = (
            code == self._code
            and len(arguments) == code.co_argcount
            and all(type(number) in SCALAR_TYPES for number in numbers)
            and all(name in function.__globals__ or name in _NAMES for name in self._globals)
            and all(
                v is None or type(v) in SCALAR_TYPES or id(v) in _UNCHANGING for v in others[1:]
            )
        )
        if self.is_steady:
            known: Any = (plan, numbers, others)
            arrays[0]._form.engine.add_plan(key, lambda: known)

    def _split(self, function: Any, arguments: Sequence[Any]) -> tuple[Any, list[Any], list[Any]]:
        """A call's key among the plans, its arrays, and all else that the function can see."""
        key: list[object] = [self]
        arrays, others = [], [function.__code__]
        for argument in arguments:
            if type(argument) is Array:
                key.append(argument._form)
                arrays.append(argument)
            else:
                key.append(None)
                others.append(argument)
        if self._globals:
            others += map(function.__globals__.get, self._globals)
        return tuple(key), arrays, others


def formula_of(function: Callable[..., Any]) -> Formula | None:
    return _formula_of(function.__code__) if type(function) is FunctionType else None


@functools.lru_cache(maxsize=1024)
def _formula_of(code: CodeType) -> Formula | None:
    if code.co_freevars or code.co_kwonlyargcount or CodeType in map(type, code.co_consts):
        return None
    names: dict[str, None] = {}
    for step in dis.get_instructions(code):
        is_arithmetic = step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _NAMES
        if step.opname == "LOAD_GLOBAL":
            names[step.argval] = None
        elif step.opcode in dis.hasname and not is_arithmetic:
            return None
    return Formula(code, list(names))
