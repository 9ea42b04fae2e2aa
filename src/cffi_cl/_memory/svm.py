"""Shared virtual memory, and Intel's unified shared memory, as NumPy arrays."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.coherence.coarse_svm import CoarseSvm
from cffi_cl._memory.commands.splitting import spans
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.aligned import ZONE_BYTES
from cffi_cl._memory.host.dtypes import DType, describe
from cffi_cl._memory.host.ndarrays import HostArray, Shape
from cffi_cl._memory.memory_object import check_size
from cffi_cl._memory.storage import (
    ALIGNED,
    UNWRITTEN,
    Storage,
    alignment_of,
    kind_of,
    rows_of,
)
from cffi_cl._memory.transfer.host_hazards import HostHazards
from cffi_cl._runtime.context import Context, check_context
from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.device import Device
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.queue import Queue
from cffi_cl.errors import MemObjectAllocationFailure

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_USM = "cl_intel_unified_shared_memory"


class Allocation(ndarrays.Foreign):
    """Shared memory. It is freed after its last array is gone and pending commands have ended."""

    is_shared = True

    def __init__(self, state: ContextState, block: CData, nbytes: int, form: str) -> None:
        """`nbytes` includes the guard zones, if the context is checked."""
        zone = _zone_bytes(state)
        super().__init__(ffi.cast("char *", block) + zone, nbytes - 2 * zone)
        self.context_state, self.form = state, form
        self.mover: CoarseSvm | None = None
        on_death(self, state.deferred.retire, block, nbytes)

    def shared_array(self, shape: tuple[int, ...], dtype: DType) -> SharedArray:
        # It is its memory's owner as far as arrays go, and any kernel may be writing it.
        self.context_state.attached[HostHazards].owners.add(whole := np.asarray(self))
        if self.context_state.check_mode:
            whole.fill(UNWRITTEN)
        return SharedArray(shape, dtype, whole)

    def with_zones(self) -> Storage:
        shape = (self.nbytes + 2 * ZONE_BYTES,)
        return self.storage(self.address - ZONE_BYTES, shape, ndarrays.BYTE, "rw")

    def storage(self, address: int, shape: tuple[int, ...], dtype: DType, access: str) -> Storage:
        alignment = alignment_of(address)
        about = (dtype, rows_of(shape), access, alignment, access == "r", bool(self.mover))
        kind = kind_of(self.context_state.identity, self.form, *about)
        storage = Storage(ffi.cast("void *", address), kind, math.prod(shape) * dtype.itemsize)
        storage.offset, storage.owner, storage.mover = address, self, self.mover
        return storage


class SharedArray(np.ndarray[Any, Any]):
    """A NumPy array in memory that host and device share, from `svm_empty` or `usm_empty`.

    Kernels take it as a pointer, as they do its contiguous slices. Leave it alone while a command
    that uses it is pending. The results of arithmetic on it are ordinary arrays.
    """

    _known: tuple[Any, Any] = (None, None)

    @property
    def _argument(self) -> Storage:
        state = (self.flags.writeable, self.dtype, self.shape)  # All can be set in place.
        if state != self._known[0]:
            self._known = state, storage_of(self)
        storage: Storage = self._known[1]
        return storage

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """The results of arithmetic are ordinary arrays."""
        return array[()] if return_scalar else array


class DeviceMemory:
    """Unified memory that only the device can touch, from `usm_device_empty`.

    Kernels take it as a pointer, and `svm_copy` moves data in and out.
    """

    __slots__ = ("_argument", "_dtype", "_shape")

    def __init__(self, allocation: Allocation, shape: tuple[int, ...], dtype: DType) -> None:
        self._shape, self._dtype = shape, dtype
        self._argument = allocation.storage(allocation.address, shape, dtype, "rw")

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of elements along each axis."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of an element."""
        return self._dtype

    def __repr__(self) -> str:
        return f"<DeviceMemory {describe(self._dtype)} {self._shape}>"


def is_shared(array: object) -> bool:
    return isinstance(array, np.ndarray) and isinstance(ndarrays.base_of(array), Allocation)


def storage_of(array: HostArray) -> Storage:
    allocation = ndarrays.base_of(array)
    if not isinstance(allocation, Allocation):
        raise TypeError(
            "got a NumPy array, which is host memory. Pass Buffer.wrap(context, array) to share "
            "it, or Buffer.copy_of(context, array)"
        )
    if not ndarrays.is_plain(array):
        raise ValueError("got a strided view of shared memory, and a pointer has no strides")
    address = ndarrays.address_range(array)[0] if array.size else allocation.address
    return allocation.storage(
        address, array.shape, array.dtype, "rw" if array.flags.writeable else "r"
    )


def svm_block(
    state: ContextState, context: CData, flags: int, nbytes: int, alignment: int
) -> CData:
    """An owned pointer from `clSVMAlloc`."""

    def allocate() -> CData:
        if pointer := state.api.clSVMAlloc(context, c.CL_MEM_READ_WRITE | flags, nbytes, alignment):
            return pointer
        raise MemObjectAllocationFailure(
            f"clSVMAlloc found no {nbytes} bytes", function="clSVMAlloc"
        )

    free = functools.partial(state.api.function("clSVMFree"), context)
    return ffi.gc(state.allocate(allocate), free)


