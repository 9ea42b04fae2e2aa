"""The library's threads. Each is a named daemon, and idle ones are used again."""

from __future__ import annotations

import _thread
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Generic, TypeVar

from cffi_cl._process import fork

_Result = TypeVar("_Result")

SLICE_SECONDS = 0.02
"""A signal that lands on a driver's thread does not wake a sleeper, so sleep in slices."""
_MOST_IDLE = 16
_PREFIXES = ("cffi_cl ", "Dummy-")
"""Of the names of our threads, and of those that Python gives to a driver's."""

_idle: list[SimpleQueue[Job[object]]] = []
fork.in_child(_idle.clear)


def is_main() -> bool:
    """Whether this is the thread that Ctrl-C interrupts."""
    return threading.get_ident() == threading.main_thread().ident


def is_alone() -> bool:
    """Whether the program has started no other thread that is still running."""
    others = [thread for thread in threading.enumerate() if not thread.name.startswith(_PREFIXES)]
    return others == [threading.current_thread()]


def start(name: str, function: Callable[[], object]) -> bool:
    """Start a thread without waiting, as a finalizer may. False once Python allows no more."""
    thread = threading.Thread(target=function, name=f"cffi_cl {name}", daemon=True)
    try:
        # `thread.start()` takes locks and waits, so it is left to a thread that then ends.
        _thread.start_new_thread(thread.start, ())
    except RuntimeError:
        return False
    return True


def reported(function: Callable[[], object]) -> object:
    """Call a function; if it raises, report that as a thread's uncaught exception."""
    try:
        return function()
    except BaseException:
        threading.excepthook(
            threading.ExceptHookArgs((*sys.exc_info(), threading.current_thread()))
        )
        return None


class Job(Generic[_Result]):
    """A call on a worker thread, which goes on if the wait for it is given up."""

    def __init__(self, name: str, function: Callable[[], _Result]) -> None:
        self.has_ended = False
        self._name = name
        self._function = [function]
        self._results: list[_Result] = []
        self._errors: list[BaseException] = []
        self._ended = threading.Lock()
        self._ended.acquire()

    def start(self) -> bool:
        """False if there is no thread for it."""
        try:
            jobs = _idle.pop()
        except IndexError:
            jobs = SimpleQueue()
            if not start("worker", lambda: _serve(jobs)):
                return False
        jobs.put(self)  # type: ignore[arg-type]
        return True

    def wait(self, seconds: float = SLICE_SECONDS) -> bool:
        """Whether it ended in that time."""
        return self.has_ended or self._ended.acquire(timeout=seconds)

    def result(self) -> _Result:
        """Wait, and return what the function returned, or raise what it raised."""
        while not self.wait():
            pass
        if self._errors:
            raise self._errors.pop()  # Kept here, its traceback would make a cycle.
        return self._results[0]

    def run(self) -> None:
        self._call()
        self._end()

    def _call(self) -> None:
        try:
            # Popped, so that the waiter's references to what it uses are the last.
            self._results.append(self._function.pop()())
        except BaseException as error:
            self._errors.append(error)

    def _end(self) -> None:
        self.has_ended = True
        self._ended.release()


def _serve(jobs: SimpleQueue[Job[object]]) -> None:
    thread, is_needed = threading.current_thread(), True
    while is_needed:
        job = jobs.get()
        thread.name = f"cffi_cl {job._name}"
        job._call()
        thread.name = "cffi_cl worker"
        if is_needed := len(_idle) < _MOST_IDLE:
            _idle.append(jobs)
        job._end()
        del job


def in_background(name: str, function: Callable[[], _Result]) -> Job[_Result]:
    """Start a job. Where Python allows no more threads, it runs here and now."""
    if not (job := Job(name, function)).start():
        job.run()
    return job
