"""Native kernels: a Python function as a command of a queue."""

from __future__ import annotations

import functools
import itertools
import threading
import weakref
from collections.abc import Callable

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.commands import mapping
from cffi_cl._memory.commands.command import Command
from cffi_cl._memory.host import ndarrays
from cffi_cl._process import exit
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.queue import Queue, submitter_of
from cffi_cl._runtime.submission.dependencies import Dependency, raising
from cffi_cl._runtime.submission.submitter import as_events
from cffi_cl._runtime.submission.waiting import IN_NATIVE_KERNELS

_pending: weakref.WeakValueDictionary[int, Callable[[CData], None]] = weakref.WeakValueDictionary()
"""Their contexts keep them: one that comes behind a failure may never run."""
_serials = itertools.count(1)


def enqueue_native(
    queue: Queue, function: Callable[..., object], *buffers: Buffer, wait_for: WaitFor = ()
) -> Event:
    """Run a Python function as a command of a queue, and return its event without waiting.

    Parameters
    ----------
    queue
        A queue of a CPU device.
    function
        It runs on a thread of the driver's, where waiting for OpenCL raises `InvalidOperation`.
        What it raises is raised by whatever waits behind it.
    *buffers
        The function is given a NumPy array over the memory of each, and must not keep it.
    wait_for
        An event, or several, that must end first.

    Raises
    ------
    UnsupportedError
        If the device has no native kernels, or does not share the host's memory.

    Examples
    --------
    >>> x = cl.Buffer.copy_of(context, [3, 1, 2], np.int32)
    >>> event = cl.enqueue_native(queue, lambda array: array.sort(), x)
    >>> x.read(queue)
    array([1, 2, 3], dtype=int32)
    """
    if not callable(function) or not all(isinstance(buffer, Buffer) for buffer in buffers):
        raise TypeError("enqueue_native() takes a queue, a function, and Buffers")
    submitter = submitter_of(queue, getattr(queue, "_state", None), "function")
    for buffer in buffers:
        buffer._submitter(queue)
    able = submitter.device.execution_capabilities & c.CL_EXEC_NATIVE_KERNEL
    submitter.device.require(able and submitter.device.shares_host_memory, "native kernels")
    storages = [buffer._argument for buffer in buffers]
    layouts = [(buffer.shape, buffer.dtype or ndarrays.BYTE) for buffer in buffers]
    outcome = Dependency(is_source=True)

    def run(pointers: CData) -> None:
        try:
            IN_NATIVE_KERNELS.add(threading.get_ident())
            views = []
            for pointer, storage, layout in zip(pointers, storages, layouts, strict=True):
                views.append(ndarrays.Foreign(pointer, storage.nbytes, storage).as_array(*layout))
                views[-1].flags.writeable = storage.kind.access != "r"
            function(*views)
        except BaseException as error:
            outcome.failure = raising(error)
        IN_NATIVE_KERNELS.discard(threading.get_ident())
        outcome.resolve()

    serial = next(_serials)
    # The driver copies this block, and puts each buffer's address in place of its handle.
    contents = handles = [storage.handle for storage in storages]
    if quirks.NATIVE_ARGUMENT_ORDER in submitter.device.quirks:
        is_hidden = any(buffer.flags & c.CL_MEM_HOST_NO_ACCESS for buffer in buffers)
        submitter.device.require(not is_hidden, "native kernels on CL_MEM_HOST_NO_ACCESS buffers")
        wait_for = as_events(wait_for)
        found = [mapping.address_of(submitter, storage, wait_for) for storage in storages]
        contents, handles = [address for address, _ in found], []
        wait_for += [event for _, event in found]
    head = [ffi.cast("void *", n) for n in (serial, len(contents))]
    block = calls.new("void *[]", head + contents)
    places = [block + 2 + index for index in range(len(handles))]
    listed = (len(handles), handles or calls.NULL, places or calls.NULL)
    step = ("clEnqueueNativeKernel", (_trampoline(), block, ffi.sizeof(block), *listed))
    _pending[serial] = run
    command = Command([step], (), storages, getattr(function, "__name__", ""))
    try:
        event = command.enqueue(submitter, wait_for)
    finally:  # If an interrupt cuts this short, the command does nothing.
        submitter.context_state.deferred.retire(run, 0)
    if event._dependency:
        outcome.follow(event._dependency)
    submitter.queue_state.depend_on(outcome)
    event._dependency = outcome
    return event


@functools.cache
def _trampoline() -> CData:
    def dispatch(argument: CData) -> None:
        block = ffi.cast("void **", argument)
        if (run := _pending.pop(calls.address_of(block[0]), None)) and not exit.is_cut_short():
            run(block[2 : 2 + calls.address_of(block[1])])

    return ffi.callback(ffi.typeof("clEnqueueNativeKernel_pointer").args[1], dispatch)
