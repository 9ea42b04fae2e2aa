"""Plans the product of two batches of matrices, in tiles."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler.launching import Fixed
from cffi_cl.array._compiler.product_tiles import VECTOR_BYTES, Tile, tiling_for
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.array import Form
from cffi_cl.array._core.engine import Engine, Plan
from cffi_cl.array._core.layout import (
    Axis,
    Ints,
    axes_of,
    broadcast_shapes,
    broadcast_strides,
    divide_up,
    merged,
)

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

_OWN_PARAMETERS = 14
"""The kernel's, besides three for each axis of the batch."""


class Product(NamedTuple):
    """What a kernel multiplies. Each axis has its strides in the left and the right operand."""

    shape: Ints
    """Of the result."""
    batch: list[Axis]
    rows: Axis
    inner: Axis
    columns: Axis
    is_swapped: bool
    """Whether the left operand is the transpose of the second, and the right that of the first."""

    @classmethod
    def of(cls, a: Form, b: Form) -> Product:
        """Matrices that meet the same right operand are stacked, if their strides allow it."""
        outer = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        shape = outer + a.shape[-2:-1] + b.shape[1:][-1:]
        # A vector is one row on the left, and one column on the right.
        (rows, inner), left = (1, *a.shape)[-2:], (0, *a.strides)[-2:]
        columns, right = (b.shape[-1], b.strides[-2:]) if b.shape[1:] else (1, (*b.strides, 0))
        if is_swapped := columns == 1:  # A column lies in memory as a row does.
            a, b, rows, columns, left, right = b, a, columns, rows, right[::-1], left[::-1]
        steps = [broadcast_strides(x.shape[:-2], x.strides[:-2], outer) for x in (a, b)]
        batch = merged([*axes_of(outer, steps), Axis(rows, (left[0], 0))])
        stack = batch.pop() if batch and not batch[-1].strides[1] else Axis(1, (0, 0))
        summed, across = Axis(inner, (left[1], right[0])), Axis(columns, (0, right[1]))
        return cls(shape, batch, stack, summed, across, is_swapped)

    @property
    def matrices(self) -> int:
        return math.prod([axis.extent for axis in self.batch])

    def fits(self, engine: Engine) -> bool:
        return _OWN_PARAMETERS + 3 * len(self.batch) <= engine.tuning.most_parameters


def plan_product(engine: Engine, dtype: DType, a: Form, b: Form, product: Product) -> Plan:
    """For operands of `dtype`, of 4 bytes or more, that are not empty. Run it through `fitting`."""
    _, batch, rows, inner, columns, is_swapped = product
    tuning, matrices = engine.tuning, product.matrices
    extents = (rows.extent, inner.extent, columns.extent)
    tile, span, is_small = tiling_for(
        engine.queue.device, tuning, dtype.itemsize, matrices, *extents
    )
    parts = divide_up(inner.extent, span)
    form = engine.form(dtype, (parts, *product.shape) if parts > 1 else product.shape)
    reach = max(form.size, inner.extent, a.reach[1] - a.reach[0], b.reach[1] - b.reach[0])
    run = 1 if is_small else VECTOR_BYTES // dtype.itemsize
    loads = () if tuning.is_cpu else (*_loads(rows, inner, 0, run), *_loads(columns, inner, 1, run))
    kind = (dtype, tuning.index_type(reach), tile, len(batch), loads)
    launch = engine.plans.get(key := (_launcher, *kind)) or engine.add_plan(
        key, lambda: _launcher(engine, *kind)
    )
    numbers = [rows.strides[0], *inner.strides, columns.strides[1], *extents, span]
    for extent, strides in reversed(batch):
        numbers += extent, *strides
    tiles = divide_up(rows.extent, tile.height) * divide_up(columns.extent, tile.width)
    size, group = (parts * matrices * tiles * tile.group,), (tile.group,)

    def multiply(a: Array, b: Array) -> Array:
        c = form.empty()
        a, b = (b, a) if is_swapped else (a, b)
        launch("xp_matmul", c, a, b, *numbers, global_size=size, local_size=group)
        return c if parts == 1 else c.sum(0, dtype)

    return multiply


def _loads(outer: Axis, inner: Axis, side: int, run: int) -> tuple[int, int]:
    """Whether an operand is loaded along the inner axis, and in pieces of how many elements."""
    by_inner = inner.distance(side) < outer.distance(side)
    near, far = (inner, outer) if by_inner else (outer, inner)
    is_in_runs = near.strides[side] == 1 and not (near.extent % run or far.strides[side] % run)
    return int(by_inner), run if is_in_runs else 1


def _launcher(
    engine: Engine, dtype: DType, index: DType, tile: Tile, axes: int, loads: Ints
) -> Plan:
    each = tile.each
    # A work-item's sums are as near to a square as the tile allows.
    columns = min(max(1 << (each.bit_length() - 1) // 2, each // tile.height), tile.width)
    if dtype.kind == "i":  # Unsigned sums wrap as signed ones should.
        dtype = np.dtype(f"u{dtype.itemsize}")
    part = dtypes.real_part(dtype)
    defines = {
        "T": dtypes.c_name(dtype),
        "PART": dtypes.c_name(part),
        "IS_COMPLEX": int(dtype.kind == "c"),
        "IS_CPU": int(engine.tuning.is_cpu),
        "INDEX": dtypes.c_name(index),
        "BATCH(AXIS)": " ".join(f"AXIS({axis})" for axis in range(axes)),
        "HEIGHT": tile.height,
        "WIDTH": tile.width,
        "DEPTH": tile.depth,
    }
    if engine.tuning.is_cpu:
        defines["LANES"] = tile.width // 2
    else:
        defines |= {"LANES": VECTOR_BYTES // part.itemsize, "RUN": VECTOR_BYTES // dtype.itemsize}
        defines |= {"ROWS": each // columns, "COLUMNS": columns}
        defines["MANY_SUMS"] = int(tile.has_many_sums(dtype.itemsize))
        defines |= zip(("a_BY_INNER", "a_PIECE", "b_BY_INNER", "b_PIECE"), loads, strict=True)
    return Fixed(engine, "matmul.cl", **defines).launch
