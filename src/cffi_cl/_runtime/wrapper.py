"""What every wrapper of a handle has: identity, `close()`, and ways in from and out to C."""

from __future__ import annotations

import operator
import os
import weakref
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self

from cffi_cl._base.containers import Attachments
from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._driver.discovery import installed
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._runtime.info import ADOPTERS, Informative
from cffi_cl._runtime.lifetime.weak_set import WeakSet
from cffi_cl.errors import ClosedError

Wrappers = WeakSet[Any]
"""All those of one OpenCL object."""

_PICKLED: weakref.WeakValueDictionary[bytes, Wrappers] = weakref.WeakValueDictionary()


def token_of(wrappers: Wrappers) -> bytes:
    """Names their object in a pickle. The wrapper that is pickled may be a query's, and go."""
    token: bytes = vars(wrappers).setdefault("token", os.urandom(16))
    _PICKLED[token] = wrappers
    return token


def find_open(token: bytes) -> Any:
    """A wrapper of the object that a token names, or None if this process has none."""
    wrappers = _PICKLED.get(token)
    return next((w for w in wrappers.members() if not w.closed), None) if wrappers else None


class _WhileOpen:
    def __get__(self, instance: Wrapper | None, owner: type) -> object:
        return self if instance is None else closed(type(instance).__name__).handle


class Refusal:
    """Takes the place of something in a slot, and raises when that is used.

    For what every launch reads: a slot is read several times faster than `while_open()`.
    """

    def __init__(self, kind: type[Exception], message: str) -> None:
        self._kind, self._message = kind, message

    def __getattr__(self, name: str) -> NoReturn:
        raise self._kind(self._message)


def closed(name: str) -> Any:
    return Refusal(ClosedError, f"this {name} has been closed")


def while_open() -> Any:
    """Declare an attribute that `close()` deletes. Checking for that then costs nothing."""
    return _WhileOpen()


class Wrapper(Informative):
    _CTYPE: ClassVar[str]
    _handle: CData = while_open()
    """The owned reference. Hold it for as long as a call uses the handle."""
    _raw: CData
    """The bare handle, which outlasts `close()`: for identity only."""

    def __init_subclass__(cls) -> None:
        if "_CTYPE" in vars(cls):
            ADOPTERS[cls._CTYPE] = cls._adopt

    @classmethod
    def _adopt(cls, api: Implementation, raw: CData) -> Self:
        """Wrap a new reference to a handle."""
        raise NotImplementedError

    @classmethod
    def from_int_ptr(
        cls, address: int, retain: bool = True, *, implementation: Implementation | None = None
    ) -> Self:
        """Wrap a handle that another library made.

        Parameters
        ----------
        address
            The handle as an int, such as the `int_ptr` of a PyOpenCL object.
        retain
            Whether to take a new reference. With False, the wrapper takes over the caller's.
        implementation
            The proxy that the handle belongs to. By default it is an installed platform's.

        Raises
        ------
        ValueError
            If the address is no OpenCL object.
        TypeError
            If it is an object of another kind.

        Examples
        --------
        >>> cl.Context.from_int_ptr(context.int_ptr) == context
        True
        """
        from cffi_cl._runtime import recognition  # Most programs never need it.

        fits = 0 < operator.index(address) < 1 << 8 * ffi.sizeof("void *")
        if not (fits and recognition.may_be_handle(raw := ffi.cast(cls._CTYPE, address))):
            raise ValueError(f"{address:#x} is not the address of anything in this process")
        if implementation is None:
            if not (owner := installed().owner_of(raw, recognition.is_readable(raw))):
                raise ValueError(f"{address:#x} is no object of an installed OpenCL platform")
            if not recognition.is_of_kind(owner, cls._CTYPE, raw):
                what = "an OpenCL object, but not" if owner.dispatch_table else "not"
                raise TypeError(f"{address:#x} is {what} a {cls._CTYPE}")
            implementation = owner.front
        wrapper = cls._adopt(implementation, raw)
        if not isinstance(wrapper, cls):
            raise TypeError(f"{address:#x} is a {type(wrapper).__name__}, not a {cls.__name__}")
        if not retain:
            wrapper._release_callers_reference()
        return wrapper

    @property
    def handle(self) -> CData:
        """The C handle, for `raw`. It is valid for as long as this object is open."""
        self._lend()
        return ffi.cast(self._CTYPE, self._handle)

    @property
    def int_ptr(self) -> int:
        """The handle as an int, for other libraries. It is valid while this object is open."""
        return calls.address_of(self.handle)

    @property
    def closed(self) -> bool:
        """Whether this wrapper has been closed, after which using it raises `ClosedError`."""
        return "_handle" not in vars(self)

    def _lend(self) -> None:
        """Note that code outside this library may now use the handle."""

    def _release_callers_reference(self) -> None:
        pass

    def _subject(self) -> tuple[Any, ...]:
        return (self._handle,)

    def _describe(self) -> str:
        return f"at {calls.address_of(self._raw):#x}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {'closed' if self.closed else self._describe()}>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Wrapper) or other._CTYPE != self._CTYPE:
            return NotImplemented
        # A closed handle's address may be another object's by now.
        return self is other or (self._raw == other._raw and not (self.closed or other.closed))

    def __hash__(self) -> int:
        return hash(self._raw)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            f"a {type(self).__name__} lives in one process and cannot be pickled. Arrays, "
            "programs, kernels, devices, contexts and queues can."
        )


class Counted(Wrapper):
    """A wrapper that owns one reference. Being collected closes it."""

    _NOUN: ClassVar[str]
    """What follows `clRetain` and `clRelease`."""

    @cached_property
    def _attached(self) -> Attachments:
        """The caches that higher layers keep for this wrapper. Closing it clears them."""
        return Attachments()

    def close(self) -> None:
        """Give up the reference. This never waits, and pending commands are unharmed.

        Leaving a `with` block, or dropping the object, does the same. Closing twice does nothing.
        """
        for cache in list(vars(self).get("_attached", {}).values()):
            cache.clear()  # It may be in a cycle.
        for name in vars(self).copy().keys() - {"_api", "_raw"}:
            if hasattr(type(self), name):
                vars(self).pop(name, None)

    def new_ref(self) -> Self:
        """Return another wrapper of the same object, which stays open when this one is closed."""
        return self._adopt(self._api, self._handle)

    def _release_callers_reference(self) -> None:
        calls.call(self._api, f"clRelease{self._NOUN}", self._handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
