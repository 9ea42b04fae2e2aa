"""Launches factorize.cl on batches of matrices, which have three axes and are not empty.

Matrices that fit a tile take one launch. Larger ones take a few for each block of columns.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.linalg import LinAlgError

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler import library
from cffi_cl.array._compiler.launching import Fixed
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.engine import Engine, Plan
from cffi_cl.array._core.layout import Ints, divide_up, power_of_two_from
from cffi_cl.array._functions.creation import zeros_like
from cffi_cl.array._numpy.operands import refuse

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

_LARGEST_SIDE = 32
_SMALL_GROUP = 64
"""Teams on matrices of their own wait for each other at barriers, so a group has few."""
_SPAN = 64
"""A small matrix is factorized again for each so many right sides."""


class _Kernels(NamedTuple):
    launch: Callable[..., None]
    side: int
    teams: int
    chunk: int
    """The right sides that a team solves for at once."""
    panel_group: int
    edge: int
    """A work-group of the update has this many squared work-items, with 4 by 4 elements each."""

    def in_teams(self, name: str, groups: Ints, *values: Any) -> None:
        self.in_groups(name, self.side * self.teams, groups, *values)

    def in_groups(self, name: str, group: int, groups: Ints, *values: Any) -> None:
        size = (groups[0] * group, groups[1])
        self.launch(name, *values, global_size=size, local_size=(group, 1))

    def update(self, c: Array, a: Array, starts: Ints, height: int, width: int, depth: int) -> None:
        if height > 0 and width > 0:
            (count, lines, n), tile = c.shape, 4 * self.edge
            groups = (count * divide_up(width, tile), divide_up(height, tile))
            sizes = (n, lines, height, width, depth)
            self.in_groups("xp_update", self.edge**2, groups, c, a, *starts, *sizes)


def _kernels(x: Array, job: str, n: int, has_many_sides: bool = False) -> _Kernels:
    """For the queue and dtype of `x`, and matrices of `n` rows. `job` is one of factorize.cl's."""
    engine = x._engine
    choice = (x.dtype, job, min(n, _LARGEST_SIDE + 1), has_many_sides)
    key = (_kernels, *choice, engine.tuning.group)
    plan = engine.plans.get(key) or engine.add_plan(key, lambda: _plan(engine, *choice))
    kernels: _Kernels = plan()
    return kernels


