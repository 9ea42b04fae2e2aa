"""Import, and import to a first result, each in a new process with warm caches."""

import os
import subprocess
import sys

import cffi_cl as cl
from benchmarks.harness import OURS, PEER, Bench, Contender

_TIMED = """
import os, time, numpy as np
SOURCE = "kernel void twice(global float *x) {{ x[get_global_id(0)] *= 2; }}"
data = np.ones(1024, np.float32)
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
_OURS = """
import cffi_cl as cl
queue = cl.Queue()
x = cl.Buffer.copy_of(queue.context, data)
cl.Program(queue.context, SOURCE)["twice"](queue, x, global_size=x.size)
assert x.read(queue)[-1] == 2
"""
_PEER = """
import pyopencl as cl
context = cl.Context([next(
    d for p in cl.get_platforms() for d in p.get_devices() if d.name == os.environ["DEVICE_NAME"]
)])
queue = cl.CommandQueue(context)
x = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
cl.Program(context, SOURCE).build().twice(queue, data.shape, None, x)
cl.enqueue_copy(queue, data, x)
assert data[-1] == 2
"""


def run(bench: Bench) -> None:
    platform = bench.device.platform
    position = f"{cl.platforms().index(platform)}:{platform.devices().index(bench.device)}"
    environment = {**os.environ, "CFFI_CL_DEVICE": position, "DEVICE_NAME": bench.device.name}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.

    def process(code: str) -> Contender:
        def run_it(count: int) -> float:
            command = [sys.executable, "-c", _TIMED.format(code)]
            return sum(
                float(subprocess.check_output(command, env=environment)) for _ in range(count)
            )

        return run_it

    contenders = {OURS: process("import cffi_cl"), PEER: process("import pyopencl")}
    bench.compare("import, after NumPy", contenders, {PEER: 5})
    contenders = {OURS: process(_OURS), PEER: process(_PEER)}
    bench.compare("import to first result", contenders, {} if bench.is_gpu else {PEER: 2})
