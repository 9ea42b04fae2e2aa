"""Copies between the host and arrays, and between queues."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._memory.host import ndarrays as host_arrays
from cffi_cl._memory.host.dtypes import DType
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.transfer import routes
from cffi_cl._runtime.context_state import with_room
from cffi_cl.array._core import dtypes, unwritten
from cffi_cl.array._core.array import is_array, is_private
from cffi_cl.array._core.engine import Engine
from cffi_cl.array._core.fused_calls import OPEN_TRACES, after_upload, before_read

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

_PAGE_BYTES = 1024


def host_data(engine: Engine, data: Any, dtype: DType | None = None) -> HostArray:
    """Host memory as it is, or numbers and lists in a new array of a dtype that the device has."""
    if isinstance(data, bool | int | float | complex | list | tuple | range):
        made: HostArray = with_room(np.asarray, data, dtype)
        if dtype is not None or engine.rules.has(made.dtype):
            return made
        with np.errstate(over="ignore"):  # From the data again, so that an int must fit.
            return with_room(np.asarray, data, engine.rules.fit(made.dtype))
    if hasattr(data, "__array__") and not hasattr(data, "__array_interface__"):
        data = np.asarray(data)
    array = host_arrays.as_array(data)[0]
    return (
        array
        if dtype is None or host_arrays.native(array.dtype) == dtype
        else host_arrays.converted(array, dtype)
    )


def upload(engine: Engine, host: HostArray) -> Array:
    array = engine.empty(dtypes.checked(host_arrays.native(host.dtype)), host.shape)
    if host.size:
        array._buffer.write(engine.queue, host)
        if OPEN_TRACES:
            after_upload(array, host)
    return array


def contiguous(x: Array) -> Array:
    return x if x._form.is_contiguous else x.copy()


def download(x: Array, out: HostArray | None = None) -> HostArray:
    x = contiguous(x)
    form = x._form
    if OPEN_TRACES:
        before_read(x)
    if out is None:
        out = host_arrays.empty(form.shape, form.dtype)
    elif host_arrays.destination_for(out, form.dtype).shape != form.shape:
        raise ValueError(f"out has shape {np.shape(out)}, and the array {form.shape}")
    if form.size:
        _read(x, out if type(out) is np.ndarray else host_arrays.destination_for(out, form.dtype))
    return out


def one_value(x: Array) -> HostArray:
    """The only element of an array, as a 0-d one."""
    if OPEN_TRACES:
        before_read(x)
    elif (value := _from_page(x)) is not None:
        return value
    _read(x, out := np.empty((), x._form.dtype))
    return out


def _from_page(x: Array) -> HostArray | None:
    """Reads an element with its neighbours, which a loop is likely to ask for next."""
    form = x._form
    with form.engine.lock:
        owner, buffer, start = x._holder, x._buffer, x._offset * form.nbytes
        if (
            form.role != "scalar"
            or form.dtype.names
            or not is_array(owner)
            or not is_private(owner)
        ):
            return None
        known = unwritten.measures_of(owner)
    first, submitter = start - start % _PAGE_BYTES, buffer._submitter(form.engine.queue)
    if (page := known.get("page")) is None or page[0] != first:
        page = first, np.empty(min(_PAGE_BYTES, owner._form.nbytes - first), np.uint8)
        routes.read(submitter, buffer._argument, *page, None)
        known["page"] = page
    # If it has moved, the page may be from after a write.
    return np.ndarray((), form.dtype, page[1], start - first) if buffer is x._buffer else None


def _read(x: Array, out: HostArray) -> None:
    form, buffer = x._form, None
    # An element moves before a write, by another thread too. What was read may then be too new.
    while buffer is not x._buffer:
        with form.engine.lock:
            buffer, start = x._buffer, x._offset * form.dtype.itemsize
        routes.read(buffer._submitter(form.engine.queue), buffer._argument, start, out, None)


def move(x: Array, engine: Engine) -> Array:
    """A copy for another queue. Neither queue is waited for if they share a context."""
    source, target = x._form.engine.queue, engine.queue
    if source.context != target.context:
        return upload(engine, download(x))
    x = unwritten.in_own_memory(contiguous(x))
    before_read(x)
    result = engine.empty(x.dtype, x.shape)
    try:
        copied = x._buffer.enqueue_copy_to(
            source,
            result._buffer,
            source_start=x._offset * x.itemsize if x.size else 0,
            count=x.nbytes,
            wait_for=[target.enqueue_marker()],
        )
        target.enqueue_barrier(wait_for=[copied])
    except BaseException:
        result._holder = None  # Not back to the pool: the copy may still be writing it.
        raise
    x._form.engine.wait_if_exposed([x])
    return result
