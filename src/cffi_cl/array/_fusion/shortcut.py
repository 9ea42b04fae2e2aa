"""Generates a function that finds the replay of a call in a fraction of `Call`'s time.

It makes the key that `Call` would. Its text is made of positions.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from cffi_cl._base.generating import maker_in
from cffi_cl.array._core.default_queue import chosen_queue
from cffi_cl.array._core.fused_calls import OPEN_TRACES
from cffi_cl.array._core.unwritten import ELEMENTS
from cffi_cl.array._fusion.caches import Replays
from cffi_cl.array._fusion.history import History
from cffi_cl.array._fusion.purity import ATOMS, atom_key
from cffi_cl.array._fusion.replay import UNUSABLE, replayed
from cffi_cl.array._fusion.sharing import nothing_shared, sharing
from cffi_cl.array._fusion.snapshot import Snapshot
from cffi_cl.array._object.array_object import Array

Runner: TypeAlias = "Callable[[Callable[..., Any], History, Sequence[Any], dict[str, Any]], Any]"
"""Makes a call, from the function, its history, the arguments and the options."""

_MOST_ARRAYS = 16
_MOST_READS = 128

_GLOBALS = {
    "OPEN_TRACES": OPEN_TRACES,
    "ELEMENTS": ELEMENTS,
    "Replays": Replays,
    "UNUSABLE": UNUSABLE,
    "atom_key": atom_key,
    "chosen_queue": chosen_queue,
    "ref": weakref.ref,
    "replayed": replayed,
    "sharing": sharing,
}
_TEXT = """
def make(slowly, varying, names, snapshot_key, objects, {constants}):
    def shortcut(function, history, arguments, options):
        if len(arguments) == {count} and {same_options} and not (ELEMENTS or OPEN_TRACES):
            {given} = given = {values}
            {held}
            if {conditions}:
                queue, arrays = chosen_queue(), [{arrays}]
                shared = () if {nothing_shared} else sharing(arrays)
                key = (varying, snapshot_key, queue and ref(queue), shared, {key})
                if idle := v{first}._form.engine.fusion[Replays].get(key):
                    if (result := replayed(idle, arrays, given, objects)) is not UNUSABLE:
                        history.unused = 0
                        return result
        return slowly(function, history, arguments, options)
    return shortcut
"""


def shortcut_for(
    slowly: Runner,
    given: Sequence[Any],
    names: tuple[str, ...],
    snapshot: Snapshot,
    varying: tuple[int, ...],
) -> Runner:
    """For calls like one whose last arguments had `names`. It must not outlive the snapshot."""
    kinds = [type(argument) for argument in given]
    checks = len(snapshot.reads) + len(snapshot.contents)
    arrays = kinds.count(Array) + len(snapshot.arrays)
    if snapshot.sees_host_arrays or not (0 < arrays <= _MOST_ARRAYS and checks <= _MOST_READS):
        return slowly
    make = _maker(
        tuple(["array" if k is Array else "atom" if k in ATOMS else "object" for k in kinds]),
        len(names),
        varying,
        len(snapshot.arrays),
        tuple(map(len, snapshot.reads)),
        len(snapshot.contents),
    )
    constants = itertools.chain(
        kinds, map(id, given), snapshot.arrays, snapshot.found, *snapshot.reads, *snapshot.contents
    )
    return make(slowly, varying, names, snapshot.key, snapshot.objects, *constants)


@functools.lru_cache(maxsize=256)
def _maker(
    roles: tuple[str, ...],
    options: int,
    varying: tuple[int, ...],
    found: int,
    reads: tuple[int, ...],
    contents: int,
) -> Callable[..., Runner]:
    """`reads` has the length of each of a snapshot's; `found` and `contents` count its others."""
    given, held = range(len(roles)), range(len(roles), len(roles) + found)
    arrays = [at for at in given if roles[at] == "array"] + list(held)
    constants = [f"{name}{at}" for name in ("kind", "same") for at in given]
    constants += [f"held{at}" for at in held]
    constants += [f"identity{at}" for at in range(len(reads))]
    conditions = [f"type(v{at}) is kind{at}" for at in given] + [
        f"v{at} is not None" for at in held
    ]
    conditions += [f"id(v{at}) == same{at}" for at in given if roles[at] == "object"]
    for at, length in enumerate(reads):
        read, *operands = parts = [f"read{at}_{part}" for part in range(length)]
        constants += parts
        conditions.append(f"id({read}({', '.join(operands)})) == identity{at}")
    for at in range(contents):
        constants += [f"watch{at}", f"watched{at}", f"before{at}"]
        conditions.append(f"watch{at}(watched{at}) == before{at}")
    key = [f"v{at}._form" if at in arrays else f"kind{at}" for at in (*given, *held)]
    key += ["names"] if options else []
    key += [f"atom_key(v{at})" for at in given if roles[at] == "atom" and at not in varying]
    text = _TEXT.format(
        constants=", ".join(constants),
        count=len(given) - options,
        same_options="tuple(options) == names" if options else "not options",
        given=f"[{', '.join(f'v{at}' for at in given)}]",
        values="*arguments, *options.values()" if options else "arguments",
        held="; ".join(f"v{at} = held{at}()" for at in held),
        conditions=" and ".join(conditions),
        nothing_shared=nothing_shared([f"v{at}" for at in arrays]),
        key=", ".join(key),
        first=arrays[0],
        arrays=", ".join(f"v{at}" for at in arrays),
    )
    return maker_in(text, "<cffi_cl fused call>", _GLOBALS)
