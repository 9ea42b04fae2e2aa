"""Lets pending work end at exit, and keeps a forked child off its parent's handles."""

import contextlib
import ctypes
import math
import sys
import threading
import time

from cffi_cl._driver import quirks
from cffi_cl._process import exit, fork
from cffi_cl._runtime.context_state import STATES, ContextState, all_states, clear_caches
from cffi_cl._runtime.lifetime import handles
from cffi_cl._runtime.lifetime.deferred_release import DROPPED_QUEUES
from cffi_cl._runtime.lifetime.finalizers import FINALIZERS
from cffi_cl._runtime.submission.poller import POLLER
from cffi_cl.errors import Error

_PROMPT_SECONDS = 0.25


def _drain(seconds: float) -> list[ContextState]:
    """Wait for the commands that no user event holds. Returns the contexts that are still busy."""
    busy = []
    for state in all_states():
        with contextlib.suppress(Error):
            busy += [] if state.queues.drain(seconds) else [state]
    return busy


def wait_for_commands() -> None:
    """Wait for all that can end without the program's help, and for its callbacks."""
    if STATES and sys.version_info[:2] == (3, 12):  # It starts no thread for an atexit handler.
        POLLER.start()
    unset = [user_event for state in all_states() for user_event in list(state.queues.user_events)]
    count = -1
    while count != (count := sum(user_event.status is None for user_event in unset)):
        _drain(math.inf)
        POLLER.wait_for_callbacks()  # One may let more commands go.


def _end() -> None:
    exit.close_to_daemon_threads()
    for state in all_states():
        for queue in state.queues:
            queue.direct = False
    seconds = _PROMPT_SECONDS if exit.is_prompt() else math.inf
    busy, is_building = all_states(), True
    with contextlib.suppress(KeyboardInterrupt):
        busy = _drain(seconds)
        is_building = not exit.wait_for_long_calls(seconds)
    if busy or is_building:
        _give_up(all_states() if is_building else busy)
    elif not exit.is_prompt():
        _report_failures()
    _abandon()


def _report_failures() -> None:
    last = [queue.dependency for state in all_states() for queue in state.queues]
    for failure in {dependency.failure: None for dependency in last if dependency}:
        if failure:
            print(
                f"cffi_cl: nothing waited for a command that failed: {failure()!r}", file=sys.stderr
            )


def _give_up(busy: list[ContextState]) -> None:
    message = "cffi_cl: exiting while OpenCL commands or builds are still running"
    must_skip = any(quirks.EXIT_HANDLER_NEEDS_IDLE in state.quirks for state in busy)
    if must_skip and exit.skip_c_handlers():
        message += "; the exit handlers of C libraries are skipped, as this driver needs"
    print(f"{message}.", file=sys.stderr)


def _abandon() -> list[ContextState]:
    """Never release or free anything that exists now."""
    POLLER.stop()
    handles.abandon_all()
    states = all_states()
    # A reference that nothing ever drops: the driver may go on touching the host's memory.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((states, FINALIZERS.copy())))
    FINALIZERS.clear()
    return states


def release_unused(seconds: float) -> None:
    """Release all that nobody holds any more, as far as that takes no longer than `seconds`."""
    deadline = time.monotonic() + seconds
    POLLER.catch_up(seconds)
    while DROPPED_QUEUES and time.monotonic() < deadline:
        time.sleep(1e-3)
    clear_caches()
    for state in all_states():
        state.deferred.after_wait()


def _in_child() -> None:
    if not STATES:
        handles.abandon_all()
        POLLER.__init__()  # type: ignore[misc]
        return
    for state in _abandon():
        for queue in state.queues:
            # Launchers hold the driver's functions; this sends them the way that raises.
            queue.place, queue.is_lent = None, True
            queue.lock = threading.RLock()


def install() -> None:
    exit.install(wait_for_commands, _end)
    fork.in_child(_in_child)
