"""Arrays over memory that others see too: buffers, users' kernels and the host."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.host import ndarrays as host_arrays
from cffi_cl._memory.host.dtypes import DType, describe
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.pyopencl_memory import ArrayTurns, adopt, is_pyopencl_array
from cffi_cl._memory.storage import Storage
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._core import dtypes, unwritten
from cffi_cl.array._core.array import Role, byte_range, owner_of
from cffi_cl.array._core.engine import Engine, engine_of
from cffi_cl.array._core.fused_calls import before_sharing
from cffi_cl.array._core.pool import Lease, LeaseHolder

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

DLPACK_CPU, DLPACK_OPENCL = (1, 0), (4, 0)
_IS_COPIED = 2


def from_buffer(buffer: Buffer, dtype: DType | None, device: Queue | None) -> Array:
    """`dtype` is what to take untyped bytes for."""
    engine = engine_of(device or _only_queue(buffer))
    if engine.queue.context != buffer.context:
        raise ValueError("the buffer belongs to another context than the queue")
    typed = buffer.view(dtype or np.uint8) if buffer.dtype is None else buffer
    element, storage = dtypes.checked(typed.dtype or np.uint8), buffer._argument
    if storage.kind.alignment % dtypes.alignment(element):
        raise ValueError(f"the buffer's memory is not aligned for {describe(element)}")
    role: Role = "read-only" if storage.kind.access == "r" else "writable"
    array = engine.form(element, typed.shape, None, role).over(buffer.view(None))
    if storage.host is not None:
        engine.expose(array._buffer, array._buffer)
    return array


def from_pyopencl(theirs: Any, dtype: DType | None, device: Queue | None) -> Array:
    """The same memory. Work on it follows what is pending on an array now."""
    if not is_pyopencl_array(theirs):
        if not isinstance(buffer := adopt(theirs), Buffer):
            raise TypeError(f"an array lies in a buffer, not in a {type(theirs).__name__}")
        if dtype is not None:  # A pool's block may end in part of an element.
            buffer = buffer._alias((buffer.nbytes // dtype.itemsize,), dtype)
        return from_buffer(buffer, dtype, device)
    if device is None and theirs.queue is not None:
        # The oldest wrapper, so that the arrays of one queue can be combined.
        adopted = Queue.from_int_ptr(theirs.queue.int_ptr)
        device = adopted._submitter.wrappers.members()[0]
    element, size = dtypes.checked(theirs.dtype), theirs.dtype.itemsize
    if not theirs.size:
        return engine_of(device).empty(element, theirs.shape)
    whole = from_buffer(adopt(theirs.base_data), None, device)
    is_aligned = not whole._buffer._argument.kind.alignment % dtypes.alignment(element)
    if not is_aligned or any(step % size for step in (theirs.offset, *theirs.strides)):
        raise ValueError(f"the array's elements are not aligned for {describe(element)}")
    submitter = whole._engine.queue._submitter
    if pending := ArrayTurns(theirs).send(submitter, [], True):
        submitter.barrier(pending)
    strides = tuple(stride // size for stride in theirs.strides)
    form = whole._engine.form(element, theirs.shape, strides, whole._form.role)
    return form.over(whole._buffer, theirs.offset // size)


def _only_queue(buffer: Buffer) -> Queue:
    """Work on any other queue would not wait for what is pending on the buffer."""
    queues: list[Queue] = [
        q for submitter in buffer._state.live_submitters() for q in submitter.wrappers.members()[:1]
    ]
    if len(queues) != 1:
        raise ValueError(
            f"the buffer's context has {len(queues)} queues; say which to use with device="
        )
    return queues[0]


def to_buffer(x: Array) -> Buffer:
    before_sharing(x)
    window = _window(unwritten.in_own_memory(x), "this is")
    _leave_pool(x)
    return window._alias(x.shape, x.dtype)


def to_argument(x: Array) -> Storage:
    """The block goes back to the pool only when every launch that has this is done with it."""
    window, owner = _window(unwritten.in_own_memory(x), "got"), owner_of(x)
    if owner is not None and isinstance(owner._holder, Lease):
        with x._engine.lock:
            unwritten.before_write(x._buffer)
            x._engine.pool._delay_reuse(owner)
    return window._argument.retyped(x._form.dtype, x._form.shape, getattr(owner, "_holder", None))


def _window(x: Array, subject: str) -> Buffer:
    """An untyped buffer that starts at the array's first element."""
    if not x._form.is_contiguous:
        raise ValueError(
            f"{subject} a strided view, and a kernel or buffer sees only contiguous elements. "
            "Use .copy(), and assign that back if it is written"
        )
    start, stop = byte_range(x)
    if not start or start == stop:
        return x._buffer
    try:
        return x._buffer.sub_buffer(start, stop - start)
    except ValueError:
        raise ValueError(
            f"{subject} a view that starts at byte {start} of its memory, and this device starts "
            f"buffers at multiples of {x.device.device.mem_base_addr_align // 8}. Use .copy(), or "
            "pass the whole array, and the offset as a number"
        ) from None


