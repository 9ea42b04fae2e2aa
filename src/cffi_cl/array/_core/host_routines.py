"""Runs NumPy's own routines on arrays: in place where the memory is the host's, else on copies."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._generated.constants import CL_MEM_HOST_NO_ACCESS, CL_MEM_HOST_WRITE_ONLY
from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.commands import mapping
from cffi_cl._memory.host.dtypes import DType
from cffi_cl._memory.host.ndarrays import Foreign, HostArray
from cffi_cl._memory.storage import Storage
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._core import transfer
from cffi_cl.array._core.array import is_array, is_private, overlap
from cffi_cl.array._core.engine import Engine, engine_in
from cffi_cl.array._core.fused_calls import host_step
from cffi_cl.array._core.layout import Ints
from cffi_cl.array._core.unwritten import before_write

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

_memories = weakref.WeakKeyDictionary[Storage, HostArray]()
"""Where each buffer's bytes are. Finding out takes longer than many routines do."""

_ARRAY = object()
"""In place of an array that a host routine is given."""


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
    engine = engine_in([x._form for x in (*inputs, *outputs)], outputs[0]._engine)
    action = _in_place if is_in_place(engine) else _on_copies
    host_step(functools.partial(action, routine, len(inputs)), *inputs, *outputs)


def by_numpy(
    function: Callable[..., Any],
    inputs: Sequence[Array],
    *results: tuple[DType, Ints],
    **options: Any,
) -> list[Array]:
    """The results of a function of NumPy's, whose dtypes and shapes are known beforehand."""
    count = len(inputs)

    def routine(*hosts: HostArray) -> None:
        found = function(*hosts[:count], **options)
        for out, value in zip(hosts[count:], found if len(results) > 1 else [found], strict=True):
            out[...] = value

    outputs = [inputs[0]._engine.result_form(*result).empty() for result in results]
    run_on_host(routine, inputs, outputs)
    return outputs


def update_by_numpy(update: Callable[..., object], x: Array, key: Any, *values: Any) -> None:
    """Call `update(x, key, *values)` with NumPy's arrays, on a device that `is_in_place`."""
    parts = [*(key if isinstance(key, tuple) else (key,)), *values]
    arrays = [part for part in parts if is_array(part)]
    engine_in([array._form for array in (x, *arrays)], x._engine)
    kept = [_ARRAY if is_array(part) else _as_it_is_now(part) for part in parts]
    routine = functools.partial(_with_key, update, kept, len(parts) - len(values))
    host_step(functools.partial(_update, routine), *arrays, x)


def _as_it_is_now(part: Any) -> Any:
    """For a replay to keep. Arrays inside it are read here, where a fused call sees that."""
    if isinstance(part, slice):
        ends = (part.start, part.stop, part.step)
        return slice(*[None if end is None else operator.index(end) for end in ends])
    if part is None or part is ... or isinstance(part, int | float | complex):
        return part
    host = np.array(part)
    if host.dtype == object and hasattr(part, "__index__"):
        return operator.index(part)
    # An empty list is an index, though NumPy makes floats of it.
    return host.astype(np.intp) if not host.size and isinstance(part, list | tuple) else host


def _with_key(
    update: Callable[..., object], parts: list[Any], count: int, *hosts: HostArray
) -> None:
    """The first `count` parts are the key's. The array to update is the last of `hosts`."""
    arrays = iter(hosts)
    parts = [next(arrays) if part is _ARRAY else part for part in parts]
    update(hosts[-1], tuple(parts[:count]), *parts[count:])


def _update(routine: Callable[..., object], *arrays: Array) -> None:
    target, engine = arrays[-1], arrays[-1]._engine
    inputs = [x.copy() if overlap(x, target) else x for x in arrays[:-1]]
    if is_private(target) and not target._is_scalar():
        engine.queue.finish()  # So that the lock is not held during a long wait.
        with engine.lock:
            before_write(target._buffer)
            _in_place(routine, len(inputs), *inputs, target)
    else:  # Only a launch knows all that writing other memory involves.
        _in_place(routine, len(inputs), *inputs, changed := target.copy())
        target[...] = changed


def _in_place(routine: Callable[..., object], inputs: int, *arrays: Array) -> None:
    queue = arrays[0]._form.engine.queue
    may_be_mapped = queue._submitter.queue_state.restrictions
    hosts: list[HostArray] = []
    copies = []  # Kept until the routine has read them.
    for x in arrays:
        memory = _memories.get(x._buffer._argument)
        if memory is None or may_be_mapped:
            if len(hosts) < inputs and (may_be_mapped or _is_hidden(x._buffer)):
                copies.append(x := x.copy())  # A kernel can read it, or raises if it is mapped.
            memory = _memory_of(x._buffer, queue)
        form, size = x._form, x._form.dtype.itemsize
        strides = None if form.is_contiguous else [step * size for step in form.strides]
        start = x._offset * size if form.size else 0
        hosts.append(np.ndarray(form.shape, form.dtype, memory, start, strides))
    queue.finish()
    _quietly(routine, *hosts)


def _is_hidden(buffer: Buffer) -> bool:
    is_barred = buffer.flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY)
    return bool(is_barred or buffer._argument.mover)


def _memory_of(buffer: Buffer, queue: Queue) -> HostArray:
    storage = buffer._argument
    if (memory := storage.host) is None:
        pointer, _ = mapping.address_of(queue._submitter, storage, ())
        # It holds the handle and not the storage, or else the entry would never go.
        memory = np.asarray(Foreign(pointer, storage.nbytes, storage.handle))
    _memories[storage] = memory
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
