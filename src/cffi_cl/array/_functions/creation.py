"""New arrays. `device` is a `Queue`: by default one on the best device, made once per process."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.host.dtypes import DType, native
from cffi_cl._memory.host.ndarrays import Shape, dtype_of_copy, layout
from cffi_cl._memory.pyopencl_memory import is_pyopencl_array, is_pyopencl_memory
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._compiler.evaluation import array_of, engine_among, evaluate, operand, positions
from cffi_cl.array._compiler.expression import Node, code, recipe, shaped_like
from cffi_cl.array._compiler.operations import call, cast, where
from cffi_cl.array._compiler.planning import check_shapes
from cffi_cl.array._core import dtypes, interop, transfer
from cffi_cl.array._core.array import Form, is_array
from cffi_cl.array._core.engine import Engine, Plan, engine_of
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._functions.elementwise import Operand, apply, astype, in_order

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cffi_cl.array._object.array_object import Array

__all__ = [
    "arange", "array", "asanyarray", "asarray", "empty", "empty_like", "eye", "from_dlpack", "full",
    "full_like", "linspace", "ones", "ones_like", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip

_SHORT_LIST = 8
_NUMBERS = (int, float, complex, np.generic)
_INT = frozenset([int])
_PLAIN_DTYPES = frozenset(
    [type(None), str, type, *(type(np.dtype(code)) for code in "?bBhHiIlLefdFD")]
)


def asarray(
    obj: object,
    /,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: Queue | None = None,
    copy: bool | None = None,
) -> Array:
    """An array of the host's data, of a `Buffer` or of another array, ours or PyOpenCL's.

    Parameters
    ----------
    obj
        The host's data is copied. That may be a NumPy array of any layout, a number, or nested
        lists. A buffer or an array is not copied unless it must be.
    dtype
        What to convert the elements to; for an untyped buffer, what to take its bytes for.
    order
        "C" or "F" makes the result contiguous in that order.
    device
        The queue of the result. By default an array stays on its own, a buffer takes the only
        queue of its context, and the host's data goes to `xp.default_device()`.
    copy
        True always copies. False never does, and shares the host's memory, which needs a device
        that `shares_host_memory`. It raises `ValueError` if there is no way without a copy.

    Examples
    --------
    >>> xp.asarray([[1, 2], [3, 4]], np.float32)
    Array([[1., 2.],
           [3., 4.]], dtype=float32)
    """
    if order is not None:
        result = asarray(obj, dtype, device=device, copy=copy)
        if (ordered := in_order(result, order)) is not result and copy is False:
            raise ValueError("another order takes a copy, and copy=False forbids one")
        return ordered
    wanted = None if dtype is None else dtypes.checked(dtype_of_copy(obj, dtype))
    if (
        isinstance(obj, list | tuple)
        and copy is not False
        and (first := _array_in(obj)) is not None
    ):
        return _stacked(obj, wanted, device or first.device)
    if isinstance(obj, Buffer):
        obj = interop.from_buffer(obj, wanted, device)
    elif not is_array(obj) and (is_pyopencl_array(obj) or is_pyopencl_memory(obj)):
        obj = interop.from_pyopencl(obj, wanted, device)
    if not is_array(obj):
        if copy is False:
            return interop.from_host(engine_of(device), obj, wanted)
        engine = engine_of(device)
        return transfer.upload(engine, transfer.host_data(engine, obj, wanted))
    result = x = array_of(obj)
    if wanted is not None:
        result = astype(result, wanted, copy=False)
    if device is not None:
        result = result.to_device(device)
    if copy is False and result is not x:
        raise ValueError("another dtype or queue takes a copy, and copy=False forbids one")
    return x.copy() if copy and result is x else result


asanyarray = asarray


def _array_in(items: Sequence[Any]) -> Array | None:
    """The device array that nested lists start with, or that a short one holds."""
    for item in items[:_SHORT_LIST]:
        found = _array_in(item) if item is items[0] and isinstance(item, list | tuple) else item
        if is_array(found):
            return found
    return None


def _stacked(items: Sequence[Any], dtype: DType | None, device: Queue) -> Array:
    """Without waiting for the arrays among them."""
    parts, engine = [asarray(item, dtype, device=device) for item in items], engine_of(device)
    if len(shapes := {part.shape for part in parts}) > 1:
        raise ValueError(
            f"the items of a list must have one shape, and these have {sorted(shapes)}"
        )
    common = dtype or engine.rules.result_type(*{part.dtype for part in parts})
    result = engine.empty(common, (len(parts), *parts[0].shape))
    for index, part in enumerate(parts):
        result[index] = part
    return result


def array(
    obj: object,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: Queue | None = None,
    copy: bool | None = True,
    order: str | None = None,
    ndmin: int = 0,
) -> Array:
    """As `asarray`, but by default a copy, and with at least `ndmin` axes."""
    result = asarray(obj, dtype, order, device=device, copy=copy)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def from_dlpack(x: Any, /, *, device: Queue | None = None, copy: bool | None = None) -> Array:
    """An array of another library's tensor. It shares a CPU tensor's memory where it can."""
    if not is_array(x):
        is_elsewhere = x.__dlpack_device__()[0] != interop.DLPACK_CPU[0] and copy is not False
        x = np.from_dlpack(x, device="cpu") if is_elsewhere else np.from_dlpack(x)
        if copy is None and not interop.obstacle(engine_of(device), x):
            copy = False
    return asarray(x, device=device, copy=copy)


def _asked(engine: Engine, shape: Shape, dtype: DTypeLike | None) -> Form:
    extents, element = layout(shape, engine.rules.real if dtype is None else dtype)
    return engine.form(dtypes.checked(element), extents)


def empty(
    shape: Shape, dtype: DTypeLike | None = None, order: str = "C", *, device: Queue | None = None
) -> Array:
    """An uninitialised array, by default of float64 if the device has it."""
    return in_order(_asked(engine_of(device), shape, dtype).empty(), order)


def full(
    shape: Shape,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: Queue | None = None,
) -> Array:
    """An array of one value, by default in that value's dtype."""
    if is_array(fill_value):
        device = device or fill_value._engine.queue
    engine = engine_of(device)
    if dtype is None:
        model = fill_value if is_array(fill_value) else transfer.host_data(engine, fill_value)
        dtype = native(model.dtype)
    return in_order(_full(_asked(engine, shape, dtype), fill_value), order)


