"""What NumPy's own ufuncs and functions do when they are given these arrays."""

from __future__ import annotations

import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl.array._compiler.evaluation import array_of, assignment, evaluate, store
from cffi_cl.array._compiler.expression import Node, Recipe, recipe, same, shaped_like
from cffi_cl.array._compiler.operations import FOLDS, call_as, converted, of_ufunc, where
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.array import is_array, view_as
from cffi_cl.array._functions import cumulative, linear_algebra, statistical
from cffi_cl.array._functions.scatter import scatter
from cffi_cl.array._functions.ufuncs import apply
from cffi_cl.array._object.operators import is_operand

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

__all__ = ["HostFallbackWarning"]

_PRODUCTS: dict[np.ufunc, Callable[..., Any]] = {
    np.matmul: linear_algebra.matmul,
    np.vecdot: linear_algebra.vecdot,
}
_WRITERS = frozenset(["copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"])
"""Of their first argument."""
_FOR_THE_HOST = "array2string array_repr array_str save savetxt savez savez_compressed".split()
_warned: set[str] = set()


class HostFallbackWarning(UserWarning):
    """A NumPy function that `cffi_cl.array` lacks ran on a copy in the host's memory.

    Each function warns once. To copy on purpose, and with no warning, pass `a.get()`.
    """


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    if not all(map(is_operand, inputs[:1] + inputs[2:] if method == "at" else inputs)):
        return NotImplemented
    outs = options.pop("out", None) or (None,) * ufunc.nout
    if isinstance(inputs[0] if method == "at" else outs[0], np.ndarray):
        # `host += array` stays the host's, as with any other operand.
        options |= {"out": outs} if method != "at" else {}
        return _on_host(getattr(ufunc, method), inputs, options)
    if method == "__call__" and ufunc in _PRODUCTS:
        return _PRODUCTS[ufunc](*inputs, out=outs[0], **options)
    if method == "outer":
        first, second = (array_of(x, *inputs) for x in inputs)
        method, inputs = "__call__", (first[(..., *[None] * second.ndim)], second)
    if method == "__call__" and not ufunc.signature:
        return _elementwise(ufunc, inputs, outs, **options)
    if method == "at":
        return scatter(ufunc, *inputs)
    if method in ("reduce", "accumulate") and ufunc in FOLDS:
        given = (ufunc, inputs[0], options.pop("axis", 0), options.pop("dtype", None), outs[0])
        if method == "accumulate":
            return cumulative.accumulate(*given)
        return statistical.reduce(*given, options.pop("keepdims", False), **options)
    _warn(f"numpy.{ufunc.__name__}{f'.{method}' * (method != '__call__')}")
    options |= {} if outs[0] is None else {"out": outs}
    return _on_host(getattr(ufunc, method), inputs, options)


def _elementwise(
    ufunc: np.ufunc,
    inputs: tuple[Any, ...],
    outs: tuple[Any, ...],
    *,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: object = None,
    subok: object = None,
) -> Any:
    how = of_ufunc(ufunc)
    if dtype is not None or casting != "same_kind":
        if ufunc.nout > 1:
            raise TypeError(f"cffi_cl.array has no {ufunc.__name__} with dtype= or casting=")
        how = recipe(call_as, ufunc, None if dtype is None else dtypes.checked(dtype), casting)
    if ufunc.nout == 1:
        return _into(how, outs[0], where, casting, inputs)
    pairs = zip(evaluate(how, *inputs), outs, strict=True)
    return tuple(x if out is None else _into(same, out, where, casting, (x,)) for x, out in pairs)


def _into(
    how: Recipe, out: Array | None, mask: Any, casting: str, inputs: tuple[Any, ...]
) -> Array:
    if mask is True:
        return (
            apply(how, None, *inputs)
            if out is None
            else store(assignment(how, casting), out, *inputs)
        )
    mask = statistical.checked_mask(mask, *inputs)
    if out is None:  # NumPy leaves the other elements unset.
        return apply(recipe(_with_shape_of, how), None, mask, *inputs)
    return apply(recipe(_only_where, how, casting), out, mask, out, *inputs)


def _with_shape_of(how: Recipe, mask: Node, *operands: Node) -> Node:
    return shaped_like(how(*operands), mask)


def _only_where(how: Recipe, casting: str, mask: Node, old: Node, *operands: Node) -> Node:
    return where(mask, converted(old.dtype, casting, how, *operands), old)


