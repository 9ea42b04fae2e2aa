"""Grids, sequences and windows, and arrays of indices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._memory.host.ndarrays import Shape, layout
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._compiler.evaluation import engine_among
from cffi_cl.array._core import transfer
from cffi_cl.array._core.array import is_array
from cffi_cl.array._core.engine import engine_of
from cffi_cl.array._functions.creation import empty, ones
from cffi_cl.array._functions.cumulative import flatnonzero, nonzero
from cffi_cl.array._functions.elementwise import Operand, power
from cffi_cl.array._functions.manipulation import concat
from cffi_cl.array._functions.ranges import arange, linspace, tril, triu
from cffi_cl.array._functions.views import broadcast_arrays
from cffi_cl.array._numpy.joining import as_columns, with_axes
from cffi_cl.array._numpy.operands import arrays_of, refuse, uploaded
from cffi_cl.array._object.array_object import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = [
    "bartlett", "blackman", "c_", "diag_indices", "diag_indices_from", "fromfunction", "geomspace",
    "hamming", "hanning", "indices", "ix_", "kaiser", "logspace", "mgrid", "ogrid", "r_",
    "ravel_multi_index", "tril_indices", "tril_indices_from", "triu_indices", "triu_indices_from",
    "unravel_index",
]  # fmt: skip


def _crossed(lines: Sequence[Array]) -> tuple[Array, ...]:
    """Each vector along an axis of its own."""
    count = len(lines)
    return tuple(x[(*[None] * k, ..., *[None] * (count - k - 1))] for k, x in enumerate(lines))


def _dense(lines: Sequence[Array], dtype: DTypeLike, device: Queue | None) -> Array:
    result = empty((len(lines), *map(len, lines)), dtype, device=device)
    for axis, line in enumerate(_crossed(lines)):
        result[axis] = line
    return result


def _line(key: slice, device: Queue | None = None) -> Array:
    """The numbers of a slice. An imaginary step is their count, and then the stop is the last."""
    start, step = key.start or 0, 1 if key.step is None else key.step
    if isinstance(step, complex | np.complexfloating):
        return linspace(start, key.stop, int(abs(complex(step))), device=device)
    return arange(start, key.stop, step, device=device)


class _Grid:
    """Index it with slices, for the coordinates of their grid on the default queue."""

    def __init__(self, is_sparse: bool) -> None:
        self._is_sparse = is_sparse

    def __getitem__(self, key: slice | Sequence[slice]) -> Any:
        if isinstance(key, slice):
            return _line(key)
        lines = [_line(item) for item in key]
        dtype = engine_of(None).rules.result_type(*[line.dtype for line in lines])
        if self._is_sparse:
            return _crossed([line.astype(dtype, copy=False) for line in lines])
        return _dense(lines, dtype, None)


class _Joiner:
    """Index it with arrays, numbers and slices, to join them. It takes no string of options."""

    def __init__(self, shaped: Callable[[Array], Array], axis: int) -> None:
        self._shaped, self._axis = shaped, axis

    def __getitem__(self, key: Any) -> Array:
        items = key if isinstance(key, tuple) else (key,)
        engine = engine_among(items)
        if any(isinstance(item, str) for item in items):
            raise TypeError("r_ and c_ take no string of options; use concatenate()")
        given = [_line(i, engine.queue) if isinstance(i, slice) else i for i in items]
        parts = arrays_of(*given)
        # Python's numbers take the dtype of the arrays.
        kinds = [
            i if type(i) in (int, float, complex) else x.dtype
            for i, x in zip(given, parts, strict=True)
        ]
        dtype = engine.rules.result_type(*kinds)
        return concat([self._shaped(x.astype(dtype, copy=False)) for x in parts], self._axis)


mgrid, ogrid = _Grid(is_sparse=False), _Grid(is_sparse=True)
r_, c_ = _Joiner(lambda x: with_axes(x, 1), 0), _Joiner(as_columns, -1)


def ix_(*args: Operand) -> tuple[Array, ...]:
    """Vectors of indices, or masks, shaped to select every combination of them."""
    lines = arrays_of(*args)
    if any(x.ndim != 1 for x in lines):
        raise ValueError(f"ix_ takes vectors, not shapes {[x.shape for x in lines]}")
    # An empty list has no dtype of its own.
    masks = [
        x.dtype == bool or not (x.size or hasattr(a, "dtype"))
        for a, x in zip(args, lines, strict=True)
    ]
    return _crossed([flatnonzero(x) if m else x for x, m in zip(lines, masks, strict=True)])


def indices(
    dimensions: Sequence[int],
    dtype: DTypeLike | None = None,
    sparse: bool = False,
    *,
    device: Queue | None = None,
) -> Any:
    """For each axis, every element's index along it."""
    dtype = engine_of(device).rules.integer if dtype is None else dtype
    lines = [arange(n, device=device) for n in layout(tuple(dimensions), None)[0]]
    return _crossed([x.astype(dtype) for x in lines]) if sparse else _dense(lines, dtype, device)


def fromfunction(
    function: Callable[..., Any],
    shape: Sequence[int],
    *,
    dtype: DTypeLike | None = None,
    device: Queue | None = None,
    **kwargs: Any,
) -> Any:
    """What a function makes of the `indices` of a shape, which by default are reals."""
    dtype = engine_of(device).rules.real if dtype is None else dtype
    return function(*indices(shape, dtype, device=device), **kwargs)


def _fastest_first(count: int, order: str) -> range:
    if order not in ("C", "F"):
        raise ValueError(f'order is "C" or "F", not {order!r}')
    return range(count)[:: -1 if order == "C" else 1]