def svm_empty(
    context: Context,
    shape: Shape,
    dtype: DTypeLike,
    *,
    fine: bool | None = None,
    atomics: bool = False,
) -> SharedArray:
    """Return an uninitialised array in shared virtual memory, whose addresses are the device's too.

    Parameters
    ----------
    context
        The context whose kernels will take it as a pointer.
    shape, dtype
        As in `numpy.empty`.
    fine
        Whether the memory is fine-grained. By default it is, if every device allows that.
        Coarse-grained memory is handed to the device for commands, and back when you wait for them.
    atomics
        Whether host and device may work on it at the same time, through atomic operations. This
        needs fine-grained memory.

    Raises
    ------
    UnsupportedError
        If a device lacks shared virtual memory, or the kind that is asked for.

    Examples
    --------
    >>> shared = cl.svm_empty(context, 3, np.int32)
    >>> cl.enqueue_svm_fill(queue, shared, 7).wait()
    >>> shared.tolist()
    [7, 7, 7]
    """
    extents, element, nbytes = _layout(context, shape, dtype)
    if fine is None:
        can = [device._svm_bits & c.CL_DEVICE_SVM_FINE_GRAIN_BUFFER for device in context.devices]
        fine = atomics or all(can)
    for device in context.devices:
        device.require(bits := device._svm_bits, "shared virtual memory (OpenCL 2.0, optional)")
        device.require(not fine or bits & c.CL_DEVICE_SVM_FINE_GRAIN_BUFFER, "fine-grained SVM")
        device.require(not atomics or (fine and bits & c.CL_DEVICE_SVM_ATOMICS), "SVM atomics")
    flags = c.CL_MEM_SVM_FINE_GRAIN_BUFFER * fine | c.CL_MEM_SVM_ATOMICS * atomics
    block = svm_block(context._state, context._handle, flags, nbytes, ALIGNED)
    allocation = Allocation(context._state, block, nbytes, "svm")
    if not fine:
        allocation.mover = CoarseSvm(context._state, block, nbytes)
        with Queue._private(context) as queue:
            allocation.mover.fetch(queue._submitter, [], True).wait()
    return allocation.shared_array(extents, element)


def usm_empty(
    context: Context,
    shape: Shape,
    dtype: DTypeLike,
    *,
    host: bool = False,
    device: Device | None = None,
) -> SharedArray:
    """Return an uninitialised array in Intel's unified shared memory.

    Parameters
    ----------
    context, shape, dtype
        As in `svm_empty`.
    host
        Keep it in the host's memory. By default it moves between the host and `device`.
    device
        A device of the context. By default, the first.

    Raises
    ------
    UnsupportedError
        If the device lacks `cl_intel_unified_shared_memory`.
    """
    extents, element, nbytes = _layout(context, shape, dtype)
    allocation = _usm(context, "Host" if host else "Shared", device, nbytes)
    return allocation.shared_array(extents, element)


def usm_device_empty(
    context: Context, shape: Shape, dtype: DTypeLike, *, device: Device | None = None
) -> DeviceMemory:
    """Return uninitialised unified memory that stays on a device.

    Parameters
    ----------
    context, shape, dtype, device
        As in `usm_empty`, with the same error.

    Examples
    --------
    >>> memory, out = cl.usm_device_empty(context, 3, np.int32), np.empty(3, np.int32)
    >>> event = cl.enqueue_svm_fill(queue, memory, 7)
    >>> cl.svm_copy(queue, out, memory)
    >>> out
    array([7, 7, 7], dtype=int32)
    """
    extents, element, nbytes = _layout(context, shape, dtype)
    allocation = _usm(context, "Device", device, nbytes)
    if context._state.check_mode:
        whole, pattern = allocation.with_zones(), bytes([UNWRITTEN])
        with Queue._private(context, device) as queue:
            for at, count in spans(0, nbytes):
                arguments = (whole.handle + at, pattern, 1, count)
                queue._submitter.submit("clEnqueueMemFillINTEL", arguments)
            queue.finish()
    return DeviceMemory(allocation, extents, element)


def _zone_bytes(state: ContextState) -> int:
    """A kernel may hold pointers into shared memory, so a guarded copy cannot stand in for it."""
    return ZONE_BYTES if state.check_mode else 0


def _layout(context: Context, shape: Shape, dtype: DTypeLike) -> tuple[tuple[int, ...], DType, int]:
    check_context(context)
    extents, element = ndarrays.layout(shape, dtype)
    nbytes = (math.prod(extents) * element.itemsize or 1) + 2 * _zone_bytes(context._state)
    check_size(context, nbytes)
    return extents, element, nbytes


def _usm(context: Context, where: str, device: Device | None, nbytes: int) -> Allocation:
    state, device = context._state, context._device(device)
    device.require(_USM in device.extensions, f"unified shared memory ({_USM})")
    place = (context._handle,) if where == "Host" else (context._handle, device._handle)
    function = f"cl{where}MemAllocINTEL"
    pointer = state.allocate(calls.create, state.api, function, *place, calls.NULL, nbytes, ALIGNED)
    free = functools.partial(state.api.function("clMemFreeINTEL"), context._handle)
    return Allocation(state, ffi.gc(pointer, free), nbytes, "usm")
