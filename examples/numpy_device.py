"""An OpenCL device written in NumPy, run by this library and, if it is there, by PyOpenCL."""

from __future__ import annotations

import importlib.util
from typing import Any

import numpy as np

import cffi_cl as cl
from cffi_cl import proxy, raw

ffi = raw.ffi


def one(ctype: str, *values: Any) -> Any:
    return ffi.new(f"{ctype}[]", values)


class NumPyDevice(proxy.Implementation):
    """Buffers are arrays, commands run at once, and the one kernel is `square(global float *x)`."""

    def __init__(self) -> None:
        self.handles = handles = proxy.Handles()
        self.platform, self.device = handles.mint("cl_platform_id"), handles.mint("cl_device_id")
        self.answers = {
            raw.CL_PLATFORM_NAME: "NumPy",
            raw.CL_PLATFORM_VENDOR: "NumPy",
            raw.CL_PLATFORM_VERSION: "OpenCL 1.2 NumPy",
            raw.CL_DEVICE_NAME: "NumPy device",
            raw.CL_DEVICE_VERSION: "OpenCL 1.2 NumPy",
            raw.CL_DEVICE_EXTENSIONS: "",
            raw.CL_DEVICE_BUILT_IN_KERNELS: "square",
            raw.CL_DEVICE_TYPE: one("cl_ulong", raw.CL_DEVICE_TYPE_CUSTOM),
            raw.CL_DEVICE_PLATFORM: one("cl_platform_id", self.platform),
            raw.CL_DEVICE_PARENT_DEVICE: one("cl_device_id", ffi.NULL),
            raw.CL_DEVICE_VENDOR_ID: one("cl_uint", 0),
            raw.CL_DEVICE_ADDRESS_BITS: one("cl_uint", 64),
            raw.CL_DEVICE_HOST_UNIFIED_MEMORY: one("cl_bool", True),
            raw.CL_DEVICE_MAX_MEM_ALLOC_SIZE: one("cl_ulong", 1 << 30),
            raw.CL_DEVICE_LOCAL_MEM_SIZE: one("cl_ulong", 0),
            raw.CL_DEVICE_MAX_WORK_GROUP_SIZE: one("size_t", 1),
            raw.CL_DEVICE_MAX_WORK_ITEM_SIZES: one("size_t", 1, 1, 1),
            raw.CL_CONTEXT_DEVICES: one("cl_device_id", self.device),
            raw.CL_QUEUE_DEVICE: one("cl_device_id", self.device),
            raw.CL_MEM_TYPE: one("cl_uint", raw.CL_MEM_OBJECT_BUFFER),
            raw.CL_PROGRAM_KERNEL_NAMES: "square",
            raw.CL_KERNEL_FUNCTION_NAME: "square",
            raw.CL_KERNEL_NUM_ARGS: one("cl_uint", 1),
            raw.CL_KERNEL_WORK_GROUP_SIZE: one("size_t", 1),
            raw.CL_KERNEL_COMPILE_WORK_GROUP_SIZE: one("size_t", 0, 0, 0),
            raw.CL_KERNEL_LOCAL_MEM_SIZE: one("cl_ulong", 0),
            raw.CL_KERNEL_ARG_NAME: "x",
            raw.CL_KERNEL_ARG_TYPE_NAME: "float*",
            raw.CL_KERNEL_ARG_TYPE_QUALIFIER: one("cl_ulong", 0),
            raw.CL_KERNEL_ARG_ADDRESS_QUALIFIER: one("cl_uint", raw.CL_KERNEL_ARG_ADDRESS_GLOBAL),
            raw.CL_KERNEL_ARG_ACCESS_QUALIFIER: one("cl_uint", raw.CL_KERNEL_ARG_ACCESS_NONE),
            raw.CL_EVENT_COMMAND_EXECUTION_STATUS: one("cl_int", raw.CL_COMPLETE),
        }

    def call(self, name: str, *arguments: Any) -> Any:
        """The entry points that come in families."""
        if name.endswith("Info"):
            return proxy.answer(self.answers.get(arguments[-4]), *arguments[-3:])
        if name.startswith("clRetain"):
            return self.handles.retain(*arguments)
        if name.startswith("clRelease"):
            return self.handles.release(*arguments)
        if name in ("clFlush", "clFinish", "clWaitForEvents"):
            return raw.CL_SUCCESS
        return super().call(name, *arguments)

    def clGetPlatformIDs(self, capacity: int, out: Any, count: Any) -> int:
        return self._list(self.platform, out, count)

    def clGetDeviceIDs(self, platform: Any, kind: int, capacity: int, out: Any, count: Any) -> int:
        return self._list(self.device, out, count)

    def clCreateContext(self, *_: Any) -> Any:
        return self.handles.mint("cl_context")

    def clCreateCommandQueue(self, context: Any, *_: Any) -> Any:
        self.answers[raw.CL_QUEUE_CONTEXT] = one("cl_context", context)
        return self.handles.mint("cl_command_queue")

    def clCreateProgramWithBuiltInKernels(self, context: Any, *_: Any) -> Any:
        for query in (raw.CL_PROGRAM_CONTEXT, raw.CL_KERNEL_CONTEXT):
            self.answers[query] = one("cl_context", context)
        return self.handles.mint("cl_program")

    def clCreateKernel(self, *_: Any) -> Any:
        return self.handles.mint("cl_kernel", {})

    def clCreateBuffer(self, context: Any, flags: int, size: int, host: Any, status: Any) -> Any:
        array = np.zeros(size, np.uint8)
        if flags & raw.CL_MEM_COPY_HOST_PTR:
            ffi.memmove(array, host, size)
        return self.handles.mint("cl_mem", array)

    def clSetKernelArg(self, kernel: Any, index: int, size: int, value: Any) -> int:
        self.handles[kernel][index] = self.handles[ffi.cast("cl_mem *", value)[0]]
        return raw.CL_SUCCESS

    def clEnqueueNDRangeKernel(self, queue: Any, kernel: Any, *rest: Any) -> int:
        self.handles[kernel][0].view(np.float32)[: rest[2][0]] **= 2
        return self._done(rest[-1])

    def clEnqueueReadBuffer(self, queue: Any, buffer: Any, blocking: int, *rest: Any) -> int:
        offset, size, host, *_, event = rest
        ffi.memmove(host, self.handles[buffer][offset:], size)
        return self._done(event)

    def clEnqueueWriteBuffer(self, queue: Any, buffer: Any, blocking: int, *rest: Any) -> int:
        offset, size, host, *_, event = rest
        ffi.memmove(self.handles[buffer][offset:], host, size)
        return self._done(event)

    def clEnqueueMarkerWithWaitList(self, *arguments: Any) -> int:
        return self._done(arguments[-1])

    def _list(self, handle: Any, out: Any, count: Any) -> int:
        for pointer, value in ((out, handle), (count, 1)):
            if pointer:
                pointer[0] = value
        return raw.CL_SUCCESS

    def _done(self, event: Any) -> int:
        if event:
            event[0] = self.handles.mint("cl_event")
        return raw.CL_SUCCESS


data = np.arange(8, dtype=np.float32)

queue = cl.Queue(cl.Context(cl.platforms(NumPyDevice())[0]))
x = cl.Buffer.copy_of(queue.context, data)
cl.Program.from_built_in(queue.context, "square")["square"](queue, x, global_size=x.size)
np.testing.assert_array_equal(x.read(queue), data**2)
print("cffi_cl: matches NumPy")

if importlib.util.find_spec("pyopencl"):
    import pyopencl

    devices = pyopencl.Platform.from_int_ptr(proxy.export(NumPyDevice())[0]).get_devices()
    context = pyopencl.Context(devices)
    their_queue = pyopencl.CommandQueue(context)
    buffer = pyopencl.Buffer(context, pyopencl.mem_flags.COPY_HOST_PTR, hostbuf=data)
    program = pyopencl.create_program_with_built_in_kernels(context, devices, "square")
    pyopencl.Kernel(program, "square")(their_queue, data.shape, None, buffer)
    pyopencl.enqueue_copy(their_queue, result := np.empty_like(data), buffer)
    np.testing.assert_array_equal(result, data**2)
    print("PyOpenCL: matches NumPy")
