"""Chooses how a transform along one axis is done: by NumPy, in passes, or as a convolution."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl.array._compiler.launching import Fixed
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.array import Form
from cffi_cl.array._core.host_routines import is_in_place, run_on_host
from cffi_cl.array._core.layout import divide_up, power_of_two_from
from cffi_cl.array._fft import passes
from cffi_cl.array._fft.passes import Transform
from cffi_cl.array._functions.creation import zeros

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array


class Kind(NamedTuple):
    name: str
    """NumPy's."""
    is_inverse: bool
    is_from_real: bool = False
    is_to_real: bool = False


def transform(kind: Kind, x: Array, length: int, axis: int, norm: str) -> Array:
    """`axis` is not negative, and `length` is positive."""
    engine = x._form.engine

    def attempt() -> Array:
        key = (transform, kind, x._form, length, axis, norm, engine.tuning.group)
        plan = engine.plans.get(key) or engine.add_plan(
            key, lambda: _plan(kind, x._form, length, axis, norm)
        )
        result: Array = plan(x)
        return result

    return engine.fitting(attempt)


def _plan(kind: Kind, source: Form, length: int, axis: int, norm: str) -> Callable[[Array], Array]:
    engine = source.engine
    if kind.is_from_real and source.dtype.kind == "c":
        raise TypeError(f"{kind.name} takes real numbers, not {source.dtype}; take .real")
    own = engine.rules.result_type(source.dtype, 1.0)
    operand = dtypes.for_arithmetic(own)
    pair = np.result_type(operand, np.complex64)
    kept = length // 2 + 1 if kind.is_from_real else length
    target = _resized(source, axis, kept, dtypes.real_part(pair) if kind.is_to_real else pair)
    if not (source.size and target.size):
        return lambda x: zeros(target.shape, target.dtype, device=engine.queue)
    if kind.is_to_real and own == dtypes.HALF:
        return lambda x: transform(kind, x.astype(operand), length, axis, norm).astype(own)
    is_on_host = is_in_place(engine)
    if operand != source.dtype or not (is_on_host or passes.three_strides(source, axis)):
        return lambda x: transform(kind, x.astype(operand), length, axis, norm)
    if is_on_host:
        return functools.partial(_on_host, getattr(np.fft, kind.name), target, length, axis, norm)
    is_scaled = kind.is_inverse == (norm == "backward")
    how = Transform(
        axis,
        length,
        mirrors=length if kind.is_to_real else 0,
        conjugates_operand=kind.is_inverse,
        conjugates_result=kind.is_inverse,
        scale=1 / math.sqrt(length) if norm == "ortho" else 1 / length**is_scaled,
    )
    return (passes.plan if passes.is_smooth(length) else _convolution)(source, target, how)


def _resized(form: Form, axis: int, extent: int, dtype: DType) -> Form:
    return form.engine.form(dtype, (*form.shape[:axis], extent, *form.shape[axis + 1 :]))


def _on_host(
    function: Callable[..., object], target: Form, length: int, axis: int, norm: str, x: Array
) -> Array:
    def routine(operand: HostArray, out: HostArray) -> None:
        function(operand, length, axis, norm, out)

    result = target.empty()
    run_on_host(routine, [x], [result])
    return result


def _convolution(source: Form, target: Form, how: Transform) -> Callable[[Array], Array]:
    """Bluestein's way, for any length: a convolution with a chirp, by longer transforms.

    The chirp and its spectrum are made in each call, so that a fused call can be replayed.
    """
    engine, axis, length = source.engine, how.axis, how.length
    real = dtypes.real_part(target.dtype)
    pair = np.result_type(real, np.complex64)
    step = power_of_two_from(2 * length - 1) // 8  # Few lengths, and so few builds.
    padded = divide_up(2 * length - 1, step) * step
    line, spectrum = engine.form(pair, (padded,)), _resized(source, axis, padded, pair)
    defines = passes.shared_defines(real, engine.tuning.index_type(padded))
    chirps, unit = Fixed(engine, "fft.cl", **defines), real.type(0.5 / length)
    group = (min(step, engine.tuning.group),)
    of_chirp = passes.plan(line, line, Transform(0, padded))
    first = Transform(
        axis, padded, how.mirrors, how.conjugates_operand, weights=1, most_given=length
    )
    there = passes.plan(source, spectrum, first)
    # The inverse transform is the conjugate of that of the conjugate.
    second = Transform(axis, padded, 0, True, not how.conjugates_result, how.scale / padded, 3)
    back = passes.plan(spectrum, target, second)

    def run(x: Array) -> Array:
        chirp = line.empty()
        chirps.launch("xp_chirp", chirp, length, unit, global_size=(padded,), local_size=group)
        return back(there(x, chirp, chirp), of_chirp(chirp), chirp)

    return run
