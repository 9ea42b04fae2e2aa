"""Cuts a transform of a length without large prime factors into launches of fft.cl.

A launch is a pass over the array, and has stages that meet in local memory. A kernel is built for
the length of its pass and for its kind of layout; direction, scale and strides are arguments.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler.launching import Fixed
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.array import Form
from cffi_cl.array._core.engine import Engine
from cffi_cl.array._core.layout import Ints, divide_up, reshaped_strides
from cffi_cl.array._fft.butterflies import butterfly, literal, series

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)
_LARGEST_RADIX = 16
_HELD_BYTES = 256
"""What a work-item may keep in registers."""
_RUN_BYTES = 32
"""Where a line's elements are far apart, a work-group takes at least this much across lines."""
_LOCAL_BYTES = 48 << 10


class Transform(NamedTuple):
    """A forward transform along one axis, with what is done to its operand and to its result."""

    axis: int
    length: int
    mirrors: int = 0
    """If not 0, the operand is the first half of a Hermitian sequence of this length."""
    conjugates_operand: bool = False
    conjugates_result: bool = False
    scale: float = 1.0
    weights: int = 0
    """1 multiplies the operand by one vector, and 2 the result by another's conjugate."""
    most_given: int | None = None
    """Elements of the operand beyond this count are taken as zeros."""


def is_smooth(length: int) -> bool:
    """Whether there are butterflies for all of its prime factors."""
    return pow(math.prod(_PRIMES), length.bit_length(), length) == 0


