"""Arrays of data that is already somewhere: on the host, in a buffer or in another array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.host.dtypes import DType
from cffi_cl._memory.host.ndarrays import dtype_of_copy
from cffi_cl._memory.pyopencl_memory import is_pyopencl_array, is_pyopencl_memory
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._core import dtypes, interop, transfer
from cffi_cl.array._core.array import is_array
from cffi_cl.array._core.engine import engine_of
from cffi_cl.array._functions.elementwise import astype, in_order

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from cffi_cl.array._object.array_object import Array

__all__ = ["array", "asanyarray", "asarray", "from_dlpack"]

_SHORT_LIST = 8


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
