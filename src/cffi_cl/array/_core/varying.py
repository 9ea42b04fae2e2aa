"""Stand-ins for the numbers that change from one fused call to the next.

They exist only while a call is rehearsed. A stand-in is no `float`, so nothing can learn its value
unseen: each use is either noted, to be made again with later values, or ends the rehearsal.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from cffi_cl.array._core.array import BaseArray

_OF_THE_TYPE = ("dtype", "itemsize", "ndim", "shape", "size")
_TRUTHS = (bool, np.bool_)
_NUMBERS = (int, float, complex, np.number, np.bool_)


class Unfollowed(BaseException):
    """Ends a rehearsal. It is no `Exception`, so that the function's own handlers let it pass."""


class Arithmetic:
    """What a call computed from its numbers on the host, and the branches that they decided."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.has_failed = False
        self.values = list(arguments)
        """The call's arguments, and then the result of each step."""
        self.stand_ins: list[weakref.ref[Varying]] = []
        self._steps: list[tuple[Callable[..., Any], int, object]] = []
        """A function, the index of its operand or -1 for all values, and the result or its type."""

    def stand_in(self, index: int) -> Varying:
        self.stand_ins.append(weakref.ref(number := Varying(self, index)))
        return number

    def fail(self) -> NoReturn:
        self.has_failed = True
        raise Unfollowed

    def step(self, function: Callable[..., Any], *operands: Any, branches: bool = True) -> Any:
        """A stand-in for the result. If it `branches`, a truth is given as it is, and must hold."""
        if not all(isinstance(operand, _NUMBERS) for operand in operands):
            self.fail()
        function, index = _over_values(function, operands)
        try:
            value = function(self.values if index < 0 else self.values[index])
        except Exception:
            self.fail()  # The function could catch it, which would be a branch.
        if not isinstance(value, _NUMBERS):
            self.fail()
        is_branch = branches and isinstance(value, _TRUTHS)
        self._steps.append((function, index, value if is_branch else type(value)))
        self.values.append(value)
        return value if is_branch else self.stand_in(len(self.values) - 1)

    def repeat(self, arguments: Sequence[Any]) -> list[Any] | None:
        """The `values` of another call; None if that would branch another way, or raise."""
        values = [*arguments]
        try:
            for function, index, expected in self._steps:
                value = function(values if index < 0 else values[index])
                if type(value) is not expected and value is not expected:
                    return None
                values.append(value)
        except Exception:
            return None
        return values


def _over_values(function: Any, operands: Sequence[Any]) -> tuple[Callable[..., Any], int]:
    """A function of one value and the index of that, or else a function of them all and -1."""
    parts = [(o.index, None) if type(o) is Varying else (None, o) for o in operands]
    match parts:
        case [(int(index), _)]:
            return function, index
        case [(int(index), _), (None, second)]:
            return lambda first: function(first, second), index
        case [(None, first), (int(index), _)]:
            return lambda second: function(first, second), index
    return lambda values: function(*[o if at is None else values[at] for at, o in parts]), -1


def _equal(first: Any, second: Any) -> Any:
    """A tuple or a list takes a NaN for equal to itself, and may be what is asking."""
    if first is second and first != second:
        raise ValueError
    return first == second


def _method(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: Varying, *others: Any) -> Any:
        if others and isinstance(others[0], BaseArray):
            return NotImplemented
        operands = (*others, self) if is_reflected else (self, *others)
        return self.arithmetic.step(function, *operands)

    return method


def _methods(*functions: Callable[..., Any]) -> list[Callable[..., Any]]:
    return [_method(function) for function in functions]


def _both_ways(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _method(function), _method(function, is_reflected=True)


class Varying:
    """One of an arithmetic's values. `isinstance` takes it for that value."""

    __slots__ = ("__weakref__", "arithmetic", "index")

    def __init__(self, arithmetic: Arithmetic, index: int) -> None:
        self.arithmetic, self.index = arithmetic, index

    @property
    def present_value(self) -> Any:
        return self.arithmetic.values[self.index]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.present_value)

    def through(self, convert: Callable[[Any], object]) -> Varying:
        """For `convert(number)`, where that is one of ours."""
        result: Varying = self.arithmetic.step(convert, self, branches=False)
        return result

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __neg__, __pos__, __invert__ = _methods(operator.neg, operator.pos, operator.invert)
    __abs__, __bool__, __round__ = _methods(abs, bool, round)
    __lt__, __le__, __eq__ = _methods(operator.lt, operator.le, _equal)
    __gt__, __ge__, __ne__ = _methods(operator.gt, operator.ge, operator.ne)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(value, BaseArray) for value in inputs):
            return NotImplemented
        # The operators of NumPy's numbers come here too, and these may round otherwise than those.
        is_complex = any(isinstance(value, complex | np.complexfloating) for value in inputs)
        if method != "__call__" or options or ufunc is np.power or (is_complex and ufunc.nin > 1):
            self.arithmetic.fail()
        return self.arithmetic.step(ufunc, *inputs)

    def _fail(self, *_: Any, **__: Any) -> NoReturn:
        self.arithmetic.fail()

    __float__ = __int__ = __index__ = __complex__ = __hash__ = __divmod__ = __rdivmod__ = _fail
    __array__ = __repr__ = __format__ = __trunc__ = _fail

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.present_value, name)
        return found if name in _OF_THE_TYPE else self.arithmetic.fail()
