"""Finds out whether a device really works in the host's memory.

No query tells: a driver may keep a copy of a `CL_MEM_USE_HOST_PTR` block, and map through one.
"""

import contextlib

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL, call, create, new
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation

_MARK = b"seen"


def works_in_host_memory(api: Implementation, device: CData) -> bool:
    """Whether what the device writes shows at once in a wrapped block and in a mapping."""
    size = len(_MARK)
    block = new("char[]", 2 * size)
    with contextlib.ExitStack() as stack:

        def made(noun: str, function: str, *arguments: object) -> CData:
            handle = create(api, function, *arguments)
            stack.callback(api.function(f"clRelease{noun}"), handle)
            return handle

        context = made("Context", "clCreateContext", NULL, 1, [device], NULL, NULL)
        queue = made("CommandQueue", "clCreateCommandQueue", context, device, 0)
        unaligned = block + size
        wrapped = made(
            "MemObject", "clCreateBuffer", context, c.CL_MEM_USE_HOST_PTR, size, unaligned
        )
        plain = made("MemObject", "clCreateBuffer", context, c.CL_MEM_READ_WRITE, size, NULL)
        source = made("MemObject", "clCreateBuffer", context, c.CL_MEM_COPY_HOST_PTR, size, _MARK)
        stack.callback(api.clFinish, queue)
        mapped = create(
            api, "clEnqueueMapBuffer", queue, plain, True, c.CL_MAP_READ, 0, size, 0, NULL, NULL
        )
        stack.callback(api.clEnqueueUnmapMemObject, queue, plain, mapped, 0, NULL, NULL)
        for target in (wrapped, plain):
            call(api, "clEnqueueCopyBuffer", queue, source, target, 0, 0, size, 0, NULL, NULL)
        call(api, "clFinish", queue)
        return all(ffi.buffer(pointer, size)[:] == _MARK for pointer in (unaligned, mapped))
