"""Arrays whose elements follow from their places: ranges, diagonals and triangles."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cffi_cl._memory.host.dtypes import DType
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._compiler.evaluation import array_of, engine_among, operand, positions
from cffi_cl.array._compiler.expression import Node, code, recipe
from cffi_cl.array._compiler.operations import call, cast, where
from cffi_cl.array._core import dtypes, transfer
from cffi_cl.array._core.array import is_array
from cffi_cl.array._core.engine import Engine, engine_of
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._core.unwritten import reaching
from cffi_cl.array._functions.creation import asked_form
from cffi_cl.array._functions.elementwise import Operand, apply, astype

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cffi_cl.array._object.array_object import Array

__all__ = ["arange", "eye", "linspace", "tril", "triu"]


def arange(
    start: float,
    stop: float | None = None,
    step: float | None = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Queue | None = None,
) -> Array:
    """The numbers from `start` up to, but without, `stop`."""
    start, stop = (0, start) if stop is None else (start, stop)
    numbers: list[Any] = [start, stop, 1 if step is None else step]
    given = [np.asarray(number) for number in numbers]
    engine = engine_of(device)
    numpys = dtypes.checked(np.result_type(np.int64, *given) if dtype is None else dtype)
    element = engine.rules.fit(numpys) if dtype is None else numpys
    if element.kind not in "iuf":
        raise TypeError(f"arange makes integers and reals, not {element}")
    # NumPy counts in the arguments' own dtypes.
    low, high, stride = (
        array[()] if array.dtype.kind == "f" and type(number) is not float else array.item()
        for number, array in zip(numbers, given, strict=True)
    )
    if not stride:
        raise ZeroDivisionError("the step of a range cannot be 0")
    if all(isinstance(number, int) for number in (low, high, stride)):
        count = len(range(low, high, stride))
    else:
        count = max(math.ceil((high - low) / stride), int(low < high if stride > 0 else low > high))
    # It converts the first two numbers, and goes on by their difference.
    first = [low, low + stride if count > 1 else low] if count else [0, 0]
    ends = np.array(first, numpys).astype(dtypes.for_arithmetic(numpys))
    last = low + (count - 1) * stride
    if count and element != numpys and element.kind != "f":
        np.array([low, last], element)  # Raises if they do not fit.
    places = positions(engine, (count,))
    engine.check(element)
    result = apply(recipe(_progression, element), None, places, ends[0], (ends[1:] - ends[:1])[0])
    is_index = dtype is None and element.kind == "i"
    return reaching(result, int(max(low, last, ~low, ~last))) if is_index else result


def _progression(dtype: DType, position: Node, start: Node, step: Node) -> Node:
    return cast(dtype, call(np.add, call(np.multiply, cast(step.dtype, position), step), start))


@overload
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    retstep: Literal[False] = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Queue | None = None,
) -> Array: ...
@overload
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    *,
    retstep: Literal[True],
    dtype: DTypeLike | None = None,
    axis: int = 0,
    device: Queue | None = None,
) -> tuple[Array, Any]: ...
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Queue | None = None,
) -> Any:
    """`num` evenly spaced numbers from `start` to `stop`. Arrays of ends add their axes."""
    if retstep or axis:
        spaced = linspace(start, stop, num, endpoint, dtype=dtype, device=device)
        order = list(range(1, spaced.ndim))
        order.insert(normalize_axis_index(axis, spaced.ndim), 0)
        intervals = num - bool(endpoint)
        width = np.subtract(stop, start) / intervals if intervals > 0 else math.nan
        return (spaced.transpose(order), width) if retstep else spaced.transpose(order)
    if (num := operator.index(num)) < 0:
        raise ValueError(f"num cannot be {num}")
    engine = engine_of(device) if device else engine_among((start, stop))
    ends = [operand(end, engine) for end in (start, stop)]
    exact = np.result_type(*[end.dtype if is_array(end) else end for end in ends], 1.0)
    element = dtypes.checked(engine.rules.fit(exact) if dtype is None else dtype)
    if element.kind in "biu" and not engine.rules.has(exact):  # float32 would floor to others.
        low, high = (np.asarray(end) for end in (start, stop))
        return transfer.upload(engine, np.linspace(low, high, num, endpoint, dtype=element))
    if any(map(is_array, ends)):
        exact = engine.rules.fit(exact)
    first, last = (astype(e, exact) if is_array(e) else exact.type(e) for e in ends)
    step = (last - first) / max(num - bool(endpoint), 1)
    end = num - 1 if endpoint and num > 1 else -1
    places = positions(engine, (num,) + (1,) * step.ndim)
    return apply(recipe(_spaced, element), None, places, first, step, end, last)


def _spaced(dtype: DType, position: Node, first: Node, step: Node, end: Node, last: Node) -> Node:
    value = where(_equal(position, end), last, _progression(step.dtype, position, first, step))
    return cast(dtype, call(np.floor, value) if dtype.kind in "iu" else value)


def _equal(position: Node, number: Node) -> Node:
    return code(dtypes.BOOL, "{0} == {1}", position, cast(position.dtype, number))


def diagonals(engine: Engine, shape: Ints) -> Array:
    """For each element of a matrix, its column less its row."""
    return positions(engine, shape, (-1, 1))


def eye(
    n_rows: int,
    /,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: Queue | None = None,
) -> Array:
    """A matrix with ones on diagonal `k`, and zeros elsewhere."""
    form = asked_form(engine_of(device), (n_rows, n_rows if M is None else M), dtype)
    places = diagonals(form.engine, form.shape)
    return apply(recipe(_on_diagonal, form.dtype), None, places, operator.index(k))


def _on_diagonal(dtype: DType, diagonal: Node, k: Node) -> Node:
    return cast(dtype, _equal(diagonal, k))


def tril(x: Array, /, k: int = 0) -> Array:
    """Matrices with zeros above diagonal `k`."""
    return _triangle(np.less_equal, array_of(x), k)


def triu(x: Array, /, k: int = 0) -> Array:
    """Matrices with zeros below diagonal `k`."""
    return _triangle(np.greater_equal, array_of(x), k)


def _triangle(keeps: np.ufunc, x: Array, k: int) -> Array:
    if not x.ndim:
        raise ValueError("a 0-d array has no triangle")
    places = diagonals(x._engine, (x.shape * 2)[-2:])
    return apply(recipe(_kept, keeps), None, x, places, operator.index(k), x.dtype.type(0))


def _kept(keeps: np.ufunc, value: Node, diagonal: Node, k: Node, zero: Node) -> Node:
    return where(call(keeps, diagonal, k), value, zero)
