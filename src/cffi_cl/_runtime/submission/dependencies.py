"""What commands depend on that the host controls, or that may fail: a graph, of user events mostly.

A driver need not fail the commands behind a failed one, nor tell those enqueued later, so failures
travel along this graph. A command adds at most one node, and each edge is followed at most twice.
Every step may be repeated, and so needs no lock and survives an interrupt.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeAlias

Failure: TypeAlias = "Callable[[], BaseException]"
"""Gives the exception for those who wait behind it."""


class Dependency:
    failure: Failure | None = None
    _announced = (False, False)
    _edges: deque[tuple[Dependency, Dependency]] | None = None

    def __init__(self, is_source: bool = False) -> None:
        self.unmet: set[Dependency] = {self} if is_source else set()
        """The nodes that it still waits for. A source waits for itself, until `resolve`."""
        self._followers: list[Dependency] = []

    def follow(self, other: Dependency) -> None:
        if other.unmet:
            self.unmet.add(other)
            other._followers.append(self)
        self._inherit(other)

    def resolve(self) -> None:
        """End a source, after setting its `failure` if it has one."""
        # Kept on the node, so that a second call goes on where an interrupted one stopped.
        edges = self._edges = self._edges or deque([(self, self)])
        while edges:
            earlier, node = edges[0]
            if node is self:
                self.unmet.discard(self)
            node._inherit(earlier)
            state = (node.failure is not None, not node.unmet)
            if state != node._announced:
                edges.extend([(node, follower) for follower in node._followers])
                node._announced = state
            if state[1]:
                node._followers = []
            edges.popleft()

    def _inherit(self, other: Dependency) -> None:
        is_met = not other.unmet  # First: a failure is set before its node is met.
        if other.failure:
            self.failure = self.failure or other.failure
            self.unmet.discard(self)  # A command that is a source may never run now.
        if is_met:
            self.unmet.discard(other)


class Trigger(Dependency):
    """Calls a function when what it follows is met or has failed, maybe more than once."""

    def __init__(self, action: Callable[[], object]) -> None:
        super().__init__()
        self._action = action

    def _inherit(self, other: Dependency) -> None:
        super()._inherit(other)
        if self.failure or not self.unmet:
            self._action()


def behind(dependencies: Iterable[Dependency | None]) -> Dependency | None:
    """One node for all of them, or None if none is unmet or has failed."""
    live = [node for node in dict.fromkeys(dependencies) if node and (node.unmet or node.failure)]
    if len(live) < 2:
        return live[0] if live else None
    joined = Dependency()
    for node in live:
        joined.follow(node)
    return joined


def raising(error: BaseException) -> Failure:
    return lambda: error
