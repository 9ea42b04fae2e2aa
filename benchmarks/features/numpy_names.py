"""NumPy's functions beyond the standard, beside CuPy, or else NumPy."""

import functools

import numpy as np

import cffi_cl.array as xp
from benchmarks.harness import OURS, Bench, repeated

CALLS = {
    "median(singles)": 1,
    "median(doubles)": 1,
    "percentile(singles, [5, 95])": None,
    "histogram(singles, 100)[0]": 1,
    "histogram(doubles, 1000)[0]": 1,
    "histogram(singles, 100, (-3, 3))[0]": 1,
    "histogram(doubles, 1000, weights=doubles)[0]": None,
    "bincount(small)": None,
    "bincount(large)": None,
    "bincount(small, doubles)": None,
}
"""With the target against CuPy."""


def run(bench: Bench) -> None:
    count, rng = 20_000_000 if bench.is_gpu else 2**20, np.random.default_rng(0)
    hosts = {
        "singles": rng.standard_normal(count, np.float32),
        "doubles": rng.standard_normal(count),
        "small": rng.integers(0, 1000, count),
        "large": rng.integers(0, 1_000_000, count),
    }
    name, rival = ("CuPy", bench.cupy) if bench.cupy else ("NumPy", np)
    finish = bench.cupy.cuda.Device().synchronize if bench.cupy else int
    ours = vars(xp) | {key: xp.asarray(x, device=bench.queue) for key, x in hosts.items()}
    theirs = vars(rival) | {key: rival.asarray(x) for key, x in hosts.items()}
    for text, target in CALLS.items():
        call = functools.partial(eval, compile(text, text, "eval"))
        np.testing.assert_allclose(call(ours).get(), call(vars(np) | hosts), 1e-9, 1e-7)
        contenders = {
            OURS: repeated(functools.partial(call, ours), bench.queue.finish),
            name: repeated(functools.partial(call, theirs), finish),
        }
        bench.compare(text, contenders, {name: target if bench.cupy else 0.8})
