"""Waits for an event in a way that gives way to Ctrl-C and to a time limit.

`clWaitForEvents` does neither. So a wait polls while it is short, and then sleeps while a helper
thread makes that call. Someone has to make it: Intel's CPU runtime counts on the waiting thread
as one of its workers.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL, new
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.constants import CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS
from cffi_cl._generated.implementation import Implementation
from cffi_cl.errors import error_for

# How long a wait polls. Handing over costs some 50 µs, but a CPU device needs the core.
CPU_POLL_SECONDS = 200e-6
GPU_POLL_SECONDS = 2e-3
# A signal that lands on a driver's thread does not wake this one, so sleep in slices.
_SLICE_SECONDS = 0.02
# A wait that was given up leaves its helper blocked until the command ends.
_MOST_HELPERS = 8

LONG_CALLS: set[object] = set()
"""One item for each call of `interruptibly` that has not ended."""

_STATUS_POINTER = ffi.typeof("cl_int *")
_yield = getattr(os, "sched_yield", lambda: time.sleep(0))
_idle_helpers: list[SimpleQueue[list[Any]]] = []
_helper_slots = threading.Semaphore(_MOST_HELPERS)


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
    if (status := status_of(api, event)) <= CL_COMPLETE:
        return status
    start = time.perf_counter()
    limit = float("inf") if timeout is None else timeout
    helped = None
    while (status := status_of(api, event)) > CL_COMPLETE:
        elapsed = time.perf_counter() - start
        if not elapsed < limit:
            raise TimeoutError(f"the command is still pending after {timeout} s")
        if elapsed < poll_seconds:
            _yield()
            continue
        if may_block:
            may_block = False
            if timeout is None and threading.current_thread() is not threading.main_thread():
                api.clWaitForEvents(1, [event])  # Signals are the main thread's concern.
                continue
            helped = _ask_helper(api, event)
        if not helped:
            time.sleep(min(elapsed / 16, 2e-3, limit - elapsed))
        elif helped.acquire(timeout=min(_SLICE_SECONDS, limit - elapsed)):
            helped = None
    return status


def interruptibly(call: Callable[[], int]) -> int:
    """Make a long call to the driver so that Ctrl-C ends the wait for it. The call goes on."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    outcomes: SimpleQueue[int | BaseException] = SimpleQueue()

    def run() -> None:
        try:
            outcome: int | BaseException = work.pop()()
        except BaseException as error:
            outcome = error
        LONG_CALLS.discard(outcomes)
        outcomes.put(outcome)

    work = [call]  # So that the thread holds nothing of the caller's once it has answered.
    LONG_CALLS.add(outcomes)
    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:  # The interpreter is shutting down.
        run()
    while True:
        with contextlib.suppress(Empty):
            if isinstance(outcome := outcomes.get(timeout=_SLICE_SECONDS), BaseException):
                raise outcome
            return outcome


def _ask_helper(api: Implementation, event: CData) -> threading.Lock | None:
    """A lock that opens when the event ends, or None if every helper is taken."""
    try:
        requests = _idle_helpers.pop()
    except IndexError:
        if not _helper_slots.acquire(blocking=False):
            return None
        requests = SimpleQueue()
        try:
            _thread.start_new_thread(_help, (requests,))
        except RuntimeError:  # The interpreter is shutting down.
            return None
    ended = threading.Lock()
    ended.acquire()
    requests.put([api, event, ended])
    return ended


def _help(requests: SimpleQueue[list[Any]]) -> None:
    while True:
        request = requests.get()
        ended = request.pop()
        try:
            request[0].clWaitForEvents(1, request[1:])
        finally:
            request.clear()  # So that the waiter's reference to the event is the last.
            ended.release()
        _idle_helpers.append(requests)
