"""Small containers that several layers use."""

import contextlib
import itertools
from typing import TYPE_CHECKING, Any, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Attachments(dict[type, Any]):
    """At most one object of each class, by which a higher layer keeps state on a lower one's."""

    def __missing__(self, kind: type) -> Any:
        return self.setdefault(kind, kind())

    def find(self, kind: type[_Value]) -> _Value | None:
        return self.get(kind)

    def attach(self, value: _Value) -> _Value:
        """For a class whose constructor takes arguments. Returns the one that came first."""
        first: _Value = self.setdefault(type(value), value)
        return first

    if TYPE_CHECKING:

        def __getitem__(self, kind: type[_Value]) -> _Value: ...


def remember(table: dict[_Key, _Value], key: _Key, value: _Value, limit: int) -> _Value:
    """Add to a cache, which loses its oldest entries when full. Plain dicts are read fastest."""
    if len(table) >= limit:
        # Several at once: finding a dict's first key passes over all that were deleted before it.
        with contextlib.suppress(RuntimeError):  # Another thread got there.
            for old in list(itertools.islice(table, limit // 16 + 1)):
                table.pop(old, None)
    table[key] = value
    return value
