"""Plans reductions and scans, as passes over chunks of one axis."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from cffi_cl.array._compiler import lengths
from cffi_cl.array._compiler.expression import Fold, Nodes, Store, array_leaf, memoized
from cffi_cl.array._compiler.launching import Space, Template, as_tuple, launcher
from cffi_cl.array._compiler.map_plans import STAGED_RUN, strides_by_slot, unrolling
from cffi_cl.array._compiler.rendering import Body, render, totals_of
from cffi_cl.array._core.array import Form
from cffi_cl.array._core.engine import Engine, Plan
from cffi_cl.array._core.layout import (
    Axis,
    Ints,
    axes_of,
    c_strides,
    divide_up,
    in_memory_order,
    power_of_two_from,
)

Forms = Sequence[Form | None]

_CPU_LANES = 64
_CPU_ROWS = 1024
_CPU_TASK = 16384
_FEW = 4096
_LONGEST_RUN = 128
"""The most terms that one running total takes."""


class Cut(NamedTuple):
    """How a pass divides its space."""

    span: int
    chunks: int
    is_across: bool
    """Whether neighbouring work goes to neighbouring rows, not to neighbouring columns."""
    team: int
    height: int = 0
    """How many rows go into one total, if the rows are reduced too."""
    width: int = 0
    """How many of the team then work on one row."""


class Finish(NamedTuple):
    """What is made from the `totals_of` a fold. Its arrays stand still along the reduced axes."""

    values: Nodes
    stores: tuple[Store, ...] = ()


def plan_reduction(
    engine: Engine,
    shape: Ints,
    axes: Ints,
    body: Body,
    finish: Finish,
    given: Forms,
    made: Sequence[Form],
    results: Sequence[Form],
) -> Plan:
    """The body's stores, maybe to `made`, and its fold, of which `finish` makes `results`."""
    assert body.fold
    forms = [*given, *made]
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    emits = (*finish.stores, *_stores(len(forms), finish.values))
    late = [slot for slot in render(Body((), body.fold, (), emits)).arrays if slot < len(given)]
    # One more operand gives each element's place among the results.
    strides = [*strides_by_slot(forms, render(body).arrays + late, shape), c_strides(kept)]
    every, lead = axes_of(shape, strides), _lead(forms, body)
    folded = in_memory_order([a for i, a in enumerate(every) if i in axes], lead)
    others = in_memory_order([a for i, a in enumerate(every) if i not in axes], lead)
    if any(axis.extent == 0 for axis in folded):
        folded = [Axis(0, folded[-1].strides)]
    column = folded.pop() if folded else Axis(1, (0,) * len(strides))
    cut = _cut(engine, column, [*others, *folded], lead)
    extents = [axis.extent for axis in folded]
    if folded and (not cut.is_across or column.extent * extents[-1] <= _FEW):
        cut = _merging(engine, column.extent, extents[-1])
        extents[-1] = divide_up(extents[-1], cut.height)
    count, parts = math.prod(kept), cut.chunks * math.prod(extents)
    outputs, values = results, totals_of(body.fold)

    def with_parts(sizes: Ints, size: int) -> Ints:
        """Those along the axes of the second pass, from those along these."""
        own = [sizes[axis] for axis in range(len(shape)) if axis not in axes] if late else [count]
        return (size, *own) if cut.is_across else (*own, size)

    if parts > 1:
        layout, emits = with_parts(shape, parts), _stores(len(forms), values)
        outputs = [engine.form(value.dtype, layout) for value in values]
    result_step, part_step = (1, count) if cut.is_across else (parts, 1)

    def with_outputs(axis: Axis, stride: int) -> Axis:
        return Axis(axis.extent, (*axis.strides[:-1], *[stride] * len(outputs)))

    rest = [with_outputs(axis, axis.strides[-1] * result_step) for axis in others]
    for axis, step in zip(folded, c_strides(tuple(extents)), strict=True):
        rest.append(with_outputs(axis, step * cut.chunks * part_step))
    column = with_outputs(column, part_step)
    space = Space(column, rest[-1], rest[:-1]) if cut.height else _space(column, rest, lead)
    emitting = body._replace(emits=emits)
    first = _pass(engine, "reduce.cl", emitting, space, cut, len(given), [*made, *outputs])
    if parts == 1:
        return first
    again = Body(fold=body.fold, terms=_loads(len(given), values))
    inputs = [
        form.of_view(layout, with_parts(strides[slot], 0)) if form and slot in late else None
        for slot, form in enumerate(given)
    ]
    inputs += outputs
    across = (0 if cut.is_across else len(layout) - 1,)
    # Many shapes leave the same totals.
    key = (again, finish, across, *inputs, *results)
    second = engine.plans.get(key) or engine.add_plan(
        key, lambda: plan_reduction(engine, layout, across, again, finish, inputs, (), results)
    )
    return _in_turn(first, second, len(made))


