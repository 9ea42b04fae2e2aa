"""What the families share: taking operands, and checking data."""

from __future__ import annotations

import functools
from typing import Any

from cffi_cl._memory.host.dtypes import DType
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl.array._compiler.evaluation import array_of
from cffi_cl.array._core import transfer
from cffi_cl.array._core.array import is_array
from cffi_cl.array._core.engine import Engine
from cffi_cl.array._core.fused_calls import host_step
from cffi_cl.array._functions.conversion import asarray
from cffi_cl.array._object.array_object import Array


def arrays_of(*values: Any) -> list[Array]:
    """The host's data goes to the queue of the arrays among them."""
    beside = [x for x in values if is_array(x)][:1]
    return [array_of(x, *beside) for x in values]


def uploaded(engine: Engine, host: HostArray) -> Array:
    """A table that NumPy has made, in a dtype that the device has."""
    return transfer.upload(engine, host.astype(engine.rules.fit(host.dtype), copy=False))


def common_dtype(*arrays: Array, at_least: Any = False) -> DType:
    return arrays[0]._engine.rules.result_type(*[x.dtype for x in arrays], at_least)


def inexact(x: Array) -> Array:
    """Integers and bools as reals of the default dtype; other arrays as they are."""
    return x if x.dtype.kind in "fc" else x.astype(x._engine.rules.real)


def refuse(is_wrong: Array, message: str, error: type[Exception] = ValueError) -> None:
    """Raise if any element is true, here and in each replay of a fused call. Waits."""
    host_step(
        functools.partial(_raise_if, error, message),
        is_wrong if is_wrong.size == 1 else is_wrong.any(),
    )


def _raise_if(error: type[Exception], message: str, is_wrong: Array) -> None:
    if is_wrong:
        raise error(message)


def writable(target: Any) -> Array:
    if not is_array(target):
        raise TypeError(f"this writes into a device array, not into a {type(target).__name__}")
    return target


def converted(values: Any, model: Array) -> Array:
    """Values as an array of another's dtype, on its queue."""
    return asarray(values, model.dtype, device=None if is_array(values) else model.device)
