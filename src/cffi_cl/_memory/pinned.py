"""Host memory that a device can reach directly."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL, create
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.aligned import aligned_empty
from cffi_cl._memory.host.ndarrays import HostArray, Shape
from cffi_cl._memory.memory_object import check_size
from cffi_cl._runtime.context import Context, check_context
from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.lifetime.finalizers import on_death

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


class PinnedPart(ndarrays.Foreign):
    """Memory that a driver has pinned."""


class Pinned(PinnedPart):
    """A driver's `CL_MEM_ALLOC_HOST_PTR` buffer, mapped for as long as it lives."""

    def __init__(self, state: ContextState, context: CData, device: Device, nbytes: int) -> None:
        api = state.api
        # A queue of its own, so that mapping waits for nothing.
        queue = state.handles.own(
            "CommandQueue", create(api, "clCreateCommandQueue", context, device._handle, 0)
        )
        flags = c.CL_MEM_READ_WRITE | c.CL_MEM_ALLOC_HOST_PTR
        memory = state.handles.own(
            "MemObject", create(api, "clCreateBuffer", context, flags, nbytes, NULL)
        )
        access = c.CL_MAP_READ | c.CL_MAP_WRITE
        self.pointer = create(
            api, "clEnqueueMapBuffer", queue, memory, True, access, 0, nbytes, 0, NULL, NULL
        )
        super().__init__(self.pointer, nbytes)

        def unmap(pointer: CData) -> None:
            api.clEnqueueUnmapMemObject(queue, memory, pointer, 0, NULL, NULL)

        on_death(self, state.deferred.retire, ffi.gc(self.pointer, unmap), nbytes)


def pinned_empty(context: Context, shape: Shape, dtype: DTypeLike) -> NDArray[Any]:
    """Return an uninitialised NumPy array in host memory that a device can reach directly.

    It transfers at the link's full speed, and with `enqueue_write` and `enqueue_read` its transfers
    overlap with kernels. On a CPU it is an ordinary aligned array.

    Parameters
    ----------
    context
        The context whose buffers it will be copied to and from.
    shape, dtype
        As in `numpy.empty`.

    Examples
    --------
    >>> host = cl.pinned_empty(context, 1000, np.float32)
    >>> host[:] = 1
    >>> cl.Buffer(context, 1000, np.float32).enqueue_write(queue, host).wait()
    """
    check_context(context)
    extents, element = ndarrays.host_layout(shape, dtype)
    nbytes = math.prod(extents) * element.itemsize
    if context._is_cpu or not nbytes:
        return aligned_empty(extents, element)
    check_size(context, nbytes)
    state = context._state
    block = state.allocate(Pinned, state, context._handle, context.devices[0], nbytes)
    return block.as_array(extents, element)


def is_pinned(array: HostArray) -> bool:
    return array.base is not None and isinstance(ndarrays.base_of(array), PinnedPart)