@functools.lru_cache(maxsize=4096)
def _factors(length: int, most: int) -> Ints:
    """As few and as equal as can be, the largest first. Only a prime may be above `most`."""
    if length <= most or length in _PRIMES:
        return (length,)
    choices = [
        sorted((first, *_factors(length // first, most)), reverse=True)
        for first in {*range(2, most + 1), *_PRIMES}
        if not length % first
    ]
    return tuple(min(choices, key=lambda factors: (len(factors), factors)))


def three_strides(form: Form, axis: int) -> Ints | None:
    """The strides of what is before an axis, of the axis, and of what is after it, if there are."""
    shape = form.shape
    three = (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
    return reshaped_strides(shape, form.strides, three)


def shared_defines(real: DType, index: DType) -> dict[str, object]:
    is_double = dtypes.is_double(real)
    return {
        "R": dtypes.c_name(real),
        "T": dtypes.c_name(real) + "2",
        "INDEX": dtypes.c_name(index),
        "UNSIGNED": dtypes.unsigned(index.itemsize),
        "HALF_PI": literal(math.pi / 2, is_double),
        "SINE(square)": series(1, is_double),
        "COSINE(square)": series(0, is_double),
    }


def _local_bytes(engine: Engine) -> int:
    """Less a little, which a compiler may want for itself."""
    return min(engine.queue.device.local_mem_size, _LOCAL_BYTES) - 64


def plan(source: Form, target: Form, how: Transform) -> Callable[..., Array]:
    """A function of an array of the form `source`, and of the two vectors if there are weights."""
    engine, axis, real = source.engine, how.axis, dtypes.real_part(target.dtype)
    pair = np.result_type(real, np.complex64)
    # Real and imaginary parts take turns in local memory, where gaps add up to a quarter.
    capacity = min(
        engine.tuning.group * _HELD_BYTES // pair.itemsize,
        _local_bytes(engine) * 4 // 5 // real.itemsize,
    )
    is_one_run = math.prod(source.shape[axis + 1 :]) == 1 and how.length <= capacity
    most = capacity if is_one_run else capacity * pair.itemsize // _RUN_BYTES
    lengths = _factors(how.length, max(most, 2))
    shape = (*source.shape[:axis], how.length, *source.shape[axis + 1 :])
    forms = [source, *[engine.form(pair, shape) for _ in lengths[1:]], target]
    passes = [
        _pass(forms[at], forms[at + 1], how, length, math.prod(lengths[:at]))
        for at, length in enumerate(lengths)
    ]

    def run(x: Array, *weights: Array) -> Array:
        for one_pass in passes:
            x = one_pass(x, weights)
        return x

    return run


def _pass(source: Form, target: Form, how: Transform, length: int, span: int) -> Any:
    engine, axis, real = source.engine, how.axis, dtypes.real_part(target.dtype)
    is_first, is_last = span == 1, span * length == how.length
    outer, inner = math.prod(source.shape[:axis]), math.prod(source.shape[axis + 1 :])
    parts = how.length // length
    lines = outer * parts * inner
    reach = max(lines * length, source.reach[1] - source.reach[0])
    index = engine.tuning.index_type(reach)
    geometry, together, items = _geometry(engine, real, length, inner * parts > 1)
    kernels = Fixed(
        engine,
        "fft.cl",
        **shared_defines(real, index),
        **geometry,
        STORES_ACROSS=int(inner * span > 1),
        IS_LATER_PASS=int(not is_first),
        IS_FROM_REAL=int(source.dtype.kind == "f"),
        IS_TO_REAL=int(target.dtype.kind == "f"),
        IS_MIRRORED=int(is_first and how.mirrors > 0),
        IS_WEIGHTED=int(how.weights > 0),
    )
    given = min(source.shape[axis], (is_first and how.most_given) or how.length)
    sizes = (lines, inner, parts, span, *(three_strides(source, axis) or ()), given, how.mirrors)
    signs = [is_first and how.conjugates_operand, is_last and how.conjugates_result]
    reals = (*[-1 if is_negative else 1 for is_negative in signs], how.scale**is_last, 1 / span)
    numbers = [
        *map(index.type, (*sizes, target.shape[axis], how.weights & (is_first + 2 * is_last))),
        *map(real.type, reals),
    ]
    group = (together * items,)
    size = (divide_up(lines, together) * group[0],)

    def run(x: Array, weights: tuple[Array, ...]) -> Array:
        y = target.empty()
        before, after = weights or (x, x)  # Not null, which some drivers refuse.
        kernels.launch("xp_fft", x, y, before, after, *numbers, global_size=size, local_size=group)
        return y

    return run


def _geometry(
    engine: Engine, real: DType, length: int, is_across: bool
) -> tuple[dict[str, object], int, int]:
    """The defines that lay out a work-group, its count of lines, and the work-items on each."""
    # With a single stage a work-item would have a line to itself, far from its neighbour's.
    radices = _factors(length, min(_LARGEST_RADIX, max(length // 2, 4)))
    steps, pitch = [f"LOAD({radices[0]})"], length
    for at, radix in enumerate(radices):
        done = math.prod(radices[:at])
        steps.append(f"STAGE({radix}, {done})")
        if at + 1 < len(radices):
            gap = done if radix % 2 == 0 and done < 32 else 0
            pitch = max(pitch, length + length // (done * radix) * gap)
            steps += ["AFTER_READS"] if at else []
            steps.append(f"EXCHANGE({radix}, {done}, {gap}, {radices[at + 1]})")
    steps.append(f"STORE({radices[-1]})")
    pitch = (pitch | is_across) if len(radices) > 1 else 1
    group, room = engine.tuning.group, _local_bytes(engine) // (pitch * real.itemsize)
    fewest = _RUN_BYTES // (2 * real.itemsize) if is_across else 1
    items = min(length // radices[0], engine.wide_group // fewest)
    lines = min(max((group if is_across else group // 2) // items, fewest), room)
    lines = 1 << lines.bit_length() - 1 if is_across else lines
    is_double = dtypes.is_double(real)
    defines = {
        "LENGTH": length,
        "LINES": lines,
        "ITEMS": items,
        "PITCH": pitch,
        "HELD": max(divide_up(length // radix, items) * radix for radix in radices),
        "LOADS_ACROSS": int(is_across),
        "BUTTERFLIES": " ".join(butterfly(radix, is_double) for radix in sorted({*radices})),
        "STEPS": " ".join(steps),
    }
    return defines, lines, items
