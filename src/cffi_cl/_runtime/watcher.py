"""A Python thread that polls for things that nobody is waiting for, and runs users' callbacks.

The driver's own callbacks would run Python on its threads, where it must not block, and where
it crashes the process if the interpreter is exiting.
"""

from __future__ import annotations

import _thread
import contextlib
import sys
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

_SHORTEST_PAUSE, _LONGEST_PAUSE = 50e-6, 2e-3
# When callbacks have made no progress for this long, one is blocking: start another runner.
_STALL_SECONDS = 0.05
_RUNNER_IDLE_SECONDS = 1.0

_Watch = tuple[Callable[[], bool], Callable[[], object]]


class _Watcher:
    def __init__(self) -> None:
        self._inbox: SimpleQueue[_Watch] = SimpleQueue()
        self._callbacks: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._started = threading.Lock()
        self._runners: set[object] = set()
        self._last_progress = 0.0
        self._stopped = False

    def when(self, is_ready: Callable[[], bool], action: Callable[[], object]) -> None:
        """Call `action`, which must be brief, once `is_ready()`. Safe in a finalizer."""
        self._inbox.put((is_ready, action))
        # Not threading.Thread, whose start() takes locks and waits.
        if not self._stopped and self._started.acquire(blocking=False):
            _thread.start_new_thread(self._watch, ())

    def run(self, callback: Callable[[], object]) -> None:
        """Run a user's function, which may block or raise, on a thread of ours."""
        if self._callbacks.empty():
            self._last_progress = time.monotonic()
        self._callbacks.put(callback)
        self.when(lambda: True, self._staff)

    def catch_up(self, seconds: float) -> None:
        """Wait until what is ready now has been acted on and let go of."""
        for _ in range(2 * self._started.locked()):
            seen = threading.Event()
            self.when(lambda: True, seen.set)
            seen.wait(seconds)

    def stop(self) -> None:
        self._stopped = True

    def _watch(self) -> None:
        watches: list[_Watch] = []
        pause = _SHORTEST_PAUSE
        while not self._stopped:
            with contextlib.suppress(Empty):
                is_busy = watches or not self._callbacks.empty()
                watches.append(self._inbox.get(timeout=pause if is_busy else None))
                pause = _SHORTEST_PAUSE
                while True:
                    watches.append(self._inbox.get_nowait())
            start = time.perf_counter()
            watches = self._fire_ready(watches)
            self._staff()
            # However many there are to poll, polling takes a small share of the time.
            time.sleep(min(4 * (time.perf_counter() - start), _STALL_SECONDS) * (len(watches) > 64))
            pause = min(pause * 1.25, _LONGEST_PAUSE)

    def _fire_ready(self, watches: list[_Watch]) -> list[_Watch]:
        # Newest first, so that if a later command is seen to be done, the earlier ones are too.
        ready = [_is_ready(is_ready) for is_ready, _ in reversed(watches)][::-1]
        for (_, action), fire in zip(watches, ready, strict=True):
            if fire and not self._stopped:
                _reported(action)
        return [watch for watch, fired in zip(watches, ready, strict=True) if not fired]

    def _staff(self) -> None:
        is_stalled = time.monotonic() - self._last_progress > _STALL_SECONDS
        if not self._callbacks.empty() and (is_stalled or not self._runners):
            self._last_progress = time.monotonic()
            runner = threading.Thread(target=self._serve, name="cffi_cl callbacks", daemon=True)
            self._runners.add(runner)
            runner.start()

    def _serve(self) -> None:
        with contextlib.suppress(Empty):
            while not self._stopped:
                _reported(self._callbacks.get(timeout=_RUNNER_IDLE_SECONDS))
                self._last_progress = time.monotonic()
        self._runners.discard(threading.current_thread())


def _is_ready(is_ready: Callable[[], bool]) -> bool:
    """One failed poll decides nothing. After two, waiting longer would be waiting for ever."""
    try:
        return is_ready()
    except Exception:
        return _reported(is_ready) is not False


def _reported(function: Callable[[], object]) -> object:
    """Call a function; if it raises, report that as a thread's uncaught exception."""
    try:
        return function()
    except BaseException:
        threading.excepthook(
            threading.ExceptHookArgs((*sys.exc_info(), threading.current_thread()))
        )
        return None


WATCHER = _Watcher()
