"""Host memory: whatever users have, seen as a NumPy array."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import address_of
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.host.dtypes import DType, c_type_of, conversion, describe, device_dtype
from cffi_cl._memory.host.dtypes import native as native
from cffi_cl._memory.host.packing import packers
from cffi_cl._runtime.context_state import with_room

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

HostArray: TypeAlias = "NDArray[Any]"
Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

BYTE = np.dtype(np.uint8)
pointer_to = ffi.from_buffer


def empty(shape: Any, dtype: DTypeLike) -> HostArray:
    """As `np.empty`, but the pools are emptied before it fails."""
    return with_room(np.empty, shape, dtype)


def converted(array: HostArray, dtype: DType) -> HostArray:
    """A contiguous copy."""
    return with_room(array.astype, dtype, "C", "unsafe", False)


def as_array(host: object) -> tuple[HostArray, bool]:
    """A view of host memory, never a copy, and whether it has a type or is mere bytes."""
    typed = True
    if type(host) is np.ndarray:
        array = host
    elif isinstance(host, np.ndarray | np.generic) or hasattr(host, "__array_interface__"):
        if np.any(getattr(host, "_mask", False)):
            raise TypeError("a masked array's mask would be lost; pass array.filled(value)")
        array = np.asarray(host)
    elif hasattr(host, "__dlpack__"):
        array = np.from_dlpack(host)
    else:
        try:
            view = memoryview(host)  # type: ignore[arg-type]
        except TypeError:
            cure = "; make one with np.array(data, dtype)" if isinstance(host, Sequence) else ""
            raise TypeError(
                f"expected an array in host memory, not {type(host).__name__}{cure}"
            ) from None
        array = np.asarray(view)
        typed = view.format not in "Bc" or view.ndim != 1 or hasattr(host, "typecode")
    if array.dtype.hasobject:
        raise TypeError(f"an array of {array.dtype} holds addresses of Python objects, not data")
    return array, typed


def source_for(host: object, dtype: DType | None) -> HostArray:
    """Data to be copied into memory of a dtype. Lists are converted; arrays must be of it."""
    if type(host) is np.ndarray and host.dtype is dtype:
        return host
    if dtype is not None and isinstance(host, list | tuple | range):
        return from_values(host, dtype)
    return matching(*as_array(host), dtype)


def destination_for(out: object, dtype: DType | None) -> HostArray:
    array, typed = as_array(out)
    if not array.flags.writeable:
        raise ValueError("the destination is read-only")
    return matching(array, typed, dtype)


def matching(array: HostArray, typed: bool, dtype: DType | None) -> HostArray:
    if dtype is None or array.dtype is dtype:
        return array
    if not typed:
        if array.nbytes % dtype.itemsize:
            raise ValueError(f"{array.nbytes} bytes are no whole number of {describe(dtype)}")
        return array.view(dtype)
    if native(array.dtype) != dtype:
        call = conversion(array.dtype, dtype)
        converts = f"{call} converts the values, and " if call else ""
        raise TypeError(
            f"the host's array is of {describe(array.dtype)} and the device's of "
            f"{describe(dtype)}. {converts}.view(dtype) reinterprets the bytes."
        )
    return array


def of_shape(array: HostArray, shape: tuple[int, ...], what: str) -> HostArray:
    if array.shape != shape:
        raise ValueError(
            f"the host's array has shape {array.shape} ({array.nbytes} bytes), and the {what} "
            f"{shape} ({math.prod(shape) * array.itemsize} bytes)"
        )
    return array


def check_same_dtype(source: DType | None, dest: DType | None) -> None:
    if source is not None and dest is not None and source != dest:
        raise TypeError(
            f"the source is of {describe(source)} and the destination of {describe(dest)}. "
            "A copy converts nothing; .view(dtype) reinterprets on purpose."
        )


def from_values(values: object, dtype: DType) -> HostArray:
    """Python numbers as an array, refusing what a kernel's parameter of that type would."""
    if not dtype.names:
        _check_numbers(values, dtype, "memory")
    elif len(dtype.names) > 1 and isinstance(values, list) and _holds_bare_number(values):
        # NumPy would put each number in every field of a record of its own.
        raise TypeError(f"each {describe(dtype)} is a tuple of its fields, but got {values!r:.60}")
    else:
        _check_fields(np.array(values, _unconverting(dtype)), dtype)
    return with_room(np.array, values, dtype)


def _holds_bare_number(values: object) -> bool:
    if isinstance(values, list):
        return any(map(_holds_bare_number, values))
    return isinstance(values, numbers.Number) and bool(values)


def _unconverting(dtype: DType) -> DType:
    """The same fields, holding Python's objects."""
    if dtype.subdtype:
        return np.dtype((_unconverting(dtype.subdtype[0]), dtype.shape))
    return np.dtype([(name, _unconverting(dtype[name])) for name in dtype.names or ()] or object)


def _check_fields(records: HostArray, dtype: DType) -> None:
    for name in dtype.names or ():
        field = dtype[name]
        while field.subdtype:
            field = field.base
        if field.names:
            _check_fields(records[name], field)
        elif field.kind in "biufc":
            _check_numbers(records[name].tolist(), field, f"field {name}")


