"""Helpers for an Implementation that has no driver behind it."""

from __future__ import annotations

import threading
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import address_of, new
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.constants import CL_INVALID_VALUE, CL_SUCCESS
from cffi_cl.errors import error_for


class Handles:
    """Makes handles for Python objects, for an `Implementation` with no driver behind it.

    It counts their references. `handles[handle]` is the object, and an unknown handle raises
    `errors.InvalidValue`.

    Examples
    --------
    >>> handles = cl.proxy.Handles()
    >>> handle = handles.mint("cl_mem", bytearray(b"data"))
    >>> handles[handle]
    bytearray(b'data')
    >>> handles.release(handle), len(handles)
    (0, 0)
    """

    def __init__(self) -> None:
        self._entries: dict[int, list[Any]] = {}
        self._lock = threading.RLock()

    def mint(self, ctype: str, value: object = None) -> CData:
        """Return a new handle for `value`, of a C type such as `"cl_mem"`, with one reference."""
        block = new("void **")
        self._entries[address_of(block)] = [value, 1, block]
        return ffi.cast(ctype, block)

    def __getitem__(self, handle: CData) -> Any:
        return self._entry(handle)[0]

    def __len__(self) -> int:
        return len(self._entries)

    def retain(self, handle: CData) -> int:
        """Add a reference, and return `CL_SUCCESS`, as a `clRetain*` function does."""
        with self._lock:
            self._entry(handle)[1] += 1
        return CL_SUCCESS

    def release(self, handle: CData) -> int:
        """Remove a reference, and return `CL_SUCCESS`. The object is forgotten with its last."""
        with self._lock:
            entry = self._entry(handle)
            entry[1] -= 1
            if not entry[1]:
                del self._entries[address_of(handle)]
        return CL_SUCCESS

    def _entry(self, handle: CData) -> list[Any]:
        try:
            return self._entries[address_of(handle)]
        except KeyError:
            raise error_for(
                CL_INVALID_VALUE, f"the use of handle {address_of(handle):#x}"
            ) from None


def answer(value: str | bytes | CData, size: int, out: CData, size_out: CData) -> int:
    """Answer a `clGet*Info` call in an `Implementation`, and return the call's status.

    Parameters
    ----------
    value
        The answer: text, bytes, or what `raw.ffi.new` gives. None is for a query that is not known,
        and gives `CL_INVALID_VALUE`.
    size, out, size_out
        The last three arguments of the call.
    """
    if value is None:
        return CL_INVALID_VALUE
    data = value.encode() + b"\0" if isinstance(value, str) else value
    data = data if isinstance(data, bytes) else bytes(ffi.buffer(data))
    if out:
        if size < len(data):
            return CL_INVALID_VALUE
        ffi.memmove(out, data, len(data))
    if size_out:
        size_out[0] = len(data)
    return CL_SUCCESS