def _constant(value: int, engine: Engine, shape: Any, dtype: Any, order: str) -> Array:
    """Checking a shape and a dtype takes as long as the launch, so it is done once for each."""
    key = (_constant, value, shape, dtype)
    # 3.0 equals 3, and is no size. Structs of one layout compare equal, whatever they are called.
    is_plain = type(shape) is int or (type(shape) is tuple and _INT.issuperset(map(type, shape)))
    if not (is_plain and type(dtype) in _PLAIN_DTYPES):
        return in_order(_full(_asked(engine, shape, dtype), value), order)
    fill = engine.plans.get(key) or engine.add_plan(
        key, functools.partial(_constant_filler, value, engine, shape, dtype)
    )
    result: Array = fill()
    return result if order == "C" else in_order(result, order)


def _constant_filler(value: int, engine: Engine, shape: Shape, dtype: DTypeLike | None) -> Plan:
    form = _asked(engine, shape, dtype)
    # A struct's value is an array, which a fused call must see being made.
    return functools.partial(_full, form, value) if form.dtype.names else _filler(form, value)


def _full(form: Form, fill_value: Any) -> Array:
    return _filler(form, fill_value)()


def _filler(form: Form, fill_value: Any) -> Callable[[], Array]:
    value = as_value(fill_value, form.dtype, form.engine)
    if is_array(value):
        check_shapes(value.shape, form.shape)
    fill = functools.partial(
        evaluate, recipe(_filled, form.dtype), positions(form.engine, form.shape), value
    )
    return (
        fill if form.shape else lambda: fill()[...]
    )  # A 0-d array that was asked for is no scalar.


def _filled(dtype: DType, position: Node, value: Node) -> Node:
    return shaped_like(cast(dtype, value), position)


def as_value(value: Any, dtype: DType, engine: Engine) -> Any:
    """What to assign to elements of a dtype: the host's data is converted as NumPy does."""
    if isinstance(value, _NUMBERS):
        cell = np.empty((), dtype)
        cell[()] = value
        return transfer.upload(engine, cell) if dtype.names else cell[()]
    return value if is_array(value) else operand(transfer.host_data(engine, value, dtype), engine)


def zeros(
    shape: Shape, dtype: DTypeLike | None = None, order: str = "C", *, device: Queue | None = None
) -> Array:
    """An array of zeros, by default of float64 if the device has it."""
    return _constant(0, engine_of(device), shape, dtype, order)


def ones(
    shape: Shape, dtype: DTypeLike | None = None, order: str = "C", *, device: Queue | None = None
) -> Array:
    """An array of ones, by default of float64 if the device has it."""
    return _constant(1, engine_of(device), shape, dtype, order)


def _like(x: Any, dtype: DTypeLike | None, shape: Shape | None, device: Queue | None) -> Form:
    if is_array(x):
        engine = engine_of(device) if device else x._form.engine
        if dtype is None and shape is None:
            return engine.form(x._form.dtype, x._form.shape)
    else:
        x = transfer.host_data(engine := engine_of(device), x)
    element = dtype_of_copy(x, x.dtype if dtype is None else dtype)
    return _asked(engine, x.shape if shape is None else shape, element)


def empty_like(
    x: Operand,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Shape | None = None,
    device: Queue | None = None,
) -> Array:
    """As `empty`, with the shape, and by default the dtype and queue, of `x`."""
    return in_order(_like(x, dtype, shape, device).empty(), order)


def zeros_like(
    x: Operand,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Shape | None = None,
    device: Queue | None = None,
) -> Array:
    """As `zeros`, with the shape, and by default the dtype and queue, of `x`."""
    return in_order(_full(_like(x, dtype, shape, device), 0), order)


def ones_like(
    x: Operand,
    /,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Shape | None = None,
    device: Queue | None = None,
) -> Array:
    """As `ones`, with the shape, and by default the dtype and queue, of `x`."""
    return in_order(_full(_like(x, dtype, shape, device), 1), order)


def full_like(
    x: Operand,
    /,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    order: str = "K",
    *,
    shape: Shape | None = None,
    device: Queue | None = None,
) -> Array:
    """As `full`, with the shape, and by default the dtype and queue, of `x`."""
    if is_array(fill_value) and not is_array(x):
        device = device or fill_value.device
    return in_order(_full(_like(x, dtype, shape, device), fill_value), order)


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
    first = np.array([low, low + stride][:count] or [0], numpys)
    ends = first[[0, -1]].astype(dtypes.for_arithmetic(numpys))
    if count and element != numpys and element.kind != "f":
        np.array([low, low + (count - 1) * stride], element)  # Raises if they do not fit.
    places = positions(engine, (count,))
    engine.check(element)
    return apply(recipe(_progression, element), None, places, ends[0], np.diff(ends)[0])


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
    form = _asked(engine_of(device), (n_rows, n_rows if M is None else M), dtype)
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
