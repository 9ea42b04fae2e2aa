"""The stages of the interpreter's exit, and the calls that must not be running at its end.

A normal exit waits twice: when Python waits for its threads, and after the last `atexit` handler.
An exit is *prompt* after Ctrl-C or an uncaught exception, and then hardly waits at all.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from cffi_cl._process import fork, threads

_Result = TypeVar("_Result")

_long_calls: set[object] = set()
fork.in_child(_long_calls.clear)


class _State:
    is_over = False
    """The last `atexit` handler has run."""
    was_interrupted = False
    interrupted_work: Callable[[], bool] = staticmethod(bool)
    """Tells whether what the user last gave up waiting for, with Ctrl-C, is still going on."""


def refuse_daemon_threads() -> None:
    """End a thread that would start work in a driver that is about to be torn down."""
    if _State.is_over and not threads.is_main():
        raise SystemExit


def is_over() -> bool:
    return _State.is_over


def is_cut_short() -> bool:
    """Whether Python is about to finish without waiting for what is pending."""
    return _State.is_over and is_prompt()


def close_to_daemon_threads() -> None:
    _State.is_over = True


@contextlib.contextmanager
def long_call() -> Iterator[None]:
    """Surrounds each call that may run a driver's compiler, which exit must not tear down."""
    call = threading.get_ident()
    try:
        _long_calls.add(call)
        refuse_daemon_threads()
        yield
    finally:
        _long_calls.discard(call)


def wait_for_long_calls(seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while (running := _long_calls - {threading.get_ident()}) and time.monotonic() < deadline:
        time.sleep(1e-3)
    return not running


def interruptibly(name: str, call: Callable[[], _Result]) -> _Result:
    """Make a long call so that Ctrl-C ends the wait for it. The call goes on."""
    if not threads.is_main() or _State.is_over:
        return call()
    job = threads.in_background(name, call)
    try:
        return job.result()
    except KeyboardInterrupt:
        note_interrupt(lambda: not job.has_ended)
        raise


def note_interrupt(is_going_on: Callable[[], bool]) -> None:
    """A program that catches Ctrl-C and then ends is not made to wait for the same work again."""
    _State.interrupted_work = is_going_on


def is_prompt() -> bool:
    # At a prompt or under pytest, this is of an exception that did not end the program.
    traceback = None if hasattr(sys, "ps1") else getattr(sys, "last_traceback", None)
    is_uncaught = traceback is not None and traceback.tb_frame.f_back is None
    return is_uncaught or _State.was_interrupted or _State.interrupted_work()


def skip_c_handlers() -> bool:
    """End the process once Python has finished, with its status. Only glibc can do this."""
    if sys.platform != "linux" or not hasattr(libc := ctypes.CDLL(None), "on_exit"):
        return False
    # The last to be registered runs first.
    libc.on_exit(libc["_exit"], None)
    libc["__cxa_atexit"](libc.fflush, None, None)
    return True


class _AfterHandlers:
    """Python lets go of the `atexit` handlers only when all have run, whatever their order."""

    is_due = False
    """Not when they are merely cleared, as multiprocessing does in its children."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action

    def __call__(self) -> None:
        self.is_due = True

    def __del__(self) -> None:
        if self.is_due:
            self._action()


def install(wait: Callable[[], object], end: Callable[[], object]) -> None:
    """Have `wait` called at both stages of a normal exit, and `end` after the last of any exit."""

    def wait_unless_prompt() -> None:
        try:
            if not is_prompt():
                wait()
        except KeyboardInterrupt:
            _State.was_interrupted = True

    def last_stage() -> None:
        wait_unless_prompt()
        end()

    atexit.register(last := _AfterHandlers(last_stage))
    try:
        # As concurrent.futures does. Unlike atexit, it serves the children of multiprocessing.
        threading._register_atexit(wait_unless_prompt)  # type: ignore[attr-defined]
    except RuntimeError:  # This is being imported by a handler, so `last` will not be called.
        last.is_due = True
