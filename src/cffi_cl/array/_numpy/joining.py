"""Stacking and splitting."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cffi_cl.array._core.layout import along
from cffi_cl.array._functions.elementwise import Operand
from cffi_cl.array._functions.manipulation import concat
from cffi_cl.array._numpy.operands import arrays_of, common_dtype
from cffi_cl.array._object.array_object import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = [
    "append", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "block", "column_stack",
    "dsplit", "dstack", "hsplit", "hstack", "split", "vsplit", "vstack",
]  # fmt: skip

Cuts: TypeAlias = "int | Sequence[int] | Array"


def with_axes(x: Array, count: int) -> Array:
    """With leading axes of size 1, if it has fewer than `count`."""
    return x if x.ndim >= count else x[(None,) * (count - x.ndim)]


def _deep(x: Array) -> Array:
    return x if x.ndim >= 3 else with_axes(x, 2)[..., None]


def as_columns(x: Array) -> Array:
    return x if x.ndim >= 2 else with_axes(x, 2).T


def _one_or_all(arrays: list[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def atleast_1d(*arys: Operand) -> Any:
    """Each array with one axis or more; a tuple of them, unless there is one."""
    return _one_or_all([with_axes(x, 1) for x in arrays_of(*arys)])


def atleast_2d(*arys: Operand) -> Any:
    """As `atleast_1d`, with two axes: a vector becomes a row."""
    return _one_or_all([with_axes(x, 2) for x in arrays_of(*arys)])


def atleast_3d(*arys: Operand) -> Any:
    """As `atleast_2d`, with a third axis at the end."""
    return _one_or_all([_deep(x) for x in arrays_of(*arys)])


def _joined(parts: list[Array], axis: int, dtype: DTypeLike | None) -> Array:
    if dtype is not None:
        if not all(np.can_cast(part.dtype, dtype, "same_kind") for part in parts):
            raise TypeError(f"not all can become {np.dtype(dtype)}; convert them with .astype()")
        parts = [part.astype(dtype, copy=False) for part in parts]
    return concat(parts, axis)


def hstack(tup: Iterable[Operand], *, dtype: DTypeLike | None = None) -> Array:
    """Vectors joined end to end, or other arrays along their second axis."""
    parts = [with_axes(x, 1) for x in arrays_of(*tup)]
    return _joined(parts, int(bool(parts) and parts[0].ndim > 1), dtype)


def vstack(tup: Iterable[Operand], *, dtype: DTypeLike | None = None) -> Array:
    """Arrays joined along their first axis, with vectors as rows."""
    return _joined([with_axes(x, 2) for x in arrays_of(*tup)], 0, dtype)


def dstack(tup: Iterable[Operand]) -> Array:
    """Arrays joined along their third axis, as `atleast_3d` gives it."""
    return concat(map(_deep, arrays_of(*tup)), 2)


def column_stack(tup: Iterable[Operand]) -> Array:
    """Arrays joined along their second axis, with vectors as columns."""
    return concat(map(as_columns, arrays_of(*tup)), 1)


def append(arr: Operand, values: Operand, axis: int | None = None) -> Array:
    """A copy with more values at the end of an axis, or of the flattened array."""
    return concat([arr, values], axis)


def block(arrays: Any) -> Array:
    """Nested lists of blocks as one array: the innermost are joined along the last axis."""
    depths, leaves = zip(*_leaves(arrays, 0), strict=True)
    if len(set(depths)) > 1:
        raise ValueError("every block must be inside the same number of lists")
    parts = arrays_of(*leaves)
    ndim, remaining = max(depths[0], *[x.ndim for x in parts]), iter(parts)

    def arranged(nested: Any, depth: int) -> tuple[list[int], list[tuple[Any, Array]]]:
        """The shape, and each block with its corner. Joining level by level would copy it often."""
        if not depth:
            part = with_axes(next(remaining), ndim)
            return list(part.shape), [(np.zeros(ndim, int), part)]
        shapes, groups = zip(*[arranged(inner, depth - 1) for inner in nested], strict=True)
        ends = list(itertools.accumulate([shape.pop(-depth) for shape in shapes], initial=0))
        if any(shape != shapes[0] for shape in shapes):
            raise ValueError(f"blocks that are joined along axis {-depth} differ along another")
        for group, start in zip(groups, ends, strict=False):
            for corner, _ in group:
                corner[-depth] = start
        shapes[0].insert(ndim - depth, ends[-1])
        return shapes[0], list(itertools.chain(*groups))

    shape, blocks = arranged(arrays, depths[0])
    result = parts[0]._engine.empty(common_dtype(*parts), tuple(shape))
    for corner, part in blocks:
        result[(*map(slice, corner.tolist(), (corner + part.shape).tolist()), ...)] = part
    return result


def _leaves(nested: Any, depth: int) -> Iterator[tuple[int, Any]]:
    if isinstance(nested, tuple):
        raise TypeError("blocks are arranged in lists, not in tuples")
    if not isinstance(nested, list):
        yield depth, nested
    elif not nested:
        raise ValueError("a list of blocks cannot be empty")
    else:
        for inner in nested:
            yield from _leaves(inner, depth + 1)


def array_split(ary: Operand, indices_or_sections: Cuts, axis: int = 0) -> list[Array]:
    """Views between some indices, or a number of them whose sizes differ by one at most."""
    x, cuts = arrays_of(ary)[0], np.asarray(indices_or_sections).tolist()
    axis = normalize_axis_index(axis, x.ndim)
    if not isinstance(cuts, list):
        if (count := int(cuts)) < 1:
            raise ValueError(f"an array cannot be split into {count} parts")
        each, extra = divmod(x.shape[axis], count)
        cuts = [k * each + min(k, extra) for k in range(1, count)]
    ends = [0, *map(operator.index, cuts), None]
    return [x[along(axis, slice(*pair))] for pair in itertools.pairwise(ends)]


def split(ary: Operand, indices_or_sections: Cuts, axis: int = 0) -> list[Array]:
    """As `array_split`, but a number of parts must divide the axis."""
    parts = array_split(ary, indices_or_sections, axis)
    if not np.shape(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(f"{len(parts)} parts cannot be of one size here; see array_split()")
    return parts


def _split_with(ndim: int, ary: Operand, cuts: Cuts, axis: int) -> list[Array]:
    (x,) = arrays_of(ary)
    if x.ndim < ndim:
        raise ValueError(f"this split needs {ndim} axes or more, and the shape is {x.shape}")
    return split(x, cuts, min(axis, x.ndim - 1))


def hsplit(ary: Operand, indices_or_sections: Cuts) -> list[Array]:
    """`split` along the second axis, or along a vector."""
    return _split_with(1, ary, indices_or_sections, 1)


def vsplit(ary: Operand, indices_or_sections: Cuts) -> list[Array]:
    """`split` along the first of two axes or more."""
    return _split_with(2, ary, indices_or_sections, 0)


def dsplit(ary: Operand, indices_or_sections: Cuts) -> list[Array]:
    """`split` along the third axis."""
    return _split_with(3, ary, indices_or_sections, 2)
