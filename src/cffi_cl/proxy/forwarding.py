"""The proxy that changes nothing."""

from __future__ import annotations

from typing import Any

from cffi_cl._driver.routing import SYSTEM
from cffi_cl._generated.implementation import Implementation


class Proxy(Implementation):
    """Forwards every call to `inner`: a `platform.api`, another proxy, or every installed platform.

    A subclass overrides the entry points that it changes, or `call` to see them all.
    """

    def __init__(self, inner: Implementation | None = None) -> None:
        if not isinstance(inner, Implementation | None):
            kind = type(inner).__name__
            raise TypeError(f"a proxy wraps an Implementation, such as platform.api, not a {kind}")
        self.inner: Implementation = SYSTEM if inner is None else inner

    def call(self, name: str, *arguments: Any) -> Any:
        return getattr(self.inner, name)(*arguments)
