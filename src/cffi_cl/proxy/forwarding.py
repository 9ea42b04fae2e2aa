"""The proxy that changes nothing."""

from __future__ import annotations

from typing import Any

from cffi_cl._driver.routing import SYSTEM
from cffi_cl._generated.implementation import Implementation


class Proxy(Implementation):
    """An `Implementation` that forwards every call, as a base for one that changes some.

    A subclass overrides the entry points that it changes, or `call` to see them all.
    `cl.platforms(proxy)` gives objects whose every call goes through it.

    Parameters
    ----------
    inner
        Where the calls go: a `platform.api`, or another proxy. By default, to every installed
        platform.

    Examples
    --------
    >>> class Loud(cl.proxy.Proxy):
    ...     def clCreateBuffer(self, context, flags, size, *rest):
    ...         print(size, "bytes")
    ...         return self.inner.clCreateBuffer(context, flags, size, *rest)
    >>> platform = cl.platforms(Loud(queue.device.platform.api))[0]
    >>> x = cl.Buffer(cl.Context(platform.devices()[0]), 100, np.float32)
    400 bytes
    """

    def __init__(self, inner: Implementation | None = None) -> None:
        if not isinstance(inner, Implementation | None):
            kind = type(inner).__name__
            raise TypeError(f"a proxy wraps an Implementation, such as platform.api, not a {kind}")
        self.inner: Implementation = SYSTEM if inner is None else inner

    def call(self, name: str, *arguments: Any) -> Any:
        """Call the C function of this name on `inner`, and return its result."""
        return getattr(self.inner, name)(*arguments)
