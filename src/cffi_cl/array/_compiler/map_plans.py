"""Plans elementwise kernels."""

import math
from collections.abc import Sequence

from cffi_cl.array._compiler.expression import Store, memoized
from cffi_cl.array._compiler.launching import Space, Template, checking_numbers, launcher
from cffi_cl.array._compiler.rendering import Body, Rendering, render
from cffi_cl.array._core import layout
from cffi_cl.array._core.array import Form
from cffi_cl.array._core.engine import Engine, Plan
from cffi_cl.array._core.layout import Axis, Ints, divide_up
from cffi_cl.array._core.tuning import Tuning

STAGED_RUN = 128
_CPU_TILE = 16384
# Unrolling further costs registers and build time, and hides no more latency.
_MOST_NODES = 384


def strides_by_slot(forms: Sequence[Form | None], used: Sequence[int], shape: Ints) -> list[Ints]:
    return [
        layout.broadcast_strides(form.shape, form.strides, shape)
        if form and slot in used
        else (0,) * len(shape)
        for slot, form in enumerate(forms)
    ]


@memoized
def unrolling(rendering: Rendering, wanted: int) -> int:
    if any(dtype.itemsize > 16 for dtype in rendering.dtypes):
        return 1
    while wanted > 1 and (
        wanted * rendering.node_count > _MOST_NODES or wanted * len(rendering.arrays) > 32
    ):
        wanted //= 2
    return wanted


def plan_map(
    engine: Engine,
    shape: Ints,
    stores: tuple[Store, ...],
    given: Sequence[Form | None],
    made: Sequence[Form],
) -> Plan:
    """Stores, to the `given` operands or to new arrays in the slots after them."""
    rendering = render(Body(stores, stores[0].fold))
    if 0 in shape:
        return checking_numbers(rendering, allocator(made))
    strides = strides_by_slot([*given, *made], rendering.arrays, shape)
    axes = layout.in_memory_order(layout.axes_of(shape, strides), stores[0].slot)
    column = axes.pop() if axes else Axis(1, (1,) * len(strides))
    crossing = _crossing(column, axes) if axes else None
    row = axes.pop(-1 if crossing is None else crossing) if axes else Axis(1, (0,) * len(strides))
    space = Space(column, row, axes[::-1])
    template = _template(engine.tuning, space, crossing is not None, rendering)
    return launcher(engine, rendering, space, template, len(given), made)


def allocator(made: Sequence[Form]) -> Plan:
    """The plan of results that have no elements."""
    if len(made) == 1:
        return lambda *_: made[0].empty()
    return lambda *_: tuple(form.empty() for form in made)


def _crossing(column: Axis, others: list[Axis]) -> int | None:
    """An axis along which some operand is closer together than along the columns: a transpose."""
    for slot, stride in enumerate(column.strides):
        if abs(stride) > 1:
            closer = [(abs(axis.strides[slot]), index) for index, axis in enumerate(others)]
            if closer := [pair for pair in closer if 0 < pair[0] < abs(stride)]:
                return min(closer)[1]
    return None


def _template(tuning: Tuning, space: Space, is_crossed: bool, rendering: Rendering) -> Template:
    columns, rows = space.column.extent, space.row.extent
    outer = math.prod(axis.extent for axis in space.outer)
    if tuning.maps_in_loops:
        width = min(columns, 32 if is_crossed else _CPU_TILE)
        height = _CPU_TILE // width
        sizes = (divide_up(columns, width), divide_up(rows, height), outer)
        loops = {"LOOPS": 1, "ACROSS": 0, "RUN": STAGED_RUN * rendering.has_stages}
        return Template(("map.cl",), loops, (width, height), sizes, (1, 1, 1))
    group, each = (
        (4 * tuning.group, 1) if tuning.is_cpu else (tuning.group, unrolling(rendering, 4))
    )
    if rows == 1 or (columns >= 4 * group * each and not is_crossed):
        width = group
    elif tuning.is_cpu:
        width = group // 8 if columns >= 64 and not is_crossed else 16
    else:
        width = min(group, 32 if columns > 8 else 4)
    height = group // width
    across, down = (each, 1) if height == 1 else (1, each)
    sizes = (
        divide_up(columns, width * across) * width,
        divide_up(rows, height * down) * height,
        outer,
    )
    defines = {"LOOPS": 0, "WIDTH": width, "HEIGHT": height, "EACH": each}
    return Template(("map.cl",), defines, (), sizes, (width, height, 1))
