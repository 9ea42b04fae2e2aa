"""Writes the array kernels of every family, as they are made for a GPU, for .ci/ocloc.

Any device will do: nothing is built or launched.
"""

import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl.array._core.dtypes import Rules
from cffi_cl.array._core.engine import Engine, engine_of
from cffi_cl.array._core.tuning import Tuning
from cffi_cl.array._fusion import calls
from cffi_cl.array._linalg import elimination

UFUNCS = {f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}


@xp.fuse
def every_ufunc(x: xp.Array) -> list[Any]:
    def is_defined(ufunc: np.ufunc) -> bool:
        return x.dtype.char * ufunc.nin in [types.partition("->")[0] for types in ufunc.types]

    return [f(*[x] * f.nin) for f in sorted(UFUNCS, key=repr) if is_defined(f)]


def use_every_family(real: str) -> None:
    for dtype in (real, real.upper(), "L"):
        every_ufunc(xp.empty(9, dtype))
    x, whole = xp.empty((600, 600), real), xp.empty((600, 600), np.int64)
    xp.fuse(lambda a, n: [(a.T + n).astype("e"), n < a, n == 0.5j, n.round(-2)])(x, whole)
    xp.fuse(lambda a, n: [a.argmax(), a.sum(), n.mean()])(x, whole)
    x.ravel().cumsum()
    x[x > 0]
    x[whole[0]] = x[0, whole[0]].max()
    x[whole[0]] = x
    np.add.at(x[0], whole[0], 1)
    xp.searchsorted(whole[0], x)
    xp.argsort(x.ravel())
    xp.sort(whole.astype(np.uint8))
    x @ x.T
    for bins in (9, 99_999):
        xp.histogram(x, bins, (0, 1), weights=x)
        xp.histogram(whole, bins, (0, 1), weights=whole)
    xp.median(x)
    rng = xp.random.default_rng(0)
    rng.gamma(2, size=9)
    rng.binomial(9, 0.5, 9)
    whole @ whole
    xp.fft.irfft2(xp.fft.rfft2(x, (600, 37), (0, 1)))
    with mock.patch.object(elimination, "refuse"):
        for matrices in (x, x[:9, :9] * 1j):
            xp.linalg.solve(xp.linalg.cholesky(matrices), matrices)
            xp.linalg.det(matrices)
    xp.fuse(lambda _, r: [r.normal(size=9), r.integers(7, size=9)])(x, xp.random.default_rng(0))
    pair = cl.struct_dtype("Pair", {"low": "float", "count": "long"})
    combine = "(Pair){fmin(a.low, b.low), a.count + b.count}"
    for kind in (xp.ReductionKernel, xp.ScanKernel):
        kind(combine, neutral="(Pair){INFINITY, 0}", dtype=pair)(xp.empty(99, pair))


def main(folder: Path, has_fp64: bool) -> None:
    engine = engine_of(None)
    engine.rules = Rules(has_fp64)
    engine.tuning = Tuning(False, False, 256, 32 << 10, 256, engine.rules)
    engine.clear()
    sources: dict[str, str] = {}

    def note(_: Engine, source: str, name: str, *__: object) -> Any:
        sources[source] = name
        return lambda *_, **__: None

    # Whatever is read back, such as a count, is 1.
    one = mock.patch.object(xp.Array, "_one", lambda _: np.ones((), int))
    with mock.patch.object(Engine, "kernel", note), mock.patch.object(calls, "replay_of"), one:
        use_every_family("d" if has_fp64 else "f")
    folder.mkdir()
    defines = (
        "#define XP_INLINE static inline __attribute__((always_inline))\n#define XP_NEW_BLOCK\n"
    )
    for number, (source, name) in enumerate(sources.items()):
        (folder / f"{number}_{name}.cl").write_text(defines + source, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), has_fp64="--without-fp64" not in sys.argv)
