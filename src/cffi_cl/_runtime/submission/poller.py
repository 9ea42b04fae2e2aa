"""A Python thread that polls for things that nobody is waiting for, and runs users' callbacks.

The driver's own callbacks would run Python on its threads, where it must not block, and where
it crashes the process if the interpreter is exiting.
"""

from __future__ import annotations

import contextlib
import functools
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from cffi_cl._process import threads
from cffi_cl._process.threads import reported

_SHORTEST_PAUSE, _LONGEST_PAUSE = 50e-6, 2e-3
# When callbacks have made no progress for this long, one is blocking: start another runner.
_STALL_SECONDS = 0.05

_Watch = tuple[Callable[[], bool], Callable[[], object]]


class _Poller:
    def __init__(self) -> None:
        self._inbox: SimpleQueue[_Watch] = SimpleQueue()
        self._callbacks: deque[list[Callable[[], object]]] = deque()
        """Each in a list of its own, which is emptied once it has run."""
        self._taking = threading.Lock()
        self._is_started = False
        self._only_one = threading.Lock()
        self._runners: dict[object, list[Callable[[], object]]] = {}
        """With the callback that each is running."""
        self._last_progress = 0.0
        self._stopped = False

    def start(self) -> bool:
        """Whether it runs. It does not once the interpreter has begun to shut down."""
        if not (self._is_started or self._stopped):
            self._is_started = threads.start("poller", self._watch)
        return self._is_started and not self._stopped

    def when(self, is_ready: Callable[[], bool], action: Callable[[], object]) -> None:
        """Call `action`, which must be brief, once `is_ready()`. Safe in a finalizer."""
        self.start()
        self._inbox.put((is_ready, action))

    def after_death(
        self, owner: object, is_ready: Callable[[], bool], action: Callable[[], object]
    ) -> weakref.ref[Any]:
        """As `when`, from the death of `owner`, provided that the reference is still held.

        No Python code runs as it dies, so there is no place for a Ctrl-C to cut that short.
        """
        self.start()
        return weakref.ref(owner, functools.partial(self._inbox.put, (is_ready, action)))

    def run(self, callback: Callable[[], object]) -> None:
        """Run a user's function, which may block or raise, on a thread of ours."""
        if not self._callbacks:
            self._last_progress = time.monotonic()
        self._callbacks.append([callback])
        self.when(lambda: True, self._staff)

    def catch_up(self, seconds: float) -> None:
        """Wait until what is ready now has been acted on and let go of."""
        for _ in range(2 * (self._is_started and not self._stopped)):
            seen = threading.Event()
            self.when(lambda: True, seen.set)
            seen.wait(seconds)

    def wait_for_callbacks(self) -> None:
        """Wait for those that are running or due, but not for any that become due meanwhile."""
        self.catch_up(threading.TIMEOUT_MAX)
        with self._taking:
            due = [*self._callbacks.copy(), *self._runners.copy().values()]
        while any(due) and self.start():
            time.sleep(1e-3)

    def stop(self) -> None:
        self._stopped = True

    def _watch(self) -> None:
        if not self._only_one.acquire(blocking=False):
            return
        watches: list[_Watch] = []
        pause = _SHORTEST_PAUSE
        while not self._stopped:
            with contextlib.suppress(Empty):
                is_busy = watches or self._callbacks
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
                reported(action)
        return [watch for watch, fired in zip(watches, ready, strict=True) if not fired]

    def _staff(self) -> None:
        is_stalled = time.monotonic() - self._last_progress > _STALL_SECONDS
        if self._callbacks and (is_stalled or not self._runners):
            self._last_progress = time.monotonic()
            self._runners[runner := object()] = []
            threads.in_background("callbacks", functools.partial(self._serve, runner))

    def _serve(self, runner: object) -> None:
        with contextlib.suppress(IndexError):
            while not self._stopped:
                with self._taking:
                    callback = self._runners[runner] = self._callbacks.popleft()
                reported(callback[0])
                callback.clear()
                self._last_progress = time.monotonic()
        del self._runners[runner]


def _is_ready(is_ready: Callable[[], bool]) -> bool:
    """One failed poll decides nothing. After two, waiting longer would be waiting for ever."""
    try:
        return is_ready()
    except Exception:
        return reported(is_ready) is not False


POLLER = _Poller()
