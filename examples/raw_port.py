"""A C host program for a work-group sum, ported line by line through `cffi_cl.raw`.

Usage: python raw_port.py [number of elements]
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from cffi_cl import raw
from cffi_cl.raw import check, ffi

NULL = ffi.NULL
GROUP = 64
SOURCE = b"""
    kernel void sum(global const float *x, global float *sums, local float *part, uint n) {
        size_t i = get_global_id(0), me = get_local_id(0);
        part[me] = i < n ? x[i] : 0;
        for (size_t step = get_local_size(0) / 2; step > 0; step /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (me < step) part[me] += part[me + step];
        }
        if (me == 0) sums[get_group_id(0)] = part[0];
    }"""


def text(query: Callable[..., int], *arguments: object) -> str:
    """C's two calls for a string: one for its size, and one for its characters."""
    size = ffi.new("size_t *")
    check(query(*arguments, 0, NULL, size))
    value = ffi.new("char[]", size[0])
    check(query(*arguments, size[0], value, NULL))
    return str(ffi.string(value), "utf-8")


def create(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a function whose last parameter is `cl_int *errcode_ret`."""
    status = ffi.new("cl_int *")
    result = function(*arguments, status)
    check(status[0])
    return result


def handles(kind: str, query: Callable[..., int], *arguments: object) -> list[Any]:
    """C's two calls for a list: one for its length, and one for its items."""
    count = ffi.new("cl_uint *")
    if (status := query(*arguments, 0, NULL, count)) == raw.CL_DEVICE_NOT_FOUND:
        return []
    check(status)
    found = ffi.new(f"{kind}[]", count[0])
    check(query(*arguments, count[0], found, NULL))
    return list(found)


def main(n: int = 10_000) -> None:
    devices = []
    for platform in handles("cl_platform_id", raw.clGetPlatformIDs):
        print(text(raw.clGetPlatformInfo, platform, raw.CL_PLATFORM_NAME))
        for device in handles("cl_device_id", raw.clGetDeviceIDs, platform, raw.CL_DEVICE_TYPE_ALL):
            print("   ", text(raw.clGetDeviceInfo, device, raw.CL_DEVICE_NAME))
            devices.append((platform, device))
    platform, device = devices[0]
    properties = [raw.CL_CONTEXT_PLATFORM, ffi.cast("cl_context_properties", platform), 0]
    context = create(raw.clCreateContext, properties, 1, [device], NULL, NULL)
    queue = create(raw.clCreateCommandQueue, context, device, raw.CL_QUEUE_PROFILING_ENABLE)
    program = create(raw.clCreateProgramWithSource, context, 1, [ffi.new("char[]", SOURCE)], NULL)
    if raw.clBuildProgram(program, 1, [device], b"", NULL, NULL) != raw.CL_SUCCESS:
        sys.exit(text(raw.clGetProgramBuildInfo, program, device, raw.CL_PROGRAM_BUILD_LOG))
    kernel = create(raw.clCreateKernel, program, b"sum")

    host = np.random.default_rng(0).random(n, np.float32)
    groups = (n + GROUP - 1) // GROUP
    flags, nbytes = raw.CL_MEM_READ_ONLY | raw.CL_MEM_COPY_HOST_PTR, groups * host.itemsize
    x = create(raw.clCreateBuffer, context, flags, host.nbytes, ffi.from_buffer(host))
    sums = create(raw.clCreateBuffer, context, raw.CL_MEM_WRITE_ONLY, nbytes, NULL)
    check(raw.clSetKernelArg(kernel, 0, ffi.sizeof("cl_mem"), ffi.new("cl_mem *", x)))
    check(raw.clSetKernelArg(kernel, 1, ffi.sizeof("cl_mem"), ffi.new("cl_mem *", sums)))
    check(raw.clSetKernelArg(kernel, 2, GROUP * ffi.sizeof("cl_float"), NULL))
    check(raw.clSetKernelArg(kernel, 3, ffi.sizeof("cl_uint"), ffi.new("cl_uint *", n)))

    event, items = ffi.new("cl_event *"), groups * GROUP
    check(raw.clEnqueueNDRangeKernel(queue, kernel, 1, NULL, [items], [GROUP], 0, NULL, event))
    check(raw.clWaitForEvents(1, event))
    start, end = ffi.new("cl_ulong *"), ffi.new("cl_ulong *")
    check(raw.clGetEventProfilingInfo(event[0], raw.CL_PROFILING_COMMAND_START, 8, start, NULL))
    check(raw.clGetEventProfilingInfo(event[0], raw.CL_PROFILING_COMMAND_END, 8, end, NULL))

    read = raw.CL_MAP_READ
    mapped = create(raw.clEnqueueMapBuffer, queue, sums, True, read, 0, nbytes, 0, NULL, NULL)
    total = np.frombuffer(ffi.buffer(mapped, nbytes), np.float32).sum(dtype=np.float64)
    check(raw.clEnqueueUnmapMemObject(queue, sums, mapped, 0, NULL, NULL))
    check(raw.clFinish(queue))

    check(raw.clReleaseEvent(event[0]))
    check(raw.clReleaseMemObject(sums))
    check(raw.clReleaseMemObject(x))
    check(raw.clReleaseKernel(kernel))
    check(raw.clReleaseProgram(program))
    check(raw.clReleaseCommandQueue(queue))
    check(raw.clReleaseContext(context))
    np.testing.assert_allclose(total, host.sum(dtype=np.float64), rtol=1e-5)
    print(f"the sum {total:.2f} took {(end[0] - start[0]) / 1e6:.3f} ms, and matches NumPy")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
