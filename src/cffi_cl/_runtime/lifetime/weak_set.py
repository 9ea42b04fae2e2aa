"""A weak set that any thread or finalizer may change while another lists it."""

from __future__ import annotations

import functools
import weakref
from typing import Generic, TypeVar

_Member = TypeVar("_Member")


class WeakSet(dict[int, "weakref.ref[_Member]"], Generic[_Member]):
    """Goes by identity, the oldest first. No Python code runs when a member dies."""

    def add(self, member: _Member) -> None:
        self[id(member)] = weakref.ref(member, functools.partial(self.pop, id(member)))

    def members(self) -> list[_Member]:
        return [member for held in self.copy().values() if (member := held()) is not None]
