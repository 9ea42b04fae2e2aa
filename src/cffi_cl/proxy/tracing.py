"""Records calls."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from typing import Any, NamedTuple, Self, TextIO

from cffi_cl._driver.string_for import string_for
from cffi_cl._generated.constants import CL_INVALID_OPERATION
from cffi_cl._generated.implementation import Implementation
from cffi_cl._runtime.submission.trace_format import TraceWriter
from cffi_cl.proxy.describing import describe, describe_arguments
from cffi_cl.proxy.forwarding import Proxy
from cffi_cl.proxy.prototypes import prototype_of


class Call(NamedTuple):
    """One call that a `Tracer` saw, with its `arguments` as text and its `duration` in seconds."""

    name: str
    arguments: dict[str, str]
    status: int
    result: str
    """The handle or pointer that it returned, or the exception that it raised."""
    thread: int
    start: float
    """In seconds, as `time.perf_counter` counts them."""
    duration: float

    @property
    def outcome(self) -> str:
        """The name of its status, followed by its result if it has one."""
        return f"{string_for('errorCode')(self.status)} {self.result}".strip()

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}={text}" for name, text in self.arguments.items())
        took = f"{self.duration * 1e6:.1f} us"
        return f"[{self.thread}] {self.name}({arguments}) -> {self.outcome} ({took})"


class Log:
    """Writes calls as they come: a Perfetto trace to a path that ends in .json, and else text."""

    def __init__(self, target: str | os.PathLike[str] | TextIO) -> None:
        path = os.fspath(target) if isinstance(target, str | os.PathLike) else ""
        self._file: Any = target
        if path:
            # Line by line, so that a crash in the driver loses nothing.
            self._file = open(path, "w", buffering=1, encoding="utf-8")  # noqa: SIM115
        self._is_own = bool(path)
        self._trace = TraceWriter(self._file) if path.endswith(".json") else None
        self._waiting: deque[Call] = deque()
        self._writing = threading.Lock()

    def append(self, call: Call) -> None:
        self._waiting.append(call)
        # Never waits: a finalizer may make a call while this thread is writing.
        while self._waiting and self._writing.acquire(blocking=False):
            try:
                while self._waiting:
                    self._write(self._waiting.popleft())
            finally:
                self._writing.release()

    def _write(self, call: Call) -> None:
        if self._file is None:
            return
        if self._trace:
            details = {**call.arguments, "outcome": call.outcome}
            self._trace.span(call.name, "OpenCL", call.thread, call.start, call.duration, details)
        else:
            self._file.write(f"{call}\n")

    def close(self) -> None:
        with self._writing:
            file, self._file = self._file, None
            if file and self._trace:
                self._trace.close()
            if file and self._is_own:
                file.close()


class Tracer(Proxy):
    """A proxy that notes each call, with its arguments, status and duration.

    Parameters
    ----------
    inner
        As in `Proxy`.
    file
        An open text file or a path. Calls are then written as they come, and not kept. A path that
        ends in .json gets a trace for Perfetto, which `close` or a `with` block finishes.

    Attributes
    ----------
    calls : list[Call]
        The calls so far, unless there is a `file`.

    Examples
    --------
    >>> tracer = cl.proxy.Tracer(queue.device.platform.api)
    >>> context = cl.Context(cl.platforms(tracer)[0].devices()[0])
    >>> [call.outcome for call in tracer.calls if call.name == "clCreateContext"]
    ['CL_SUCCESS 0x...']
    """

    def __init__(
        self,
        inner: Implementation | None = None,
        file: str | os.PathLike[str] | TextIO | Log | None = None,
    ) -> None:
        super().__init__(inner)
        self.calls: list[Call] = []
        self._log = file if file is None or isinstance(file, Log) else Log(file)

    def call(self, name: str, *arguments: Any) -> Any:
        """Forward the call, and note it."""
        prototype = prototype_of(name)
        status, shown = CL_INVALID_OPERATION, ""
        start = time.perf_counter()
        try:
            result, status = prototype.run(getattr(self.inner, name), arguments)
            shown = "" if prototype.result in ("cl_int", "void") else describe(result)
            return result
        except Exception as error:
            status, shown = getattr(error, "code", None) or status, f"raised {error!r}"
            raise
        finally:
            took = time.perf_counter() - start
            described = describe_arguments(prototype, arguments, status)
            call = Call(name, described, status, shown, threading.get_native_id(), start, took)
            (self._log or self.calls).append(call)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `calls` to a file: for Perfetto if its name ends in .json, and else as text."""
        log = Log(path)
        for call in self.calls.copy():
            log.append(call)
        log.close()

    def close(self) -> None:
        """Finish the file. Later calls are forwarded, and not written."""
        if self._log:
            self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __str__(self) -> str:
        return "\n".join(map(str, self.calls.copy()))
