"""Tells whether a setting's results are those of the reference."""

from __future__ import annotations

import numpy as np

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
    expected = expected.reshape(got.shape)
    if got.dtype.names:
        fields = zip(got.dtype.names, expected.dtype.names or (), strict=True)
        found = (difference(f"{name}.{f}", got[f], expected[g], rtol, atol) for f, g in fields)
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


def _typical(array: HostArray) -> float:
    """A sum that cancels to nearly 0 is as inexact as its neighbours, so their size counts."""
    sample = np.abs(array.flat[:: array.size // _SAMPLE + 1])
    finite = sample[np.isfinite(sample)]
    return float(np.median(finite)) if finite.size else 0.0
