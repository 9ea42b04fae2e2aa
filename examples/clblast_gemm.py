"""Calls CLBlast, a C library of BLAS routines, on our queue and buffers (Debian: libclblast1)."""

import ctypes.util

import cffi
import numpy as np

import cffi_cl as cl
from cffi_cl import raw

ROW_MAJOR, AS_IT_IS = 101, 111

ffi = cffi.FFI()
ffi.cdef("""
    int CLBlastSgemm(int layout, int a_transpose, int b_transpose, size_t m, size_t n, size_t k,
                     float alpha, void *a, size_t a_offset, size_t a_row,
                     void *b, size_t b_offset, size_t b_row,
                     float beta, void *c, size_t c_offset, size_t c_row,
                     void **queue, void **event);
    int CLBlastClearCache(void);
""")
clblast = ffi.dlopen(ctypes.util.find_library("clblast") or "libclblast.so.1")


def enqueue_gemm(queue: cl.Queue, c: cl.Buffer, a: cl.Buffer, b: cl.Buffer) -> cl.Event:
    """c = a @ b."""
    (m, k), n = a.shape, b.shape[1]
    event = ffi.new("void **")
    status = clblast.CLBlastSgemm(
        *(ROW_MAJOR, AS_IT_IS, AS_IT_IS, m, n, k),
        *(1.0, a.handle, 0, k, b.handle, 0, n, 0.0, c.handle, 0, n),
        *(ffi.new("void **", queue.handle), event),
    )
    raw.check(status)
    # CLBlast has made this reference for its caller, so take it over.
    return cl.Event.from_int_ptr(int(ffi.cast("uintptr_t", event[0])), retain=False)


queue = cl.Queue()
left, right = (np.random.default_rng(0).random(shape, np.float32) for shape in ((20, 30), (30, 10)))
a, b, c = (cl.Buffer.copy_of(queue.context, x) for x in (left, right, np.zeros((20, 10), "f4")))
enqueue_gemm(queue, c, a, b).wait()
np.testing.assert_allclose(c.read(queue), left @ right, rtol=1e-5)
clblast.CLBlastClearCache()
print("The product matches NumPy.")
