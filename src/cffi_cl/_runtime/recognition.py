"""Tells whether an address that other code gave is an OpenCL object of some kind.

PoCL and Oclgrind take any object for any other, and crash on what they then read. So only queries
that copy a field are asked, and a pointer among the answers is followed only if it is an object.
"""

from __future__ import annotations

import functools
import os
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._driver.discovery import installed
from cffi_cl._driver.native import Native, dispatch_table_of
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl.errors import Error

_KINDS = [f"cl_{kind}" for kind in "mem event sampler kernel program context command_queue".split()]
_MOST_DEVICES = 1024


def is_readable(pointer: CData) -> bool:
    if not pointer:
        return False
    # The kernel reports a wild pointer, where reading it would crash.
    reader, writer = os.pipe()
    try:
        return bool(os.write(writer, ffi.buffer(ffi.cast("char *", pointer), ffi.sizeof("void *"))))
    except OSError:
        return False
    finally:
        os.close(reader)
        os.close(writer)


def may_be_handle(pointer: CData) -> bool:
    """Whether it is safe to ask a driver about it."""
    return is_readable(pointer) or any(
        not api.dispatch_table and (api.is_root(pointer) or _has_numbers_for_handles(api))
        for api in installed().natives
    )


@functools.cache
def _has_numbers_for_handles(api: Native) -> bool:
    """Such a driver looks a handle up, where another would crash on a wild one."""
    try:
        arguments = (calls.NULL, 1, api.devices[:1], calls.NULL, calls.NULL)
        context = calls.create(api, "clCreateContext", *arguments)
    except Error:
        return False
    is_number = not is_readable(context)
    api.clReleaseContext(context)
    return is_number


def is_of_kind(api: Native, ctype: str, pointer: CData) -> bool:
    roots = api.devices
    if api.is_root(pointer):
        return ctype == ("cl_device_id" if pointer in roots else "cl_platform_id")
    witness = _Witness(api)

    def answers(query: int) -> list[int]:
        return [witness.ask("Device", "cl_uint", root, query) for root in roots]

    def is_nothing_else() -> bool:
        return not any(witness.is_a(kind, pointer) for kind in _KINDS if kind != ctype)

    if ctype == "cl_device_id":  # No query of a sub-device is safe to ask of anything else.
        parts = max(answers(c.CL_DEVICE_PARTITION_MAX_SUB_DEVICES), default=0)
        return parts > 1 and is_nothing_else()
    if ctype == "cl_command_queue" and quirks.UNCHECKED_QUEUE_QUERIES in api.quirks:
        return is_nothing_else()
    return ctype != "cl_platform_id" and witness.is_a(ctype, pointer)


class _Witness:
    def __init__(self, api: Native) -> None:
        self._api = api

    def is_a(self, ctype: str, pointer: CData) -> bool:
        if table := self._api.dispatch_table:
            if not is_readable(pointer) or dispatch_table_of(pointer) != table:
                return False
        elif not (pointer and may_be_handle(pointer)):
            return False
        try:
            return bool(getattr(self, f"_{ctype}")(ffi.cast(ctype, pointer)))
        except Error:
            return False

    def ask(self, noun: str, ctype: str, handle: CData, query: int) -> Any:
        return calls.query_value(self._api, f"clGet{noun}Info", ctype, handle, query)

    def _has_context(self, noun: str, handle: CData, query: int) -> bool:
        context = self.ask(noun, "cl_context", handle, query)
        return context != handle and self.is_a("cl_context", context)

    def _cl_context(self, handle: CData) -> bool:
        count = self.ask("Context", "cl_uint", handle, c.CL_CONTEXT_NUM_DEVICES)
        return bool(0 < count <= _MOST_DEVICES)

    def _cl_command_queue(self, handle: CData) -> bool:
        device = self.ask("CommandQueue", "cl_device_id", handle, c.CL_QUEUE_DEVICE)
        if not self._has_context("CommandQueue", handle, c.CL_QUEUE_CONTEXT):
            return False
        context = self.ask("CommandQueue", "cl_context", handle, c.CL_QUEUE_CONTEXT)
        listed = calls.query_bytes(self._api, "clGetContextInfo", context, c.CL_CONTEXT_DEVICES)
        return device in list(ffi.from_buffer("cl_device_id[]", listed))

    def _cl_mem(self, handle: CData) -> bool:
        kind = self.ask("MemObject", "cl_uint", handle, c.CL_MEM_TYPE)
        is_known = c.CL_MEM_OBJECT_BUFFER <= kind <= c.CL_MEM_OBJECT_PIPE
        return is_known and self._has_context("MemObject", handle, c.CL_MEM_CONTEXT)

    def _cl_event(self, handle: CData) -> bool:
        command = self.ask("Event", "cl_uint", handle, c.CL_EVENT_COMMAND_TYPE)
        is_known = c.CL_COMMAND_NDRANGE_KERNEL <= command < 0x10000
        return is_known and self._has_context("Event", handle, c.CL_EVENT_CONTEXT)

    def _cl_sampler(self, handle: CData) -> bool:
        mode = self.ask("Sampler", "cl_uint", handle, c.CL_SAMPLER_FILTER_MODE)
        is_known = mode in (c.CL_FILTER_NEAREST, c.CL_FILTER_LINEAR)
        return is_known and self._has_context("Sampler", handle, c.CL_SAMPLER_CONTEXT)

    def _cl_kernel(self, handle: CData) -> bool:
        program = self.ask("Kernel", "cl_program", handle, c.CL_KERNEL_PROGRAM)
        return program != handle and self.is_a("cl_program", program)

    def _cl_program(self, handle: CData) -> bool:
        count = self.ask("Program", "cl_uint", handle, c.CL_PROGRAM_NUM_DEVICES)
        return 0 < count <= _MOST_DEVICES and self._has_context(
            "Program", handle, c.CL_PROGRAM_CONTEXT
        )
