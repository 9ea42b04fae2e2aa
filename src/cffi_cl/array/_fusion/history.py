"""What a fused function has learnt from its calls."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from cffi_cl._base.containers import remember
from cffi_cl.array._core.engine import Engine
from cffi_cl.array._fusion.purity import ATOMS, is_pure
from cffi_cl.array._fusion.snapshot import Snapshot
from cffi_cl.array._object.array_object import Array

_MOST_UNUSED = 2
"""After so many captures in a row that nothing replayed, a call must come twice to be captured."""
_MOST_WASTED = 12
"""After so many, no call is rehearsed, but for one after each rest."""
_SHORTEST_REST = 256
"""After two calls in a row that cost more than they saved, so many run as they are."""
_MOST_REMEMBERED = 256
_REHEARSALS = 8
"""For calls that differ only in their numbers, whose branches may each need one."""


class History:
    """A copy starts afresh."""

    def __init__(self) -> None:
        self.snapshot: Snapshot | None = None
        """Of the function alone."""
        self._kept = weakref.WeakValueDictionary[tuple[int, ...], _Kept]()
        """By the identities of the arguments that are neither arrays nor atoms."""
        self.engine: Callable[[], Engine | None] = lambda: None
        """That of its last capture, for calls that are given no array."""
        self.shortcut: Callable[[], Callable[..., Any] | None] = lambda: None
        """That of its last replay, for as long as that call's snapshot is kept."""
        self.varying: list[tuple[int, ...]] = [()]
        """The positions at which its replays take any value. The latest is first, and () last."""
        self._numbers: dict[int, tuple[dict[int, object], int]] = {}
        """By the hash of all else about a call, its last numbers, and the rehearsals left."""
        self.unused = 0
        """The captures since its last replay."""
        self._met: dict[int, None] = {}
        """The hashes of calls that were not captured."""
        self.losses: dict[int, int] = {}
        """By the hash of the arrays' forms: 1 after a loss, plus the calls that are to rest."""

    def __reduce__(self) -> tuple[Any, ...]:
        return History, ()

    def snapshot_with(self, others: Sequence[Any]) -> Snapshot | None:
        kept = self._kept.get(tuple(map(id, others)))
        return kept.snapshot if kept else None

    def keep(self, snapshot: Snapshot, others: Sequence[Any]) -> None:
        """Unless that could keep the arrays of an argument, which may be a list or a closure."""
        if not others:
            self.snapshot = snapshot
            return
        if old := self._kept.pop(key := tuple(map(id, others)), None):
            old.end()
        owners = [other for other in others if not _is_constant(other)]
        if len(self._kept) < _MOST_REMEMBERED and all(map(snapshot.holds_weakly, owners)):
            self._kept[key] = _Kept(snapshot, owners)

    def is_worth_capturing(self, key: tuple[Any, ...]) -> bool:
        if self.unused < _MOST_UNUSED or (summary := hash(key)) in self._met:
            return True
        remember(self._met, summary, None, _MOST_REMEMBERED)
        return False

    def changed_numbers(self, rest: int, numbers: dict[int, object]) -> tuple[int, ...]:
        """The positions to rehearse a call with; none if that is not worth a try."""
        last, tries = self._numbers.get(rest, (numbers, _REHEARSALS))
        remember(self._numbers, rest, (numbers, tries), _MOST_REMEMBERED)
        if tries <= 0 or self.unused >= _MOST_WASTED:
            return ()
        return tuple([at for at in numbers if numbers[at] != last.get(at) or at in self.varying[0]])

    def note_rehearsal(self, rest: int, varying: tuple[int, ...]) -> None:
        """With no positions, it has failed."""
        numbers, tries = self._numbers.get(rest, ({}, 0))
        self._numbers[rest] = numbers, tries - (1 if varying else _REHEARSALS // 2)
        if varying:
            self.varying = [*dict.fromkeys([varying, *self.varying[:-1][:3]]), ()]

    def rests(self, arguments: Sequence[Any]) -> bool:
        """Whether this call is to run as it is."""
        if (left := self.losses.get(forms := _hash_of_forms(arguments), 0)) > 1:
            self.losses[forms] = left - 1
        return left > 1

    def note(self, arguments: Sequence[Any], saving: float, unfused_cost: float) -> None:
        """A rest is long enough for the next try to cost a twentieth of it."""
        forms = _hash_of_forms(arguments)
        if saving >= 0:
            self.losses.pop(forms, None)
        elif forms in self.losses:
            self.losses[forms] = 1 + max(_SHORTEST_REST, int(-20 * saving / (1 + unfused_cost)))
            self.unused = min(self.unused, _MOST_WASTED - 1)
        else:
            remember(self.losses, forms, 1, _MOST_REMEMBERED)


class _Kept:
    """Keeps a snapshot until one of some objects dies, or the collector of cycles next runs.

    The snapshot holds their attributes, which may lead back to them. So only this holds itself.
    """

    def __init__(self, snapshot: Snapshot, owners: Sequence[Any]) -> None:
        self.snapshot = snapshot
        self._cycle = [self, *[weakref.ref(owner, self.end) for owner in owners]]

    def end(self, _: object = None) -> None:
        self._cycle.clear()


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return ATOMS.issuperset(map(type, value)) and not type(value).__dictoffset__
    return isinstance(value, type | ModuleType | np.dtype) or is_pure(value)


def _hash_of_forms(arguments: Sequence[Any]) -> int:
    return hash(tuple([a._form for a in arguments if type(a) is Array]))
