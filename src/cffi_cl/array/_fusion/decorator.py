"""`@xp.fuse`."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, Self, TypeVar, cast, overload

from cffi_cl.array._fusion.calls import run
from cffi_cl.array._fusion.explanation import explain
from cffi_cl.array._fusion.history import History

__all__ = ["fuse"]

_Parameters = ParamSpec("_Parameters")
_Result_co = TypeVar("_Result_co", covariant=True)


class Fused(Protocol[_Parameters, _Result_co]):
    """A function under `@xp.fuse`."""

    def __call__(
        self, *arguments: _Parameters.args, **options: _Parameters.kwargs
    ) -> _Result_co: ...

    def explain(self, *arguments: _Parameters.args, **options: _Parameters.kwargs) -> str:
        """The kernels of a call, their source, and whether it is replayed, or else why not.

        It makes the call, and then puts back the elements of the arrays that the call could see.
        """

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type, /) -> Callable[..., _Result_co]: ...


def fuse(function: Callable[_Parameters, _Result_co]) -> Fused[_Parameters, _Result_co]:
    """Run a function of arrays in as few kernels as it can, with the results that it has unfused.

    The first call defers the function's operations and puts them together. A later call with
    arrays of the same shapes, strides and dtypes, and with nothing else changed that the function
    can read, launches the same kernels again without running the function. Arguments that are
    numbers may change. A function that has other effects, or that reads elements in Python, runs
    at every call.

    Examples
    --------
    >>> @xp.fuse
    ... def smooth(u, steps):
    ...     for _ in range(steps):
    ...         u[1:-1] = (u[:-2] + u[2:]) / 2
    ...     return u
    >>> smooth(xp.asarray([0, 0, 0, 8], xp.float32), 2).tolist()
    [0.0, 2.0, 4.0, 8.0]
    """
    history = History()

    # The work is in `run`: cloudpickle would send a copy of every global that this used.
    @functools.wraps(function)
    def fused(*arguments: Any, **options: Any) -> Any:
        return (history.shortcut() or run)(function, history, arguments, options)

    vars(fused)["explain"] = functools.partial(explain, function)
    return cast("Fused[_Parameters, _Result_co]", fused)
