"""Generates a function that finds the replay of a plain call in a fraction of `Call`'s time.

It makes the key that `Call` would, and leaves to that every call whose key needs more: one with
options or objects, or with arrays that share memory, are not the pool's or start out of line.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from cffi_cl.array._core.default_queue import chosen_queue
from cffi_cl.array._core.unwritten import ELEMENTS
from cffi_cl.array._fusion.caches import Replays
from cffi_cl.array._fusion.capture import ALIGNMENT
from cffi_cl.array._fusion.purity import ATOMS, atom_key
from cffi_cl.array._fusion.replay import UNUSABLE, replayed
from cffi_cl.array._fusion.snapshot import Snapshot
from cffi_cl.array._object.array_object import Array

Shortcut: TypeAlias = "Callable[[Sequence[Any]], Any]"
"""Takes a call's arguments, and gives its result or `UNUSABLE`."""

_MOST_ARRAYS = 16
_MOST_READS = 128

_GLOBALS = {
    "Array": Array,
    "ELEMENTS": ELEMENTS,
    "Replays": Replays,
    "UNUSABLE": UNUSABLE,
    "atom_key": atom_key,
    "chosen_queue": chosen_queue,
    "ref": weakref.ref,
    "replayed": replayed,
}
_TEXT = """
def make(varying, snapshot_key, objects, {constants}):
    def shortcut(arguments):
        if len(arguments) == {count} and not ELEMENTS:
            {values} = {given}
            if {conditions}:
                queue = chosen_queue()
                key = (varying, snapshot_key, queue and ref(queue), {key})
                if idle := v{first}._form.engine.fusion[Replays].get(key):
                    return replayed(idle, [{arrays}], arguments, objects)
        return UNUSABLE
    return shortcut
"""


def shortcut_for(
    arguments: Sequence[Any], snapshot: Snapshot, varying: tuple[int, ...]
) -> Shortcut | None:
    kinds = [type(argument) for argument in arguments]
    is_plain = ATOMS.issuperset(set(kinds) - {Array}) and not snapshot.sees_host_arrays
    checks = len(snapshot.reads) + len(snapshot.contents)
    arrays = kinds.count(Array) + len(snapshot.arrays)
    if not (is_plain and 0 < arrays <= _MOST_ARRAYS and checks <= _MOST_READS):
        return None
    make = _maker(
        tuple([kind is Array for kind in kinds]),
        varying,
        len(snapshot.arrays),
        tuple(map(len, snapshot.reads)),
        len(snapshot.contents),
    )
    constants = itertools.chain(
        kinds, snapshot.arrays, snapshot.found, *snapshot.reads, *snapshot.contents
    )
    return make(varying, snapshot.key, snapshot.objects, *constants)


@functools.lru_cache(maxsize=256)
def _maker(
    are_arrays: tuple[bool, ...],
    varying: tuple[int, ...],
    found: int,
    reads: tuple[int, ...],
    contents: int,
) -> Callable[..., Shortcut]:
    """`reads` has the length of each of a snapshot's; `found` and `contents` count its others."""
    given, held = range(len(are_arrays)), range(len(are_arrays), len(are_arrays) + found)
    arrays = [*itertools.compress(given, are_arrays), *held]
    constants = [f"kind{at}" for at in given] + [f"held{at}" for at in held]
    constants += [f"identity{at}" for at in range(len(reads))]
    conditions = [f"type(v{at}) is kind{at}" for at in given] + [
        f"v{at} is not None" for at in held
    ]
    for at, length in enumerate(reads):
        read, *operands = parts = [f"read{at}_{part}" for part in range(length)]
        constants += parts
        conditions.append(f"id({read}({', '.join(operands)})) == identity{at}")
    for at in range(contents):
        constants += [f"watch{at}", f"watched{at}", f"before{at}"]
        conditions.append(f"watch{at}(watched{at}) == before{at}")
    conditions.append(f"not ({' | '.join(f'v{at}._offset' for at in arrays)}) % {ALIGNMENT}")
    conditions += [f"v{at}._holder is not None" for at in arrays]
    pairs = itertools.combinations(arrays, 2)
    conditions += [f"v{one}._buffer is not v{other}._buffer" for one, other in pairs]
    key = [f"v{at}._form" if at in arrays else f"kind{at}" for at in (*given, *held)]
    key += [f"atom_key(v{at})" for at in given if at not in arrays and at not in varying]
    text = _TEXT.format(
        constants=", ".join(constants),
        count=len(given),
        values="".join(f"v{at}, " for at in (*given, *held)),
        given=", ".join(["*arguments", *(f"held{at}()" for at in held)]) if held else "arguments",
        conditions=" and ".join(conditions),
        key=", ".join(key),
        first=arrays[0],
        arrays=", ".join(f"v{at}" for at in arrays),
    )
    namespace: dict[str, Any] = dict(_GLOBALS)
    exec(compile(text, "<cffi_cl fused call>", "exec"), namespace)
    maker: Callable[..., Shortcut] = namespace.pop("make")
    return maker
