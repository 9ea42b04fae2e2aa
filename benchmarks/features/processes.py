"""Rows for whole processes."""

import subprocess
import sys

from benchmarks.features.both import Action, Both, Rows


def first_results(both: Both) -> Rows:
    def python(*arguments: str) -> Action:
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    listing = (
        "import pyopencl as p; print([d.name for f in p.get_platforms() for d in f.get_devices()])"
    )
    yield "process: cffi-cl info", python("-m", "cffi_cl", "info"), python("-c", listing)
    name = both.queue.device.name
    first = f"""
import numpy as np, pyopencl as p, pyopencl.array as xp
d = [d for f in p.get_platforms() for d in f.get_devices() if d.name == {name!r}]
context = p.Context(d[:1])
a = xp.to_device(p.CommandQueue(context), np.ones(9, "f4")); xp.sum(a + a).get()"""
    ours = """
import numpy as np, cffi_cl.array as xp
a = xp.asarray(np.ones(9, "f4")); xp.sum(a + a).get()"""
    yield "process: a first array result", python("-c", ours), python("-c", first)