def call_function(
    x: Array,
    function: Callable[..., Any],
    kinds: Collection[type],
    arguments: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    if not all(kind is type(x) or issubclass(kind, np.ndarray) for kind in kinds):
        return NotImplemented
    route = _route(function, len(arguments), tuple(options))
    name = function.__name__
    is_for_host = (
        name in _FOR_THE_HOST
        or isinstance(options.get("out"), np.ndarray)
        or (name in _WRITERS and arguments and not is_array(arguments[0]))
    )
    if route and not is_for_host:
        ours, moved, needs_device = route
        given = dict(options, device=x.device) if needs_device else dict(options)
        return ours(*arguments, *[given.pop(keyword) for keyword in moved], **given)
    if not is_for_host:
        lacking = f" with {', '.join(options) or 'these arguments'}" * bool(_ours(function))
        _warn(f"{function.__module__}.{name}{lacking}")
    return _on_host(function, arguments, options)


def _ours(function: Callable[..., Any]) -> Any:
    package, *modules = function.__module__.split(".")
    found: Any = sys.modules["cffi_cl.array"]
    for name in (*modules, function.__name__):
        found = getattr(found, name, None)
    return found if package == "numpy" and found is not function else None


@functools.lru_cache(maxsize=1024)
def _route(
    function: Callable[..., Any], count: int, keywords: tuple[str, ...]
) -> tuple[Callable[..., Any], list[str], bool] | None:
    """Our function, the keywords that it takes by position, and whether to tell it the queue."""
    if (ours := _ours(function)) is None:
        return None
    signature, moved = inspect.signature(ours), []
    try:
        theirs = list(inspect.signature(function).parameters.values())[count:]
    except ValueError:  # Before NumPy 2.4, those written in C have none.
        theirs = []
    for parameter in theirs:
        if parameter.name not in keywords or parameter.kind is parameter.KEYWORD_ONLY:
            break
        moved.append(parameter.name)
    for taken in range(len(moved) + 1):
        rest = dict.fromkeys(keyword for keyword in keywords if keyword not in moved[:taken])
        try:
            bound = signature.bind(*range(count + taken), **rest)
        except TypeError:
            continue
        return ours, moved[:taken], "device" in signature.parameters.keys() - bound.arguments.keys()
    return None


def _warn(name: str) -> None:
    if name not in _warned:
        message = f"cffi_cl.array has no {name}, so it ran on a copy in the host's memory"
        warnings.warn(message, HostFallbackWarning, stacklevel=4)
        _warned.add(name)  # Afterwards, so that a warning that is made an error is one each time.


def _on_host(
    function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Only the copy of `out` can be written, so that no other write is lost without an error."""
    copies = _Copies()
    out = options.get("out")
    written = [x for x in (out if isinstance(out, tuple) else (out,)) if is_array(x)]
    hosts = [copies.of(x, is_writable=True) for x in written]
    result = function(*copies.of(arguments), **{k: copies.of(v) for k, v in options.items()})
    for array, host in zip(written, hosts, strict=True):
        array[...] = host
    return copies.back(result, function.__name__)


class _Copies:
    def __init__(self) -> None:
        self._made: dict[int, tuple[Array, HostArray]] = {}

    def of(self, value: Any, is_writable: bool = False) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self.of, value))
        if not is_array(value):
            return value
        if id(value) not in self._made:
            self._made[id(value)] = value, (host := value.get())
            host.flags.writeable = is_writable
        return self._made[id(value)][1]

    def back(self, value: Any, name: str) -> Any:
        """A result, in which a view of a copy becomes the same view of the array."""
        if type(value) in (tuple, list):
            return type(value)(self.back(item, name) for item in value)
        for array, host in self._made.values() if isinstance(value, np.ndarray) else ():
            if value is host:
                return array
            if np.may_share_memory(value, host):
                return _same_view(array, host, value, name)
        return value


def _same_view(array: Array, host: HostArray, view: HostArray, name: str) -> Array:
    size = view.itemsize
    start = array._offset * array.itemsize + view.ctypes.data - host.ctypes.data
    if not array._form.is_contiguous or any(step % size for step in (start, *view.strides)):
        raise TypeError(
            f"{name} gives a view, and cannot of this array. Pass a .copy() or a .get()"
        )
    if array._is_scalar():
        return array_of(view, array)
    strides = tuple(stride // size for stride in view.strides)
    form = array._engine.form(dtypes.checked(view.dtype), view.shape, strides, array._form.role)
    return view_as(array, form, start // size)
