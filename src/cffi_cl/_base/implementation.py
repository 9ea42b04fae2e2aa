"""What every Implementation has besides its entry points."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

from cffi_cl._base.errors import UnsupportedError

CData: TypeAlias = Any
"""A cffi pointer, array or struct. Its C type is known only at run time."""


class ImplementationBase:
    def call(self, name: str, *arguments: Any) -> Any:
        """Answer for each entry point that has no method of its own: "not supported"."""
        raise UnsupportedError(f"{type(self).__name__} does not implement {name}", function=name)

    def function(self, name: str) -> Callable[..., Any]:
        """Return the fastest callable for an entry point, to keep and call many times."""
        function: Callable[..., Any] = getattr(self, name)
        return function

    @cached_property
    def _roots(self) -> dict[CData, Any]:
        """The one wrapper of each platform and root device, so that each is queried once."""
        return {}
