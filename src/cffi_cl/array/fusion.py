"""`@xp.fuse`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from threading import get_ident
from typing import Any, TypeVar, cast

from cffi_cl.array.elements import OPEN_TRACES
from cffi_cl.array.ndarray import Array
from cffi_cl.array.tracing import Trace

_Function = TypeVar("_Function", bound=Callable[..., Any])


def fuse(function: _Function) -> _Function:
    """Run a function of arrays and numbers as one kernel, with the results that it has unfused.

    Elementwise operations, views, in-place updates and final reductions go into the kernel.
    Anything else, such as a sort or a reduction that is used further, works too, and starts
    another. A number is an argument of the kernel, so a new value builds nothing.
    """

    @functools.wraps(function)
    def fused(*arguments: Any, **options: Any) -> Any:
        thread = get_ident()
        is_inner = thread in OPEN_TRACES
        trace = OPEN_TRACES[thread] if is_inner else Trace(thread)
        given = [trace.stand_in(a) if type(a) is Array else a for a in arguments]
        if options:
            options = {k: trace.stand_in(a) if type(a) is Array else a for k, a in options.items()}
        if is_inner:
            return function(*given, **options)
        try:
            OPEN_TRACES[thread] = trace
            result = function(*given, **options)
        except BaseException:
            # What it had written by then stays written, as it would unfused.
            OPEN_TRACES.pop(thread, None)
            trace.finish(None)
            raise
        del OPEN_TRACES[thread]
        return trace.finish(result)

    return cast("_Function", fused)
