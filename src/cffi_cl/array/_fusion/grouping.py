"""Puts a window's statements together into kernels."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from cffi_cl.array._core.layout import Ints
from cffi_cl.array._fusion.statements import Statement, Statements, fits
from cffi_cl.array._fusion.window import Place, Window

_LOOK_BACK = 3
"""The kernels that a statement may go ahead of, to join an earlier one."""
_MOST_REDUCTIONS = 8
# Larger kernels take much longer to build, and save next to nothing.
_MOST_NODES = {"cpu": 1500, "gpu": 4000}


class Group:
    """The statements of one kernel. Each work-item runs them all for its own element."""

    def __init__(self, first: Statement) -> None:
        self.engine, self.shape = first.engine, first.shape
        self.axes: Ints | None = None
        self.statements: list[Statement] = []
        self.reads: dict[int, set[Place]] = {}
        self.writes: dict[int, set[Place]] = {}
        """Both by memory."""
        self.totals: dict[int, Place] = {}
        self.tail: Group | None = None
        """Run for each element of the totals, by the work-item that has them."""
        self.places: set[Place] = set()
        self.size = self.number_places = 0
        self.preambles: frozenset[str] = frozenset()
        """These four count the tail too."""
        self._add(first)

    def offer(self, window: Window, statement: Statement) -> Literal["taken", "before", "after"]:
        """Take a statement, or say whether it can go before this kernel or must come after."""
        own = self._meetings(window, statement)
        late = self.tail._meetings(window, statement) if self.tail else []
        if all(own) and not late and self._takes(statement):
            self._add(statement)
        elif (own or late) and all(late) and self._can_end_with(window, statement):
            self._count(statement)
            if self.tail:
                self.tail._add(statement)
            else:
                self.tail = Group(statement)
        else:
            return "after" if own or late else "before"
        return "taken"

    def _meetings(self, window: Window, statement: Statement) -> list[bool]:
        """For each way in which a statement must follow these, whether one kernel can keep it."""
        found = []
        target = statement.target
        pairs = [(place, self.writes) for place in statement.reads]
        for place, table in [*pairs, (target, self.writes), (target, self.reads)]:
            for other in _near(window, place, table):
                if other == place:
                    found.append(place.memory not in self.totals)
                elif window.overlap(other, place):
                    return [False]
        return found

    def _takes(self, statement: Statement) -> bool:
        is_alike = statement.axes is None or self.axes in (None, statement.axes)
        tuning = self.engine.tuning
        if tuning.is_cpu and not tuning.maps_in_loops:
            # This compiler vectorises a costly function well in a map, and not in a reduction.
            is_reduction = self.axes is not None or statement.axes is not None
            if is_reduction and any(s.is_costly for s in (*self.statements, statement)):
                return False
        return self.shape == statement.shape and is_alike and self._has_room(statement)

    def _can_end_with(self, window: Window, statement: Statement) -> bool:
        """Whether it goes element by element over the totals, and needs nothing else of these."""
        if statement.axes is not None or statement.is_costly or statement.shape == self.shape:
            return False
        if self.tail and self.tail.shape != statement.shape:
            return False
        # Other work-items are still at their terms while one runs the tail.
        pairs = [(statement.target, self.reads)]
        for place in (*statement.reads, statement.target):
            if place.memory not in self.totals:
                pairs.append((place, self.writes))
            elif _squeezed(place) != _squeezed(self.totals[place.memory]):
                return False
        meets = any(window.overlap(p, q) for p, table in pairs for q in _near(window, p, table))
        return not meets and self._has_room(statement)

    def _has_room(self, statement: Statement) -> bool:
        reductions = len(self.totals) + (statement.axes is not None)
        # A reduction in several passes has up to two arrays of partial totals.
        arrays = len(self.places.union(statement.reads, [statement.target])) + 2 * reductions
        most_nodes = _MOST_NODES["cpu" if self.engine.tuning.is_cpu else "gpu"]
        return (
            reductions <= _MOST_REDUCTIONS
            and fits(self.engine, arrays, self.number_places + statement.number_places)
            and self.size + statement.size <= most_nodes
            and len(self.preambles | statement.preambles) <= 1
        )

    def _add(self, statement: Statement) -> None:
        target = statement.target
        self.statements.append(statement)
        for place in statement.reads:
            self.reads.setdefault(place.memory, set()).add(place)
        self.writes.setdefault(target.memory, set()).add(target)
        if statement.axes is not None:
            self.axes = statement.axes
            self.totals[target.memory] = target
        self._count(statement)

    def _count(self, statement: Statement) -> None:
        self.places.update(statement.reads, [statement.target])
        self.size += statement.size
        self.number_places += statement.number_places
        self.preambles |= statement.preambles


def _near(window: Window, place: Place, table: dict[int, set[Place]]) -> Iterable[Place]:
    """Those in a table that a place might overlap."""
    return set().union(*table.values()) if window.aliases else table.get(place.memory, ())


def _squeezed(place: Place) -> tuple[object, ...]:
    axes = [axis for axis in zip(place.shape, place.strides, strict=True) if axis[0] != 1]
    return place.offset, place.dtype, axes


def grouped(window: Window) -> list[Group]:
    groups: list[Group] = []
    for statement in Statements(window):
        answer, passed = "before", 0
        for group in groups[: -_LOOK_BACK - 1 : -1]:
            if (answer := group.offer(window, statement)) != "before":
                break
            passed += 1
        if answer != "taken":
            # A new result goes ahead of the last kernel if it can, so that its uses may join that.
            is_early = passed and statement.defines and groups[-1].shape != statement.shape
            groups.insert(len(groups) - bool(is_early), Group(statement))
    return groups
