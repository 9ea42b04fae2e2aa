"""An array's `flat` and `flags`, and the functions that look at no element."""

from __future__ import annotations

from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cffi_cl.array._core.array import is_array, overlap
from cffi_cl.array._functions import views

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

__all__ = ["may_share_memory", "ndim", "shape", "shares_memory", "size"]


class Flags(NamedTuple):
    """How an array lies in memory. `flags["C_CONTIGUOUS"]` works too."""

    c_contiguous: bool
    f_contiguous: bool
    writeable: bool

    def __getitem__(self, name: Any) -> Any:
        return getattr(self, name.lower())


class Flat:
    """An array's elements in C order, to index and to assign to."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Array]:
        return iter(views.ravel(self._array))

    def __getitem__(self, key: Any) -> Array:
        return views.ravel(self._array)[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        array = self._array
        (flat := views.ravel(array))[key] = value
        if not array._form.is_contiguous:
            array[...] = flat.reshape(array.shape)


def _described(x: Any) -> Any:
    return x if is_array(x) else np.asarray(x)


def shape(a: Any) -> tuple[int, ...]:
    """The shape of an array, or of the host's data."""
    return tuple(_described(a).shape)


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: int | None = None) -> int:
    """The number of elements, in all or along an axis."""
    return int(_described(a).size) if axis is None else shape(a)[axis]


def may_share_memory(a: Any, b: Any, /, max_work: int | None = None) -> bool:
    """False only if two arrays have no byte in common."""
    return shares_memory(a, b, 0 if max_work is None else max_work)


def shares_memory(a: Any, b: Any, /, max_work: int | None = None) -> bool:
    """Whether two arrays have a byte in common. A value such as `a[0]` shares with none."""
    arrays = [x for x in (a, b) if is_array(x)]
    if any(x._is_scalar() for x in arrays):
        return False
    if len(arrays) == 2 and a._buffer is b._buffer:
        test = np.may_share_memory if max_work == 0 else np.shares_memory
        return bool(test(_at_same_place(a), _at_same_place(b)))
    if len(arrays) == 2 and not all(x._engine.is_exposed(x) for x in arrays):
        return overlap(a, b)
    if not all(x._engine.is_exposed(x) for x in arrays):
        return False
    first, second = (np.asarray(x, copy=False) if is_array(x) else x for x in (a, b))
    return bool(np.shares_memory(first, second))


def _at_same_place(x: Array) -> Any:
    """A NumPy array with its offset and strides, at a made-up address, which is never read."""
    address = (1 << 20) + x._offset * x.itemsize
    about = {"shape": x.shape, "strides": x.strides, "typestr": f"|V{x.itemsize}", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=about | {"data": (address, True)}))
