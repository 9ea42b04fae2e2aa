"""Tells whether a setting's results are those of the reference."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from cffi_cl._memory.host.dtypes import has_padding_lane
from cffi_cl._memory.host.ndarrays import HostArray

_RELATIVE = {16: 1e-2, 32: 1e-4, 64: 1e-9}
"""By the bits of a real. They leave room for a long sum in another order."""
_SAMPLE = 10_000


def difference(
    name: str, got: HostArray, expected: HostArray, rtol: float | None, atol: float | None
) -> str:
    """How two arrays differ, in a few words; empty if they agree."""
    if got.size != expected.size:
        raise ValueError(f"`{name}` has the shape {got.shape}, and its reference {expected.shape}")
    if len(got.dtype.names or ()) != len(expected.dtype.names or ()):
        raise TypeError(f"`{name}` is of {got.dtype}, and its reference of {expected.dtype}")
    expected = expected.reshape(got.shape)
    if got.dtype.names:
        found = (difference(f"{name}.{f}", a, b, rtol, atol) for f, a, b in _fields(got, expected))
        return next(filter(None, found), "")
    with np.errstate(all="ignore"):  # Memory that no kernel writes may hold any bits.
        agrees = got == expected
        if got.dtype.kind in "fc" and not agrees.all():
            rtol = _RELATIVE[np.finfo(got.dtype).bits] if rtol is None else rtol
            atol = rtol * _typical(expected) if atol is None else atol
            agrees = np.isclose(got, expected, rtol, atol, equal_nan=True)
    if agrees.all():
        return ""
    first = np.unravel_index(agrees.argmin(), got.shape)
    return (
        f"{name}[{', '.join(map(str, first))}] is {got[first]!s}, not {expected[first]!s} "
        f"({got.size - np.count_nonzero(agrees)} of {got.size} differ)"
    )


def _fields(got: HostArray, expected: HostArray) -> Iterator[tuple[str, HostArray, HostArray]]:
    """Without a 3-vector's fourth lane, which holds anything. PyOpenCL's call it `padding0`."""
    for ours, theirs in zip(got.dtype.names or (), expected.dtype.names or (), strict=True):
        if has_padding_lane(got.dtype[ours]):
            yield ours, got[ours][..., :3], expected[theirs][..., :3]
        elif ours != "padding0":
            yield ours, got[ours], expected[theirs]


def _typical(array: HostArray) -> float:
    """A sum that cancels to nearly 0 is as inexact as its neighbours, so their size counts."""
    sample = np.abs(array.flat[:: array.size // _SAMPLE + 1])
    finite = sample[np.isfinite(sample)]
    return float(np.median(finite)) if finite.size else 0.0
