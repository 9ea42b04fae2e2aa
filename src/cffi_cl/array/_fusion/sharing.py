"""The part of a call's key that says where its arrays lie in memory."""

from __future__ import annotations

import itertools
from typing import Any

from cffi_cl.array._core.array import may_share
from cffi_cl.array._fusion.capture import ALIGNMENT
from cffi_cl.array._object.array_object import Array


def sharing(arrays: list[Array]) -> tuple[Any, ...]:
    """Which of the arrays share memory, which start out of line, and which are not the pool's."""
    key: list[Any] = []
    first_in: dict[int, int] = {}
    later: dict[int, int] = {}
    """By the identity of a buffer, and of another array in one, the first index that has it."""
    has_foreign = False
    for index, array in enumerate(arrays):
        if (first := first_in.setdefault(id(array._buffer), index)) == index:
            if array._offset and (rest := array._offset * array.itemsize % ALIGNMENT):
                key.append((index, rest))
        elif (other := arrays[first]) is array:
            key.append((index, first, 0, first))
        else:
            distance = array._offset * array.itemsize - other._offset * other.itemsize
            key.append((index, first, distance, later.setdefault(id(array), index)))
        if array._holder is None:
            has_foreign = True
    if has_foreign:
        foreign = [index for index in first_in.values() if arrays[index]._holder is None]
        pairs = itertools.product(foreign, first_in.values())
        shared = [may_share(arrays[one], arrays[other]) for one, other in pairs]
        moved = [bool(arrays[index]._buffer._argument.mover) for index in foreign]
        key.append((tuple(foreign), *shared, *moved))
    return tuple(key)


def nothing_shared(names: list[str]) -> str:
    """The text of a quick test of arrays. Where it passes, `sharing` would give nothing."""
    conditions = [f"not ({' | '.join(f'{name}._offset' for name in names)}) % {ALIGNMENT}"]
    conditions += [f"{name}._holder is not None" for name in names]
    pairs = itertools.combinations(names, 2)
    return " and ".join(conditions + [f"{a}._buffer is not {b}._buffer" for a, b in pairs])
