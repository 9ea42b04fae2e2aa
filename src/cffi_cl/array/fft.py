"""Discrete Fourier transforms, as in `numpy.fft`: of any length, along any axes.

GPUs run generated kernels, which do not wait. A CPU device runs NumPy's transforms in place.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from cffi_cl._runtime.queue import Queue
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._fft.transforms import Kind, transform
from cffi_cl.array._functions.elementwise import Operand
from cffi_cl.array._functions.manipulation import roll
from cffi_cl.array._functions.ranges import arange
from cffi_cl.array._functions.statistical import deliver
from cffi_cl.array._functions.views import Axes
from cffi_cl.array._object.array_object import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

_Norm: TypeAlias = 'Literal["backward", "ortho", "forward"] | None'

_FFT, _IFFT = Kind("fft", is_inverse=False), Kind("ifft", is_inverse=True)
_RFFT = Kind("rfft", is_inverse=False, is_from_real=True)
_IRFFT = Kind("irfft", is_inverse=True, is_to_real=True)
_HFFT = Kind("hfft", is_inverse=False, is_to_real=True)
_IHFFT = Kind("ihfft", is_inverse=True, is_from_real=True)


class _OneAxis(Protocol):
    def __call__(
        self,
        a: Operand,
        n: int | None = None,
        axis: int = -1,
        norm: _Norm = None,
        out: Array | None = None,
    ) -> Array: ...


class _SeveralAxes(Protocol):
    def __call__(
        self,
        a: Operand,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = ...,
        norm: _Norm = None,
        out: Array | None = None,
    ) -> Array: ...


def _along(kind: Kind, x: Array, n: int | None, axis: int, norm: _Norm) -> Array:
    axis = normalize_axis_index(axis, x.ndim)
    if n is None:
        n = 2 * (x.shape[axis] - 1) if kind.is_to_real else x.shape[axis]
    if (n := operator.index(n)) < 1:
        raise ValueError(f"a transform needs at least one point, not {n}")
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'norm is "backward", "ortho" or "forward", not {norm!r}')
    return transform(kind, x, n, axis, norm or "backward")


def _one_axis(kind: Kind) -> _OneAxis:
    def function(
        a: Operand,
        n: int | None = None,
        axis: int = -1,
        norm: _Norm = None,
        out: Array | None = None,
    ) -> Array:
        return deliver(_along(kind, array_of(a, out), n, axis, norm), out)

    function.__name__ = function.__qualname__ = kind.name
    function.__doc__ = f"As `numpy.fft.{kind.name}`."
    return function


def _several_axes(last: Kind, suffix: str, usual: Sequence[int] | None) -> _SeveralAxes:
    others = _IFFT if last.is_inverse else _FFT

    def function(
        a: Operand,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = usual,
        norm: _Norm = None,
        out: Array | None = None,
    ) -> Array:
        x = array_of(a, out)
        if axes is None:
            axes = range(-(x.ndim if s is None else len(s)), 0)
        if s is not None and len(s) != len(axes):
            raise ValueError(f"s={s} and axes={axes} must be equally long")
        extents = [x.shape[normalize_axis_index(axis, x.ndim)] for axis in axes]
        if s is not None:
            extents = [whole if n == -1 else n for whole, n in zip(extents, s, strict=True)]
        elif last.is_to_real:
            extents[-1] = 2 * (extents[-1] - 1)
        steps = [(others, n, axis) for n, axis in zip(extents, axes, strict=True)]
        if last is not others:
            steps[-1] = (last, extents[-1], axes[-1])
        for kind, n, axis in steps if last.is_to_real else reversed(steps):
            x = _along(kind, x, n, axis, norm)
        return deliver(x, out)

    function.__name__ = function.__qualname__ = last.name + suffix
    function.__doc__ = f"As `numpy.fft.{last.name}{suffix}`."
    return function


fft = _one_axis(_FFT)
ifft = _one_axis(_IFFT)
rfft = _one_axis(_RFFT)
irfft = _one_axis(_IRFFT)
hfft = _one_axis(_HFFT)
ihfft = _one_axis(_IHFFT)
fft2 = _several_axes(_FFT, "2", (-2, -1))
ifft2 = _several_axes(_IFFT, "2", (-2, -1))
rfft2 = _several_axes(_RFFT, "2", (-2, -1))
irfft2 = _several_axes(_IRFFT, "2", (-2, -1))
fftn = _several_axes(_FFT, "n", None)
ifftn = _several_axes(_IFFT, "n", None)
rfftn = _several_axes(_RFFT, "n", None)
irfftn = _several_axes(_IRFFT, "n", None)


def fftfreq(
    n: int, d: float = 1.0, device: Queue | None = None, *, dtype: DTypeLike | None = None
) -> Array:
    """As `numpy.fft.fftfreq`, with the standard's `dtype`."""
    places = arange(operator.index(n), device=device)
    return _frequencies(places - n * (places > (n - 1) // 2), n, d, dtype)


def rfftfreq(
    n: int, d: float = 1.0, device: Queue | None = None, *, dtype: DTypeLike | None = None
) -> Array:
    """As `numpy.fft.rfftfreq`, with the standard's `dtype`."""
    return _frequencies(arange(operator.index(n) // 2 + 1, device=device), n, d, dtype)


def _frequencies(cycles: Array, n: int, d: float, dtype: DTypeLike | None) -> Array:
    if n < 0:
        raise ValueError(f"n cannot be {n}")
    result = cycles * (1.0 / (n * d))
    return result if dtype is None else result.astype(dtype, copy=False)


def fftshift(x: Operand, axes: Axes | None = None) -> Array:
    """As `numpy.fft.fftshift`."""
    return _shifted(array_of(x), axes, 1)


def ifftshift(x: Operand, axes: Axes | None = None) -> Array:
    """As `numpy.fft.ifftshift`."""
    return _shifted(array_of(x), axes, -1)


def _shifted(x: Array, axes: Axes | None, direction: int) -> Array:
    chosen = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim, None, True)
    return roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], chosen)


def __dir__() -> list[str]:
    return __all__
