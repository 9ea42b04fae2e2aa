"""Native code calls an Implementation. Each runs to the process's exit, with objects alive."""

import ctypes.util
import importlib.util

import pytest

from support import needs_tool, script

pytestmark = pytest.mark.any_driver

START = """
import numpy as np, pyopencl as p, cffi_cl as cl
from cffi_cl import proxy, raw
def connect(implementation):
    platform = p.Platform.from_int_ptr(proxy.export(implementation)[0])
    contexts.append(p.Context(platform.get_devices()[:1]))
    return p.CommandQueue(contexts[-1])
contexts = []
tracer = proxy.Tracer(cl.select_device().platform.api)
queue = connect(tracer)
context, flags = queue.context, p.mem_flags.COPY_HOST_PTR
def names():
    return [call.name for call in tracer.calls]
"""


@pytest.fixture(autouse=True)
def _pyopencl():
    needs_tool(importlib.util.find_spec("pyopencl"), "pyopencl")


def test_pyopencl_runs_a_kernel_through_a_tracer():
    result = script(
        START
        + """
data = np.arange(64, dtype=np.float32)
x = p.Buffer(context, flags, hostbuf=data)
source = "kernel void f(global float *x, long n) { x[get_global_id(0)] *= n; }"
event = p.Program(context, source).build().f(queue, (64,), None, x, np.int64(3))
p.enqueue_copy(queue, data, x, wait_for=[event])
assert data.tolist() == list(range(0, 192, 3))
assert {"clBuildProgram", "clSetKernelArg", "clEnqueueNDRangeKernel"} < set(names())
assert x.context == event.command_queue.context == context
assert context.devices[0].platform == queue.device.platform
pixel = p.ImageFormat(p.channel_order.RGBA, p.channel_type.FLOAT)
image = p.create_image(context, p.mem_flags.READ_ONLY, pixel, shape=(4, 4))
assert image.width == 4

# The loader would refuse this platform in a property list, so go by the table.
ffi, seen = raw.ffi, []
table = ffi.cast("cl_icd_dispatch **", context.int_ptr)[0]
listed = ffi.new("intptr_t[]", [raw.CL_CONTEXT_PLATFORM, queue.device.platform.int_ptr, 0])
made = table.clCreateContextFromType(listed, raw.CL_DEVICE_TYPE_ALL, *[ffi.NULL] * 3)
back = ffi.new("intptr_t[3]")
raw.check(table.clGetContextInfo(made, raw.CL_CONTEXT_PROPERTIES, 24, back, ffi.NULL))
assert list(back) == list(listed)
notify = ffi.callback("void(cl_mem, void *)", lambda memory, _: seen.append(memory))
memory = table.clCreateBuffer(made, 0, 4, ffi.NULL, ffi.NULL)
raw.check(table.clSetMemObjectDestructorCallback(memory, notify, ffi.NULL))
raw.check(table.clReleaseMemObject(memory))
assert seen == [memory]
"""
    )
    assert "Traceback" not in result.stderr


def test_clblast_runs_sgemm_through_a_tracer():
    needs_tool(ctypes.util.find_library("clblast"), "libclblast1")
    script(
        START
        + """
import ctypes as c
a, b = np.random.default_rng(0).random((2, 8, 8), np.float32)
buffers = [p.Buffer(context, flags, hostbuf=m) for m in (a, b, np.zeros_like(a))]
n, row_major, no_transpose = c.c_size_t(8), 101, 111
ma, mb, mc = [(c.c_void_p(buffer.int_ptr), c.c_size_t(0), n) for buffer in buffers]
status = c.CDLL("libclblast.so.1").CLBlastSgemm(
    row_major, no_transpose, no_transpose, n, n, n, c.c_float(1), *ma, *mb, c.c_float(0), *mc,
    c.byref(c.c_void_p(queue.int_ptr)), None)
p.enqueue_copy(queue, result := np.empty_like(a), buffers[2])
assert status == 0 and np.allclose(result, a @ b)
assert "clEnqueueNDRangeKernel" in names()
""",
        timeout=110,
    )


def test_an_exception_is_reported_and_never_reads_as_success():
    result = script(
        START
        + """
class Broken(proxy.Proxy):
    def clFinish(self, queue):
        raise KeyError("mine")
    def clFlush(self, queue):
        pass
    def clCreateBuffer(self, *arguments):
        raise cl.errors.OutOfResources("full")
broken = connect(Broken(tracer))
allocate = lambda: p.Buffer(broken.context, 0, 4)
for use, code in [(broken.finish, -59), (broken.flush, -59), (allocate, -5)]:
    try:
        use()
        raise SystemExit("it succeeded")
    except p.Error as error:
        assert error.code == code
"""
    )
    assert "KeyError: 'mine'" in result.stderr
