"""The few callbacks that only the driver can make. Each hands over to a thread of ours at once."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated.cdefs import ffi
from cffi_cl._runtime.lifetime.finalizers import on_death
from cffi_cl._runtime.submission.poller import POLLER
from cffi_cl._runtime.wrapper import Wrapper

# By `user_data`, which is a serial number, so that a late call finds nothing and does no harm.
_functions: dict[CData, Callable[..., object]] = {}
_serials = itertools.count(1)


def for_errors(handler: Callable[[str], object]) -> tuple[CData, CData]:
    """The `pfn_notify` and `user_data` of a new context."""
    return _error_notifier(), _register(handler)


def end_with(owner: object, user_data: CData) -> None:
    on_death(owner, _functions.pop, user_data)


def when_destroyed(wrapper: Wrapper, function: str, callback: Callable[[], object]) -> None:
    notifier = _destruction_notifier(function)
    calls.call(wrapper._api, function, wrapper._handle, notifier, _register(callback))


def _register(function: Callable[..., object]) -> CData:
    if not callable(function):
        raise TypeError(f"a callback must be callable, and {function!r} is not")
    user_data = ffi.cast("void *", next(_serials))
    _functions[user_data] = function
    return user_data


# Made on first use, because a callback needs executable memory, and never freed.
@functools.cache
def _error_notifier() -> CData:
    def notify(message: CData, _details: CData, _size: int, user_data: CData) -> None:
        if handler := _functions.get(user_data):
            POLLER.run(functools.partial(handler, calls.text_of(ffi.string(message))))

    return ffi.callback(ffi.typeof("clCreateContext_pointer").args[3], notify)


@functools.cache
def _destruction_notifier(function: str) -> CData:
    def notify(_handle: CData, user_data: CData) -> None:
        POLLER.run(_functions.pop(user_data))

    return ffi.callback(ffi.typeof(f"{function}_pointer").args[1], notify)
