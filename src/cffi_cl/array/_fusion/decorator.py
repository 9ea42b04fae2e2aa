"""`@xp.fuse`."""

import functools
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any, ParamSpec, TypeVar

from cffi_cl.array._core.array import OPEN_TRACES
from cffi_cl.array._functions.array_object import Array
from cffi_cl.array._fusion.replay import Formula, formula_of
from cffi_cl.array._fusion.stand_in import StandIn
from cffi_cl.array._fusion.tracing import Trace

__all__ = ["fuse"]

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def fuse(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Run a function of arrays and numbers as one kernel, with the results that it has unfused.

    Elementwise operations, views, in-place updates and final reductions go into the kernel.
    Anything else, such as a sort or a reduction that is used further, works too, and starts
    another. A number is an argument of the kernel, so a new value builds nothing.
    """
    formula = formula_of(function)

    @functools.wraps(function)
    def fused(*arguments: Any, **options: Any) -> Any:
        return _call(function, formula, arguments, options)

    return fused


def _call(
    function: Callable[..., Any],
    formula: Formula | None,
    arguments: Sequence[Any],
    options: dict[str, Any],
) -> Any:
    """Not inside `fuse`: cloudpickle would send a copy of this module's tables along with it."""
    if formula is not None:
        if options or OPEN_TRACES or not formula.is_steady:
            formula = None
        elif (repeated := formula.repeat(function, arguments)) is not None:
            return repeated
        elif formula.is_steady:
            formula.is_steady = False  # Unless this call is noted.
        else:
            formula = None
    thread = get_ident()
    outer: Any = OPEN_TRACES.get(thread)
    trace: Trace = outer or Trace()
    given = []
    for argument in arguments:
        given.append(trace.stand_in(argument) if type(argument) is Array else argument)
    if options:
        options = {k: trace.stand_in(a) if type(a) is Array else a for k, a in options.items()}
    if outer:
        return function(*given, **options)
    try:
        OPEN_TRACES[thread] = trace
        try:
            result = function(*given, **options) if options else function(*given)
        except BaseException:
            trace.flush()  # What it had written by then stays written, as it would unfused.
            raise
        finally:
            del OPEN_TRACES[thread]
        if type(result) is not StandIn or result._array is not None or result._trace is not trace:
            return trace.finish(result)
        stores = (*trace._stores.values(),) if trace._stores else ()
        plan = trace._plan((result._node,), stores)
        if formula is not None and not (stores or trace._cuts or trace._has_used_memory):
            formula.note(function, arguments, plan, trace._values)
        array = result._array = plan(*trace._values)
        result._trace = None
        return array
    finally:
        for stand_in in trace._backed:
            stand_in._trace = None
        trace._backed.clear()
