"""Waits for an event in a way that gives way to Ctrl-C and to a time limit.

`clWaitForEvents` does neither. So a wait polls while it is short, and then sleeps while a helper
thread makes that call. Someone has to make it: Intel's CPU runtime counts on the waiting thread
as one of its workers.
"""

from __future__ import annotations

import functools
import os
import threading
import time

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL, new
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.constants import CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS
from cffi_cl._generated.implementation import Implementation
from cffi_cl._process import exit, threads
from cffi_cl.errors import InvalidOperation, error_for

# How long a wait polls. Handing over costs some 50 µs, but a CPU device needs the core.
CPU_POLL_SECONDS = 200e-6
GPU_POLL_SECONDS = 2e-3
# A wait that was given up leaves its helper blocked until the command ends.
_MOST_HELPERS = 8

IN_NATIVE_KERNELS: set[int] = set()
"""The driver's threads that are running a Python function as a command."""

_STATUS_POINTER = ffi.typeof("cl_int *")
_yield = getattr(os, "sched_yield", lambda: time.sleep(0))
_helpers: set[int] = set()


def status_of(api: Implementation, event: CData) -> int:
    """An event's execution status: positive while pending, negative if it failed."""
    status = new(_STATUS_POINTER)
    if code := api.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, 4, status, NULL):
        raise error_for(code, "clGetEventInfo")
    result: int = status[0]
    return result


def wait(
    api: Implementation, event: CData, timeout: float | None, poll_seconds: float, may_block: bool
) -> int:
    """Wait for a flushed event and return its last status. Raises `TimeoutError`.

    `may_block` is false for an event behind a user event, on which drivers spin.
    """
    if IN_NATIVE_KERNELS and threading.get_ident() in IN_NATIVE_KERNELS:
        raise InvalidOperation(
            "a native kernel cannot wait for OpenCL: the commands may be waiting for it. Give "
            "enqueue_native() the buffers that it needs, or use event.add_done_callback()."
        )
    if (status := status_of(api, event)) <= CL_COMPLETE:
        return status
    try:
        return _wait(api, event, timeout, poll_seconds, may_block)
    except KeyboardInterrupt:
        exit.note_interrupt(functools.partial(_is_pending, api, event))
        raise


def _is_pending(api: Implementation, event: CData) -> bool:
    return status_of(api, event) > CL_COMPLETE


def _wait(
    api: Implementation, event: CData, timeout: float | None, poll_seconds: float, may_block: bool
) -> int:
    start = time.perf_counter()
    limit = float("inf") if timeout is None else timeout
    helper = None
    while (status := status_of(api, event)) > CL_COMPLETE:
        elapsed = time.perf_counter() - start
        if not elapsed < limit:
            raise TimeoutError(f"the command is still pending after {timeout} s")
        if elapsed < poll_seconds:
            _yield()
            continue
        if may_block:
            may_block = False
            if timeout is None and not threads.is_main():
                api.clWaitForEvents(1, [event])  # Signals are the main thread's concern.
                continue
            job = threads.Job("wait", functools.partial(_block, api, event))
            helper = job if len(_helpers) < _MOST_HELPERS and job.start() else None
        if not helper:
            time.sleep(min(elapsed / 16, 2e-3, limit - elapsed))
        elif helper.wait(min(threads.SLICE_SECONDS, limit - elapsed)):
            helper = None
    return status


def _block(api: Implementation, event: CData) -> None:
    _helpers.add(threading.get_ident())
    try:
        api.clWaitForEvents(1, [event])
    finally:
        _helpers.discard(threading.get_ident())
