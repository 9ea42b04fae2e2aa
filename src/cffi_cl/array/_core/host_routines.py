"""Runs NumPy's own routines on arrays: in place where the memory is the host's, else on copies."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cffi_cl._generated.constants import CL_MEM_HOST_NO_ACCESS, CL_MEM_HOST_WRITE_ONLY
from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.commands import mapping
from cffi_cl._memory.host.ndarrays import Foreign, HostArray
from cffi_cl._memory.storage import Storage
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._core import transfer
from cffi_cl.array._core.engine import Engine
from cffi_cl.array._core.fused_calls import host_step

if TYPE_CHECKING:
    from cffi_cl.array._functions.array_object import Array

_memories = weakref.WeakKeyDictionary[Storage, HostArray]()
"""Where each buffer's bytes are. Finding out takes longer than many routines do."""


def is_in_place(engine: Engine) -> bool:
    """Whether `run_on_host` copies nothing."""
    return engine.tuning.is_cpu and engine.queue.context.shares_host_memory


def run_on_host(
    routine: Callable[..., object], inputs: Sequence[Array], outputs: Sequence[Array]
) -> None:
    """Wait for the queue, and call `routine` with NumPy arrays for the inputs and the outputs.

    The outputs are new, contiguous arrays of the inputs' queue, which the routine fills; one may be
    an input too. The routine may raise, but writes nothing else and keeps no array. As in a
    kernel, no number gives a warning.
    """
    action = _in_place if is_in_place(outputs[0]._engine) else _on_copies
    host_step(functools.partial(action, routine, len(inputs)), *inputs, *outputs)


def _in_place(routine: Callable[..., object], inputs: int, *arrays: Array) -> None:
    queue = arrays[0]._form.engine.queue
    # A kernel copies what the host cannot look at, or raises if that is mapped.
    arrays = (*[x if _is_plain(x, queue) else x.copy() for x in arrays[:inputs]], *arrays[inputs:])
    hosts = []
    for x in arrays:
        form, size = x._form, x._form.dtype.itemsize
        memory, strides = _memory_of(x._buffer, queue), [step * size for step in form.strides]
        start = x._offset * size if form.size else 0
        hosts.append(np.ndarray(form.shape, form.dtype, memory, start, strides))
    queue.finish()
    _quietly(routine, *hosts)


def _is_plain(x: Array, queue: Queue) -> bool:
    storage = x._buffer._argument
    if queue._submitter.queue_state.restrictions or storage.mover:
        return False
    is_known = storage in _memories or storage.host is not None
    return is_known or not x._buffer.flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY)


def _memory_of(buffer: Buffer, queue: Queue) -> HostArray:
    storage = buffer._argument
    if storage.host is not None:
        return storage.host
    if (memory := _memories.get(storage)) is None:
        pointer, _ = mapping.address_of(queue._submitter, storage, ())
        # It holds the handle and not the storage, or else the entry would never go.
        memory = _memories[storage] = np.asarray(Foreign(pointer, storage.nbytes, storage.handle))
    return memory


def _on_copies(routine: Callable[..., object], inputs: int, *arrays: Array) -> None:
    results = [np.empty(x.shape, x.dtype) for x in arrays[inputs:]]
    _quietly(routine, *map(transfer.download, arrays[:inputs]), *results)
    for x, result in zip(arrays[inputs:], results, strict=True):
        if result.size:
            x._buffer.write(x._engine.queue, result, start=x._offset * x.itemsize)


@np.errstate(all="ignore")
def _quietly(routine: Callable[..., object], *hosts: HostArray) -> None:
    routine(*hosts)