def _in_turn(first: Plan, second: Plan, made: int) -> Plan:
    """`first` gives `made` results, and then the totals that `second` reduces."""

    def run(*operands: Any) -> Any:
        new = as_tuple(first(*operands))
        results = second(*operands, *new[made:])
        return (*new[:made], *as_tuple(results)) if made else results

    if shortened := lengths.offered(first):
        lengths.offer(run, lambda length: _in_turn(shortened(length), second, made))
    return run


def plan_scan(
    engine: Engine, shape: Ints, axis: int, body: Body, given: Forms, made: Sequence[Form]
) -> Plan:
    """An inclusive scan along one axis, which the body emits to `given` operands or to `made`."""
    assert body.fold
    forms = [*given, *made]
    kept = (*shape[:axis], 1, *shape[axis + 1 :])
    strides = [*strides_by_slot(forms, render(body).arrays, shape), c_strides(kept)]
    others, lead = axes_of(shape, strides), _lead(forms, body)
    column = others.pop(axis)
    others = in_memory_order(others, lead)
    cut = _cut(engine, column, others, lead, _scan_sizes(engine, body.fold)[1])
    count = math.prod(kept)
    layout = (cut.chunks, count) if cut.is_across else (count, cut.chunks)
    row_step, chunk_step = (1, count) if cut.is_across else (cut.chunks, 1)
    totals = totals_of(body.fold)

    def space(after: slice) -> Space:
        """With the totals of the chunks in the slots after the given ones."""

        def spliced(old: Axis, stride: int) -> Axis:
            steps = old.strides
            return Axis(old.extent, (*steps[: len(given)], *[stride] * len(totals), *steps[after]))

        rest = [spliced(other, other.strides[-1] * row_step) for other in others]
        return _space(spliced(column, chunk_step), rest, lead)

    if cut.chunks == 1:
        return _pass(engine, "scan.cl", body, _space(column, others, lead), cut, len(given), made)
    partial = [engine.form(total.dtype, layout) for total in totals]
    summing = Body(fold=body.fold, terms=body.terms, emits=_stores(len(given), totals))
    file = "reduce.cl" if body.fold.is_commutative else "scan.cl"
    first = _pass(
        engine, file, summing, space(slice(0)), cut, len(given), partial, only_totals=True
    )
    over_chunks = Body(fold=body.fold, terms=_loads(0, totals), emits=_stores(len(totals), totals))
    second = plan_scan(engine, layout, int(not cut.is_across), over_chunks, partial, partial)
    moved = [e._replace(slot=e.slot + len(totals) * (e.slot >= len(given))) for e in body.emits]
    carried = body._replace(emits=tuple(moved), carry=_loads(len(given), totals))
    whole = space(slice(len(given), -1))
    third = _pass(engine, "scan.cl", carried, whole, cut, len(given) + len(totals), made)
    return lambda *operands: third(*operands, *as_tuple(second(*as_tuple(first(*operands)))))


@memoized
def _stores(first_slot: int, values: Nodes) -> tuple[Store, ...]:
    return tuple(Store(slot, value) for slot, value in enumerate(values, first_slot))


@memoized
def _loads(first_slot: int, models: Nodes) -> Nodes:
    return tuple(array_leaf(slot, m.dtype, True) for slot, m in enumerate(models, first_slot))


def _lead(forms: Forms, body: Body) -> int:
    """The slot of the operand that takes the most memory, whose order is the one to follow."""
    rendering = render(body)
    sizes = {
        slot: (form.reach[1] - form.reach[0]) * form.dtype.itemsize
        for slot in rendering.arrays
        if (form := forms[slot]) and slot not in rendering.positions | rendering.written
    }
    return max(sizes, key=sizes.__getitem__, default=0)


def _space(column: Axis, rest: Sequence[Axis], lead: int) -> Space:
    ordered = sorted(rest, key=lambda axis: axis.distance(lead))
    return Space(
        column, ordered[0] if ordered else Axis(1, (0,) * len(column.strides)), ordered[1:]
    )