def _check_numbers(values: object, dtype: DType, what: str) -> None:
    if not (array := np.asarray(values)).size:
        return
    ctype = None if dtype.kind == "b" else c_type_of(dtype)
    if not ctype or array.dtype.kind not in "biufO" + "c" * (dtype.kind == "c"):
        is_truth = dtype.kind == "b" and array.dtype.kind in "iufc"
        if not (is_truth or np.can_cast(array.dtype, dtype, "same_kind")):
            raise TypeError(f"{what} of {dtype} cannot hold {values!r:.60}")
        return
    telling: list[Any]
    if array.dtype.kind == "O":  # As for ints beyond 64 bits.
        telling = []
        for item in array.flat:
            has_parts = dtype.kind == "c" and isinstance(item, complex | np.complexfloating)
            telling += [item.real, item.imag] if has_parts else [item]
    elif dtype.kind in "fc":
        parts = (array.real, array.imag) if array.dtype.kind == "c" else (array,)
        finite = [part[np.isfinite(part)] for part in parts]
        telling = [end(part, initial=0) for part in finite for end in (np.min, np.max)]
    else:  # Ints beyond 63 bits beside smaller ones come back from NumPy as floats.
        exact = np.asarray(values, object).ravel()
        telling = [*{type(item): item for item in exact}.values(), exact.min(), exact.max()]
    try:
        for item in telling:
            packers(ctype[0], 1).pack(item)
    except (TypeError, OverflowError) as error:
        raise type(error)(f"{what} of {dtype} {error}") from None


def dtype_of_copy(host: object, dtype: DTypeLike) -> DType:
    """The dtype asked for a copy of host data. An array's own means what leaving it out does."""
    wanted: DType = np.dtype(dtype)
    is_own = isinstance(own := getattr(host, "dtype", None), np.dtype) and own == wanted
    return native(wanted) if is_own else wanted


def is_plain(array: HostArray) -> bool:
    """Whether its bytes are what a device should see."""
    dtype = array.dtype
    return array.flags.c_contiguous and (dtype.isbuiltin == 1 or native(dtype) is dtype)


def is_window(array: HostArray) -> bool:
    """Whether its rows are plain, with gaps between them: a rectangle of a larger picture."""
    return array.ndim > 1 and array.strides[0] >= array[:1].nbytes and is_plain(array[:1])


def start_of(array: HostArray) -> CData:
    """A pointer to the first element of an array that is plain or a window."""
    return pointer_to(array if array.flags.c_contiguous else array[:1])


def plain(array: HostArray) -> HostArray:
    return array if is_plain(array) else converted(array, native(array.dtype))


def bytes_of(array: HostArray) -> HostArray:
    """A contiguous array's memory as flat bytes."""
    return array.reshape(-1).view(BYTE)


def address_range(array: HostArray) -> tuple[int, int]:
    if not array.flags.c_contiguous:
        return np.lib.array_utils.byte_bounds(array)
    start = address_of(pointer_to(array))
    return start, start + array.nbytes


def layout(shape: Shape, dtype: DTypeLike | None) -> tuple[tuple[int, ...], DType]:
    """A checked shape and element dtype. A vector dtype adds its axis to the shape."""
    extents, element = host_layout(shape, dtype)
    return extents, element if element.isbuiltin == 1 else device_dtype(element)


def host_layout(shape: Shape, dtype: DTypeLike | None) -> tuple[tuple[int, ...], DType]:
    """As `layout`, for a host's array, which may be in either byte order."""
    try:
        extents = (shape,) if type(shape) is int else _extents(shape)
    except TypeError:
        cure = "; to copy an array use copy_of()" if isinstance(shape, np.ndarray) else ""
        raise TypeError(f"a shape is an int or a tuple of ints, not {shape!r:.60}{cure}") from None
    element = BYTE if dtype is None else np.dtype(dtype)
    if element.isbuiltin != 1 or element.hasobject:
        while element.subdtype:
            element, inner = element.subdtype
            extents += inner
        if element.hasobject or not element.itemsize:
            raise TypeError(f"device memory cannot hold {element}")
    if extents and min(extents) < 0:
        raise ValueError(f"a shape has no negative sizes, but got {extents}")
    return extents, element


def _extents(shape: Any) -> tuple[int, ...]:
    if isinstance(shape, tuple | list):
        return tuple(map(operator.index, shape))
    return (operator.index(shape),)


class Foreign:
    """The base of arrays over memory that is not NumPy's. It lives as long as any of them."""

    is_shared = False
    """Whether kernels take it as it is."""

    def __init__(self, pointer: CData, nbytes: int, owner: object = None) -> None:
        self.owner = owner
        self.address = address_of(pointer)
        self.nbytes = nbytes
        data = (self.address, False)
        self.__array_interface__ = {
            "data": data,
            "shape": (nbytes,),
            "typestr": "|u1",
            "version": 3,
        }

    def as_array(self, shape: tuple[int, ...], dtype: DType) -> HostArray:
        return np.ndarray(shape, dtype, np.asarray(self))


def base_of(array: HostArray) -> object:
    """What owns an array's memory."""
    base: object = array
    while isinstance(base, np.ndarray):
        base = base.base
    return base


def pieces(array: HostArray, start: int, stop: int) -> Iterator[HostArray]:
    """Views that hold the elements `start:stop` of an array in C order, however it is strided."""
    if array.flags.c_contiguous or array.ndim == 1:
        yield array.reshape(-1)[start:stop]
        return
    row = array.size // len(array)
    first, last = -(-start // row), stop // row
    if start % row:
        yield from pieces(array[first - 1], start % row, min(stop - (first - 1) * row, row))
    if first < last:
        yield array[first:last]
    if stop % row and first <= last:
        yield from pieces(array[last], 0, stop % row)