def _plan(engine: Engine, dtype: DType, job: str, n: int, has_many_sides: bool) -> Plan:
    room = engine.tuning.local_bytes // dtype.itemsize
    panel_group = min(engine.wide_group, power_of_two_from(room // 16 + 1))
    group = min(engine.tuning.group, panel_group)

    def most_teams(side: int) -> int:
        """Beside its tile, a team keeps up to ten columns of pivots and solved rows."""
        return min(group // side, room // (side * (side + 10)))

    fewest = 2 if job == "C" else 1
    side = next((side for side in (_LARGEST_SIDE, 16, 8) if most_teams(side) >= fewest), 4)
    is_blocked, side = n > side, min(side, max(power_of_two_from(n), 4))
    teams = max(min(most_teams(side), _SMALL_GROUP // side), fewest)
    chunk = min(side, 8, 64 // dtype.itemsize) if has_many_sides else 1
    if is_blocked and job == "S":  # These teams share a tile.
        job, teams, chunk = "P", group // side, 2
    edge = 1 << (group.bit_length() - 1) // 2
    depth = next((depth for depth in (16, 8, 4) if 2 * depth * (4 * edge + 1) < room), 2)
    real = dtypes.real_part(dtype)
    kernels = Fixed(
        engine,
        "factorize.cl",
        JOB=repr(job),
        T=dtypes.c_name(dtype),
        R=dtypes.c_name(real),
        LOG_2="M_LN2" if dtypes.is_double(real) else "M_LN2_F",
        IS_BLOCKED=int(is_blocked),
        SIDE=side,
        TEAMS=teams,
        CHUNK=chunk,
        SPAN=_SPAN,
        GROUP=panel_group,
        EDGE=edge,
        SLICE=depth,
        **_arithmetic(dtype),
    )
    made = _Kernels(kernels.launch, side, teams, chunk, panel_group, edge)
    return lambda: made


def _arithmetic(dtype: DType) -> dict[str, object]:
    """Complex numbers are multiplied and divided by the elementwise operations' functions."""
    if dtype.kind != "c":
        return {"IS_COMPLEX": 0}
    names = ("multiply", "divide")
    text = " ".join(part.ahead for name in names for part in library.definitions(name, dtype))
    spellings = {name.upper(): library.name_of(name, dtype) for name in names}
    return {"IS_COMPLEX": 1, "COMPLEX_FUNCTIONS": " ".join(text.split()), **spellings}


def _strided(x: Array) -> tuple[Any, ...]:
    return (x, *x._form.strides)


def cholesky(a: Array) -> Array:
    """The lower factors, from the lower triangles."""
    engine, (count, n, _) = a._engine, a.shape
    kernels, failed = _kernels(a, "C", n), engine.empty(dtypes.BOOL, (count,))
    side = kernels.side
    if n <= side:
        factor, groups = engine.empty(a.dtype, a.shape), (divide_up(count, kernels.teams), 1)
        kernels.in_teams("xp_cholesky", groups, *_strided(a), factor, failed, count, n, 0)
    else:
        rest, factor = a.copy(), zeros_like(a)
        operands = (*_strided(rest), factor, failed, count, n)
        for start in range(0, n, side):
            end = start + side
            groups = (count, max(divide_up(n - end, side * (kernels.teams - 1)), 1))
            kernels.in_teams("xp_cholesky", groups, *operands, start)
            starts = (end * n + end, end * n + start, end * n + start)
            kernels.update(rest, factor, starts, n - end, n - end, side)
    refuse(failed, "Matrix is not positive definite", LinAlgError)
    return factor


def solve(a: Array, b: Array) -> Array:
    solution, _, failed = _eliminate(a, b)
    refuse(failed, "Singular matrix", LinAlgError)
    return solution


def determinants(a: Array, shape: Ints) -> tuple[Array, Array, Array]:
    """The determinants, their signs and the logarithms of their sizes, in arrays of `shape`."""
    engine, (count, n, _) = a._engine, a.shape
    diagonal, kernels = _eliminate(a, a[..., :0])[1], _kernels(a, "D", 1)
    product, sign, logarithm = (
        engine.result_form(dtype, shape).empty()
        for dtype in (a.dtype, a.dtype, dtypes.real_part(a.dtype))
    )
    groups = (divide_up(count, kernels.side * kernels.teams), 1)
    kernels.in_teams("xp_determinant", groups, diagonal, product, sign, logarithm, count, n)
    return product, sign, logarithm


def _eliminate(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """The solutions; the pivots, if `b` has no columns; and which matrices are singular."""
    engine, (count, n, m) = a._engine, b.shape
    kernels, failed = _kernels(a, "S", n, m > 1), engine.empty(dtypes.BOOL, (count,))
    diagonal, side = engine.empty(a.dtype, (count, n)), kernels.side
    if n <= side:
        solution, spans = engine.empty(a.dtype, b.shape), max(divide_up(m, _SPAN), 1)
        operands = (*_strided(a), *_strided(b), solution, diagonal, failed, count, n, m, spans)
        kernels.in_teams("xp_solve", (divide_up(count * spans, kernels.teams), 1), *operands)
        return solution, diagonal, failed
    # By columns, along which pivots are sought. The right sides are eliminated with the matrix.
    columns = n + m
    w, pivots = (
        engine.empty(a.dtype, (count, columns, n)),
        engine.empty(dtypes.INT32, (count, side)),
    )
    w[:, :n], w[:, n:] = a.mT, b.mT

    def substitute(start: int, first: int, rows: range, is_upper: bool) -> None:
        """Solve a block of rows in the columns from `first` on, and take it out of other rows."""
        if first < columns:
            groups = (count, divide_up(columns - first, kernels.teams * kernels.chunk))
            place = (n, columns, start, first, int(is_upper))
            kernels.in_teams("xp_substitute", groups, w, pivots, *place)
            starts = (first * n + rows.start, first * n + start, start * n + rows.start)
            kernels.update(w, w, starts, columns - first, len(rows), min(side, n - start))

    for start in range(0, n, side):
        operands = (w, pivots, diagonal, failed, n, columns, start)
        kernels.in_groups("xp_panel", kernels.panel_group, (count, 1), *operands)
        end = min(start + side, n)
        substitute(start, end, range(end, n), is_upper=False)
    for start in reversed(range(0, n, side)):
        substitute(start, n, range(start), is_upper=True)
    return w[:, n:].mT.copy(), diagonal, failed