def _leave_pool(x: Array) -> None:
    """For memory whose users cannot all be known."""
    if (owner := owner_of(x)) is not None:
        with x._engine.lock:
            unwritten.before_write(x._buffer)
            if isinstance(owner._holder, LeaseHolder):
                owner._holder.lease = None
            owner._holder = None


def obstacle(engine: Engine, host: HostArray) -> str:
    """Why a host array cannot be shared; empty if it can."""
    if not engine.queue.context.shares_host_memory:
        return f"{engine.queue.device.name} does not work in the host's memory"
    if host_arrays.native(host.dtype) != host.dtype:
        return "it is byte-swapped"
    is_aligned = not host.ctypes.data % dtypes.alignment(host.dtype)
    if host.size and not (is_aligned and all(s % host.itemsize == 0 for s in host.strides)):
        return "its elements are not aligned"
    return ""


def from_host(engine: Engine, data: object, dtype: DType | None) -> Array:
    if isinstance(data, int | float | complex | list | tuple | range):
        raise ValueError(f"a {type(data).__name__} must be copied, and copy=False forbids that")
    host = host_arrays.as_array(data)[0]
    element = dtypes.checked(host_arrays.native(host.dtype))
    problem = obstacle(engine, host) if dtype in (None, element) else f"it is of {host.dtype}"
    if problem:
        raise ValueError(f"the array cannot be shared, because {problem}. Leave out copy=False.")
    if not host.size:
        return engine.empty(element, host.shape)
    low, high = byte_bounds(host)
    span = np.asarray(host_arrays.Foreign(ffi.cast("void *", low), high - low, host))
    if not host.flags.writeable:
        span.flags.writeable = False
    buffer = Buffer.wrap(engine.queue.context, span).view(None)
    engine.expose(buffer, buffer)
    strides = tuple(stride // host.itemsize for stride in host.strides)
    role: Role = "writable" if host.flags.writeable else "read-only"
    form = engine.form(element, host.shape, strides, role)
    return form.over(buffer, (host.ctypes.data - low) // host.itemsize)


def mark_as_copy(capsule: object) -> None:
    """Set the flag in a versioned DLPack tensor. NumPy would only for a second copy of its own."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    # The flags follow the version and two pointers.
    ffi.cast("uint64_t *", tensor + 8 + 2 * ffi.sizeof("void *"))[0] |= _IS_COPIED


def to_host(x: Array) -> HostArray:
    """A NumPy array over the same memory, on a device that shares the host's. Waits."""
    before_sharing(x)
    form, buffer = x._form, unwritten.in_own_memory(x)._buffer
    if not form.size:
        return np.empty(form.shape, form.dtype)
    _leave_pool(x)
    # There a mapped block is the buffer's own storage, and stays so once unmapped.
    with buffer.map(form.engine.queue) as mapped:
        memory = mapped[:]
    holder: Any = host_arrays.Foreign(ffi.from_buffer(memory), memory.size, (memory, buffer))
    form.engine.expose(buffer, holder)
    size = form.dtype.itemsize
    strides = [stride * size for stride in form.strides]
    host: HostArray = np.ndarray(
        form.shape, form.dtype, np.asarray(holder), x._offset * size, strides
    )
    if form.role == "read-only":
        host.flags.writeable = False
    return host
