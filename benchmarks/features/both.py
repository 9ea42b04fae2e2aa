"""What the rows start from, in each library."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyopencl as peer
import pyopencl.array

import cffi_cl as cl
import cffi_cl.array as xp
from benchmarks.harness import Bench

Action = Callable[[], object]
Rows = Iterator[tuple[str, Action, Action]]

BODY = cl.struct_dtype("Body", {"mass": "float", "kind": "int"})
SOURCE = f"""{cl.struct_declaration(BODY)}
#define PUT(x, value) if (!get_global_id(0)) *x = value
kernel void one(global float *x) {{ PUT(x, 7); }}
kernel void twenty({", ".join(f"global float *x{k}, float a{k}" for k in range(10))}) {{
    PUT(x0, a0 + a9);
}}
kernel void vector(global float *x, float4 a) {{ PUT(x, a.x + a.w); }}
kernel void record(global float *x, Body a) {{ PUT(x, a.mass + a.kind); }}
kernel void scratch(global float *x, local float *a) {{ PUT(x, (*a = 5)); }}
"""
RW = peer.mem_flags.READ_WRITE


class Both:
    """The same program and buffers in each library."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.queue, self.context = bench.queue, bench.context
        self.peer_queue, self.peer_context = bench.peer_queue, bench.peer_context
        self.program = cl.Program(self.context, SOURCE)
        self.peer_program = peer.Program(self.peer_context, SOURCE).build()
        self.pool = bench.new_peer_pool()

    def buffers(self, *shape: int) -> tuple[cl.Buffer, Any]:
        host = np.ones(shape, np.float32)
        theirs = peer.Buffer(self.peer_context, peer.mem_flags.COPY_HOST_PTR, hostbuf=host)
        return cl.Buffer.copy_of(self.context, host), theirs

    def kernels(self, name: str, dtypes: list[Any]) -> tuple[cl.Kernel, Any]:
        """PyOpenCL's at its best, with `set_scalar_arg_dtypes`."""
        theirs = peer.Kernel(self.peer_program, name)
        theirs.set_scalar_arg_dtypes(dtypes)
        return self.program[name], theirs

    def arrays(self, host: np.ndarray) -> tuple[xp.Array, Any]:
        theirs = pyopencl.array.to_device(self.peer_queue, host, allocator=self.pool)
        return xp.asarray(host, device=self.queue), theirs
