"""Linear algebra, as in `numpy.linalg`, on matrices or on batches of them.

Norms, `cholesky`, `solve`, `inv` and determinants run on the device. Eigenvalues, singular values
and QR are NumPy's, computed on the host, and come back as device arrays.
"""

from numpy.linalg import LinAlgError

from cffi_cl.array._functions.linear_algebra import matmul, tensordot, vecdot
from cffi_cl.array._functions.views import matrix_transpose
from cffi_cl.array._linalg.decompositions import (
    cond,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    lstsq,
    matrix_rank,
    pinv,
    qr,
    svd,
    svdvals,
)  # fmt: skip
from cffi_cl.array._linalg.norms import matrix_norm, norm, vector_norm
from cffi_cl.array._linalg.products import cross, diagonal, multi_dot, outer, trace
from cffi_cl.array._linalg.systems import (
    cholesky,
    det,
    inv,
    matrix_power,
    slogdet,
    solve,
    tensorinv,
    tensorsolve,
)  # fmt: skip

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals",
    "eigvalsh", "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd",
    "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace", "vecdot", "vector_norm",
]  # fmt: skip


def __dir__() -> list[str]:
    return __all__
