"""Puts a window's statements together into kernels."""

from __future__ import annotations

from collections.abc import Iterable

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
        self.places: set[Place] = set()
        self.totals: dict[int, Place] = {}
        self.tail: Group | None = None
        """Run for each element of the totals, by the work-item that has them."""
        self.size = self.number_places = 0
        self.preambles: frozenset[str] = frozenset()
        self.add(first)

    def meetings(self, window: Window, statement: Statement) -> list[bool]:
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

    def takes(self, statement: Statement) -> bool:
        if self.shape != statement.shape:
            return False
        reductions = len(self.totals) + (statement.axes is not None)
        return (
            (statement.axes is None or self.axes in (None, statement.axes))
            and reductions <= _MOST_REDUCTIONS
            and self._has_room(statement, {*statement.reads, statement.target}, reductions)
        )

    def _has_room(self, more: Statement | Group, places: set[Place], reductions: int) -> bool:
        # A reduction in several passes has up to two arrays of partial totals.
        arrays = len(self.places | places) + 2 * reductions
        return (
            fits(self.engine, arrays, self.number_places + more.number_places)
            and self.size + more.size <= _MOST_NODES["cpu" if self.engine.tuning.is_cpu else "gpu"]
            and len(self.preambles | more.preambles) <= 1
        )

    def can_end_with(self, window: Window, tail: Group) -> bool:
        """Whether the next kernel goes element by element over these totals, and needs no more."""
        uses = [place for place in tail.places if place.memory in self.totals]
        if not uses or self.tail or tail.totals or tail.shape == self.shape:
            return False
        if any(_squeezed(place) != _squeezed(self.totals[place.memory]) for place in uses):
            return False
        # Other work-items are still at their terms while one runs the tail.
        pairs = [(place, self.writes) for place in tail.places.difference(uses)]
        pairs += [(statement.target, self.reads) for statement in tail.statements]
        return (
            not any(window.overlap(p, q) for p, table in pairs for q in _near(window, p, table))
            and not any(statement.is_costly for statement in tail.statements)
            and self._has_room(tail, tail.places, len(self.totals))
        )

    def add(self, statement: Statement) -> None:
        target = statement.target
        self.statements.append(statement)
        for place in statement.reads:
            self.reads.setdefault(place.memory, set()).add(place)
        self.writes.setdefault(target.memory, set()).add(target)
        self.places.update(statement.reads, [target])
        if statement.axes is not None:
            self.axes = statement.axes
            self.totals[target.memory] = target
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
        home, passed = None, 0
        for group in groups[: -_LOOK_BACK - 1 : -1]:
            meetings = group.meetings(window, statement)
            if all(meetings) and group.takes(statement):
                home = group
            if home or meetings:
                break
            passed += 1
        if home:
            home.add(statement)
        else:
            # A new result goes ahead of the last kernel if it can, so that its uses may join that.
            is_early = passed and statement.defines and groups[-1].shape != statement.shape
            groups.insert(len(groups) - bool(is_early), Group(statement))
    kernels: list[Group] = []
    for group in groups:
        if kernels and kernels[-1].can_end_with(window, group):
            kernels[-1].tail = group
        else:
            kernels.append(group)
    return kernels