def _cut(engine: Engine, column: Axis, rest: Sequence[Axis], lead: int, scan_each: int = 0) -> Cut:
    """For a scan, `scan_each` is how many terms a GPU's work-item takes at a time."""
    row, columns = _space(column, rest, lead).row, column.extent
    along, down = column.distance(lead), row.distance(lead)
    is_short = columns < _CPU_LANES // 2 and not scan_each
    is_across = row.extent >= 16 and (down < along or (is_short and engine.tuning.is_cpu))
    terms = columns if rest else lengths.longest_in_band(columns)
    team = 1 if is_across else _team(engine, terms)
    if engine.tuning.is_cpu:
        span = _LONGEST_RUN * (_LONGEST_RUN if scan_each else 1 if is_across else _CPU_LANES)
    elif scan_each:
        # Longer chunks save a pass or shorten one, and shorter ones keep more groups busy.
        block = team * scan_each
        span = block * (16 if team == 1 else 1 if 8 * block < columns < 1024 * block else 8)
    else:
        span = team * _LONGEST_RUN // 2
    span = max(1, min(span, columns))
    return Cut(span, max(1, divide_up(columns, span)), is_across, team)


def _team(engine: Engine, terms: int) -> int:
    return min(engine.tuning.group, power_of_two_from(terms // 8))


def _merging(engine: Engine, columns: int, rows: int) -> Cut:
    """For two axes that are reduced, and that strides keep apart: a window of a grid."""
    width = team = _CPU_LANES
    if not engine.tuning.is_cpu:
        width, team = (
            _team(engine, max(columns, min(8 * columns, 256))),
            _team(engine, columns * rows),
        )
    width, run = min(width, team), _LONGEST_RUN // (1 if engine.tuning.is_cpu else 2)
    span = min(columns, width * run)
    height = run // divide_up(span, width) * (team // width)
    return Cut(span, divide_up(columns, span), False, team, height, width)


@memoized
def _total_bytes(fold: Fold) -> int:
    """No less than the size of `xp_total`, however it is padded."""
    sizes = [neutral.dtype.itemsize for neutral in fold.neutral]
    return sum(divide_up(size, min(max(sizes), 16)) * min(max(sizes), 16) for size in sizes)


def _scan_sizes(engine: Engine, fold: Fold) -> tuple[int, int]:
    """The work-items in a group and the terms for each, as far as local memory holds them."""
    room = engine.tuning.local_bytes * 5 // 9 // _total_bytes(fold)
    if room < 3:
        raise ValueError(f"a total of {_total_bytes(fold)} bytes is too large to reduce or scan")
    group = min(engine.tuning.group, 1 << (room // 3).bit_length() - 1)
    return group, min(room // group - 2, 12) - 1 | 1


def _pass(
    engine: Engine,
    file: str,
    body: Body,
    space: Space,
    cut: Cut,
    given: int,
    made: Sequence[Form],
    only_totals: bool = False,
) -> Plan:
    assert body.fold
    rendering, is_scan = render(body), file == "scan.cl"
    rows, outer = space.row.extent, math.prod(axis.extent for axis in space.outer)
    defines = {"IS_CPU": int(engine.tuning.is_cpu)}
    defines |= {"TOTALS": int(only_totals)} if is_scan else {"MERGES": int(bool(cut.height))}
    if engine.tuning.is_cpu:
        lanes = 1 if is_scan else _CPU_LANES
        height = cut.height or divide_up(_CPU_TASK, cut.span)
        if cut.is_across:
            # Longer runs are read faster, as long as there are chunks enough to share out.
            widest = _CPU_ROWS * (1 if is_scan else 4)
            most = STAGED_RUN if rendering.has_stages else widest
            lanes = max(1, min(most, 8 * widest // _total_bytes(body.fold)))
            height = lanes if cut.chunks * outer >= 16 else min(lanes, _CPU_ROWS)
        defines |= {"ACROSS": int(cut.is_across), "LANES": lanes, "RUN": max(lanes, STAGED_RUN)}
        sizes = (cut.chunks, divide_up(rows, height), outer)
        template = Template(("tasks.cl", file), defines, (cut.span, height), sizes, (1, 1, 1))
    else:
        group, each = _scan_sizes(engine, body.fold)
        defines |= {"GROUP": group, "EACH": each if is_scan else unrolling(rendering, 8)}
        team, height = min(cut.team, group), cut.height or 1
        tiers, width = divide_up(rows, height), min(cut.width or team, team)
        tasks = tiers * cut.chunks * outer
        arguments = [cut.span, cut.chunks, tiers, tasks, team.bit_length() - 1]
        arguments += [] if is_scan else [height, width.bit_length() - 1]
        size = divide_up(tasks * team, group) * group
        template = Template(("tasks.cl", file), defines, tuple(arguments), (size,), (group,))
    return launcher(engine, rendering, space, template, given, made)
