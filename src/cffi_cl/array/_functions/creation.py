"""New arrays that are empty, or full of one value."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._memory.host.dtypes import DType, native
from cffi_cl._memory.host.ndarrays import Shape, dtype_of_copy, layout
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._compiler.evaluation import evaluate, operand, positions
from cffi_cl.array._compiler.expression import Node, recipe, shaped_like
from cffi_cl.array._compiler.operations import cast
from cffi_cl.array._compiler.planning import check_shapes
from cffi_cl.array._core import dtypes, transfer
from cffi_cl.array._core.array import Form, is_array
from cffi_cl.array._core.engine import Engine, Plan, engine_of
from cffi_cl.array._core.varying import Varying
from cffi_cl.array._functions.elementwise import Operand, in_order

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cffi_cl.array._object.array_object import Array

__all__ = ["empty", "empty_like", "full", "full_like", "ones", "ones_like", "zeros", "zeros_like"]

_NUMBERS = (int, float, complex, np.generic)
_INT = frozenset([int])
_PLAIN_DTYPES = frozenset(
    [type(None), str, type, *(type(np.dtype(code)) for code in "?bBhHiIlLefdFD")]
)


def asked_form(engine: Engine, shape: Shape, dtype: DTypeLike | None) -> Form:
    extents, element = layout(shape, engine.rules.real if dtype is None else dtype)
    return engine.form(dtypes.checked(element), extents)


def empty(
    shape: Shape, dtype: DTypeLike | None = None, order: str = "C", *, device: Queue | None = None
) -> Array:
    """An uninitialised array, by default of float64 if the device has it."""
    return in_order(asked_form(engine_of(device), shape, dtype).empty(), order)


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
    return in_order(_full(asked_form(engine, shape, dtype), fill_value), order)


def _constant(value: int, engine: Engine, shape: Any, dtype: Any, order: str) -> Array:
    """Checking a shape and a dtype takes as long as the launch, so it is done once for each."""
    key = (_constant, value, shape, dtype)
    # 3.0 equals 3, and is no size. Structs of one layout compare equal, whatever they are called.
    is_plain = type(shape) is int or (type(shape) is tuple and _INT.issuperset(map(type, shape)))
    if not (is_plain and type(dtype) in _PLAIN_DTYPES):
        return in_order(_full(asked_form(engine, shape, dtype), value), order)
    fill = engine.plans.get(key) or engine.add_plan(
        key, functools.partial(_constant_filler, value, engine, shape, dtype)
    )
    result: Array = fill()
    return result if order == "C" else in_order(result, order)


def _constant_filler(value: int, engine: Engine, shape: Shape, dtype: DTypeLike | None) -> Plan:
    form = asked_form(engine, shape, dtype)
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
    if type(value) is Varying:
        return value.through(functools.partial(as_value, dtype=dtype, engine=engine))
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
    return asked_form(engine, x.shape if shape is None else shape, element)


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
