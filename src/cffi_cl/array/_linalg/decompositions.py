"""What NumPy's LAPACK does on the host: eigenvalues, singular values and QR. All of it waits."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._core import transfer
from cffi_cl.array._core.host_routines import by_numpy
from cffi_cl.array._functions.elementwise import Operand, where
from cffi_cl.array._functions.statistical import count_nonzero
from cffi_cl.array._linalg.operands import alike, matrices, real_of
from cffi_cl.array._object.array_object import Array


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _on_copies(function: Callable[..., Any], *inputs: Array) -> list[Array]:
    """For results whose dtypes or shapes depend on the data."""
    found = function(*map(transfer.download, inputs))
    values = found if isinstance(found, tuple) else [found]
    return [transfer.upload(inputs[0]._engine, np.asarray(value)) for value in values]


def eig(a: Operand) -> EigResult:
    """As `numpy.linalg.eig`."""
    return EigResult(*_on_copies(np.linalg.eig, matrices(a, is_square=True)))


def eigvals(a: Operand) -> Array:
    """As `numpy.linalg.eigvals`."""
    return _on_copies(np.linalg.eigvals, matrices(a, is_square=True))[0]


def lstsq(a: Operand, b: Operand, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """As `numpy.linalg.lstsq`."""
    x, residuals, rank, s = _on_copies(
        functools.partial(np.linalg.lstsq, rcond=rcond), *alike(a, b)
    )
    return x, residuals, rank, s


def eigh(a: Operand, UPLO: str = "L") -> EighResult:
    """As `numpy.linalg.eigh`."""
    x = matrices(a, is_square=True)
    results = (real_of(x), x.shape[:-1]), (x.dtype, x.shape)
    return EighResult(*by_numpy(np.linalg.eigh, [x], *results, UPLO=UPLO))


def eigvalsh(a: Operand, UPLO: str = "L") -> Array:
    """As `numpy.linalg.eigvalsh`."""
    x = matrices(a, is_square=True)
    return by_numpy(np.linalg.eigvalsh, [x], (real_of(x), x.shape[:-1]), UPLO=UPLO)[0]


@overload
def qr(a: Operand, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: Operand, mode: Literal["r"]) -> Array: ...
@overload
def qr(a: Operand, mode: Literal["raw"]) -> tuple[Array, Array]: ...
def qr(a: Operand, mode: str = "reduced") -> Array | tuple[Array, Array]:
    """As `numpy.linalg.qr`, without the deprecated modes."""
    x = matrices(a)
    *batch, m, n = x.shape
    k = min(m, n)
    shapes: dict[str, list[tuple[int, ...]]] = {
        "reduced": [(m, k), (k, n)],
        "complete": [(m, m), (m, n)],
        "r": [(k, n)],
        "raw": [(n, m), (k,)],
    }
    if mode not in shapes:
        raise ValueError(f"mode is one of {list(shapes)}, not {mode!r}")
    results = [(x.dtype, (*batch, *shape)) for shape in shapes[mode]]
    first, *rest = by_numpy(np.linalg.qr, [x], *results, mode=mode)
    return first if mode == "r" else (first, rest[0]) if mode == "raw" else QRResult(first, *rest)


@overload
def svd(
    a: Operand,
    full_matrices: bool = True,
    compute_uv: Literal[True] = True,
    hermitian: bool = False,
) -> SVDResult: ...
@overload
def svd(
    a: Operand, full_matrices: bool = True, *, compute_uv: Literal[False], hermitian: bool = False
) -> Array: ...
def svd(
    a: Operand, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Array:
    """As `numpy.linalg.svd`."""
    x = matrices(a, is_square=hermitian)
    *batch, m, n = x.shape
    k = min(m, n)
    values = (real_of(x), (*batch, k))
    options = {"full_matrices": full_matrices, "compute_uv": compute_uv, "hermitian": hermitian}
    if not compute_uv:
        return by_numpy(np.linalg.svd, [x], values, **options)[0]
    left, right = ((m, m), (n, n)) if full_matrices else ((m, k), (k, n))
    results = (x.dtype, (*batch, *left)), values, (x.dtype, (*batch, *right))
    return SVDResult(*by_numpy(np.linalg.svd, [x], *results, **options))


def svdvals(x: Operand, /) -> Array:
    """As `numpy.linalg.svdvals`."""
    return svd(x, compute_uv=False)


def cond(x: Operand, p: float | str | None = None) -> Array:
    """As `numpy.linalg.cond`."""
    x = matrices(x)
    return by_numpy(np.linalg.cond, [x], (real_of(x), x.shape[:-2]), p=p)[0]


def _per_matrix(tolerance: Operand, x: Array) -> Array | float:
    """To broadcast against singular values."""
    return tolerance if isinstance(tolerance, int | float) else array_of(tolerance, x)[..., None]


def _cutoff(x: Array, values: Array, rtol: Operand | None) -> Array:
    """Singular values up to this count as zero. The first of them is the largest."""
    usual = max(x.shape[-2:]) * float(np.finfo(values.dtype).eps)
    return values[..., :1] * _per_matrix(usual if rtol is None else rtol, x)


def matrix_rank(
    A: Operand, tol: Operand | None = None, hermitian: bool = False, *, rtol: Operand | None = None
) -> Array:
    """As `numpy.linalg.matrix_rank`, but always an array."""
    if tol is not None and rtol is not None:
        raise ValueError("give tol or rtol, not both")
    x = array_of(A)
    if x.ndim < 2:
        return x.any().astype(x._engine.rules.integer)
    values = svd(x, compute_uv=False, hermitian=hermitian)
    cutoff = _cutoff(x, values, rtol) if tol is None else _per_matrix(tol, x)
    return count_nonzero(values > cutoff, axis=-1)


def pinv(
    a: Operand, rcond: Operand | None = None, hermitian: bool = False, *, rtol: Any = ...
) -> Array:
    """As `numpy.linalg.pinv`."""
    if rcond is not None and rtol is not ...:
        raise ValueError("give rcond or rtol, not both")
    x = matrices(a)
    u, values, vh = svd(x, full_matrices=False, hermitian=hermitian)
    cutoff = _cutoff(x, values, rcond if rcond is not None else 1e-15 if rtol is ... else rtol)
    return vh.mT.conj() @ (where(values > cutoff, 1 / values, 0)[..., None] * u.mT.conj())