def _as_indices(x: Array) -> Array:
    if x.dtype.kind not in "biu":
        raise TypeError(f"indices are integers, not {x.dtype}")
    return x.astype(x._engine.rules.integer, copy=False)


def within(index: Array, extent: int, mode: str) -> Array:
    """Indices from 0 up to `extent`: by "wrap", by "clip", or by a check that may "raise"."""
    index = _as_indices(index)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f'mode is "raise", "wrap" or "clip", not {mode!r}')
    if mode == "raise" or not extent:
        unsigned = index.view(f"u{index.itemsize}")  # What was negative is now too great.
        refuse(
            unsigned.max() >= extent if index.size else index,
            f"an index is negative, or {extent} or more",
        )
        return index
    return index % extent if mode == "wrap" else index.clip(0, extent - 1)


def unravel_index(indices: Operand, shape: Shape, order: str = "C") -> tuple[Array, ...]:
    """Places in the flattened array as indices along each axis; it waits, to check them."""
    extents = layout(shape, None)[0]
    rest, found = within(arrays_of(indices)[0], math.prod(extents), "raise"), {}
    for axis in (axes := _fastest_first(len(extents), order)):
        rest, found[axis] = (rest, rest.copy()) if axis == axes[-1] else divmod(rest, extents[axis])
    return tuple(found[axis] for axis in range(len(extents)))


def ravel_multi_index(
    multi_index: Sequence[Operand] | Array,
    dims: Shape,
    mode: str | Sequence[str] = "raise",
    order: str = "C",
) -> Array:
    """Indices along each axis as places in the flattened array; "raise" waits, to check them."""
    given, extents = broadcast_arrays(*arrays_of(*multi_index)), layout(dims, None)[0]
    modes = [mode] * len(extents) if isinstance(mode, str) else mode
    if not len(given) == len(modes) == len(extents) > 0:
        raise ValueError(f"shape {extents} needs an array of indices and a mode for each axis")
    if math.prod(extents) > np.iinfo(given[0]._engine.rules.integer).max:
        raise ValueError(f"shape {extents} has more elements than an index can count")
    place: Any = 0
    for axis in _fastest_first(len(extents), order)[::-1]:
        place = place * extents[axis] + within(given[axis], extents[axis], modes[axis])
    return place  # type: ignore[no-any-return]


def diag_indices(n: int, ndim: int = 2, *, device: Queue | None = None) -> tuple[Array, ...]:
    """The indices of the main diagonal of an array whose axes all have size `n`."""
    return (arange(n, device=device),) * ndim


def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    """`diag_indices` for an array."""
    if arr.ndim < 2 or len(set(arr.shape)) > 1:
        raise ValueError(f"this needs two axes or more of one size, not shape {arr.shape}")
    return diag_indices(len(arr), arr.ndim, device=engine_among([arr]).queue)


def tril_indices(
    n: int, k: int = 0, m: int | None = None, *, device: Queue | None = None
) -> tuple[Array, ...]:
    """The indices of a matrix's elements on and below diagonal `k`; it waits."""
    return nonzero(tril(ones((n, n if m is None else m), bool, device=device), k))


def triu_indices(
    n: int, k: int = 0, m: int | None = None, *, device: Queue | None = None
) -> tuple[Array, ...]:
    """The indices of a matrix's elements on and above diagonal `k`; it waits."""
    return nonzero(triu(ones((n, n if m is None else m), bool, device=device), k))


def _of_matrix(find: Callable[..., tuple[Array, ...]], x: Array, k: int) -> tuple[Array, ...]:
    if x.ndim != 2:
        raise ValueError(f"this needs a matrix, not shape {x.shape}")
    return find(x.shape[0], k, x.shape[1], device=x.device if is_array(x) else None)


def tril_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    """`tril_indices` for a matrix."""
    return _of_matrix(tril_indices, arr, k)


def triu_indices_from(arr: Array, k: int = 0) -> tuple[Array, ...]:
    """`triu_indices` for a matrix."""
    return _of_matrix(triu_indices, arr, k)


def logspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike | None = None,
    *,
    device: Queue | None = None,
) -> Array:
    """The powers of one `base` whose exponents are a `linspace`."""
    if np.shape(base):
        raise TypeError("logspace takes one number for its base")
    result = power(base, linspace(start, stop, num, endpoint, device=device))
    return result if dtype is None else result.astype(dtype, copy=False)


def geomspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Queue | None = None,
) -> Array:
    """Numbers from `start` to `stop` with one ratio between neighbours; the host reads the ends."""
    engine = engine_of(device) if device else engine_among((start, stop))
    table = np.geomspace(np.asarray(start), np.asarray(stop), num, endpoint, dtype, axis)
    return uploaded(engine, table) if dtype is None else transfer.upload(engine, table)


# NumPy makes the windows, so that they are its very numbers.


def bartlett(M: int, *, device: Queue | None = None) -> Array:
    """The triangular window of `M` points."""
    return uploaded(engine_of(device), np.bartlett(M))


def blackman(M: int, *, device: Queue | None = None) -> Array:
    """Blackman's window of `M` points."""
    return uploaded(engine_of(device), np.blackman(M))


def hamming(M: int, *, device: Queue | None = None) -> Array:
    """Hamming's window of `M` points."""
    return uploaded(engine_of(device), np.hamming(M))


def hanning(M: int, *, device: Queue | None = None) -> Array:
    """Hann's window of `M` points."""
    return uploaded(engine_of(device), np.hanning(M))


def kaiser(M: int, beta: float, *, device: Queue | None = None) -> Array:
    """Kaiser's window of `M` points, which is narrower for a greater `beta`."""
    return uploaded(engine_of(device), np.kaiser(M, beta))
