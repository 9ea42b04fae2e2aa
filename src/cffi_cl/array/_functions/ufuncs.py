"""The class of the elementwise functions.

Beyond a plain call, each hands its arguments to NumPy's ufunc of the same name. That checks them,
and comes back to `ufunc_protocol`, so `xp.add.reduce(a)` and `np.add.reduce(a)` are one thing.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from cffi_cl.array._compiler.evaluation import array_of, assignment, evaluate, store
from cffi_cl.array._compiler.expression import SCALAR_TYPES, Recipe
from cffi_cl.array._compiler.operations import of_ufunc
from cffi_cl.array._core.array import is_array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from cffi_cl.array._object.array_object import Array

Operand: TypeAlias = "Array | ArrayLike"
Out: TypeAlias = "Array | tuple[Array] | None"


def apply(how: Recipe, out: Array | None, *operands: Any) -> Array:
    return evaluate(how, *operands) if out is None else store(assignment(how), out, *operands)


class ufunc:
    """An elementwise function, with the methods of NumPy's `ufunc`. A call does not wait.

    Besides `out=`, a call takes `where=`, `dtype=` and `casting=`.
    """

    def __init__(self, numpys: np.ufunc) -> None:
        self._numpys, self._how = numpys, of_ufunc(numpys)
        self.nin, self.nout, self.identity = numpys.nin, numpys.nout, numpys.identity
        self.__name__ = self.__qualname__ = numpys.__name__
        self.__module__ = "cffi_cl.array"
        self.__doc__ = f"As `numpy.{numpys.__name__}`. Does not wait."

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        operands = arguments[: self.nin]
        if not any(map(is_array, operands)):  # A Python number must stay one, if another can go.
            at = next((k for k, x in enumerate(operands) if type(x) not in SCALAR_TYPES), 0)
            on_device = array_of(arguments[at], *arguments, *options.values())
            arguments = (*arguments[:at], on_device, *arguments[at + 1 :])
        return self._numpys(*arguments, **options)

    def reduce(self, array: Operand, /, *arguments: Any, **options: Any) -> Array:
        """Combine the elements along an axis, by default the first."""
        return self._numpys.reduce(array_of(array), *arguments, **options)  # type: ignore[no-any-return]

    def accumulate(self, array: Operand, /, *arguments: Any, **options: Any) -> Array:
        """The totals up to each element along an axis, by default the first."""
        return self._numpys.accumulate(array_of(array), *arguments, **options)  # type: ignore[return-value]

    def outer(self, x1: Operand, x2: Operand, /, **options: Any) -> Array:
        """The result for each element of `x1` with each of `x2`."""
        return self._numpys.outer(array_of(x1, x2), x2, **options)  # type: ignore[return-value]

    def at(self, array: Array, indices: Any, /, *values: Operand) -> None:
        """Update some elements in place. An index that repeats counts each time."""
        if not is_array(array):
            raise TypeError(f"at() updates a device array, not {type(array).__name__}")
        self._numpys.at(array, indices, *values)  # type: ignore[arg-type]

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<cffi_cl.array.ufunc {self.__name__!r}>"


class Unary(ufunc):
    def __call__(self, x: Operand, /, out: Out = None, **options: Any) -> Array:
        if options or isinstance(out, tuple):
            return super().__call__(x, out=out, **options)  # type: ignore[no-any-return]
        return apply(self._how, out, x)


class Binary(ufunc):
    def __call__(self, x1: Operand, x2: Operand, /, out: Out = None, **options: Any) -> Array:
        if options or isinstance(out, tuple):
            return super().__call__(x1, x2, out=out, **options)  # type: ignore[no-any-return]
        return apply(self._how, out, x1, x2)
