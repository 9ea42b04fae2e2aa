"""Decides how each call of a fused function runs: replayed, traced or as it is."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any

import numpy as np

from cffi_cl.array._compiler.expression import SCALAR_TYPES
from cffi_cl.array._core.default_queue import chosen_queue
from cffi_cl.array._core.fused_calls import OPEN_TRACES, trace_for
from cffi_cl.array._core.unwritten import ELEMENTS, copy_elements
from cffi_cl.array._fusion.caches import Replays
from cffi_cl.array._fusion.capture import Capture, Part
from cffi_cl.array._fusion.history import History
from cffi_cl.array._fusion.purity import ATOMS, atom_key
from cffi_cl.array._fusion.rehearsal import can_rehearse, rehearse
from cffi_cl.array._fusion.replay import UNUSABLE, Idle, replay_of, replayed
from cffi_cl.array._fusion.sharing import sharing
from cffi_cl.array._fusion.shortcut import shortcut_for
from cffi_cl.array._fusion.snapshot import Snapshot
from cffi_cl.array._fusion.tracing import Trace
from cffi_cl.array._object.array_object import Array

_NUMBERS = SCALAR_TYPES - {bool, np.bool_}
_SLACK = 3
"""The launches' worth of time that a replay may lose, since a rest is not free either."""


class Call:
    """A call, with all that decides what it does."""

    __slots__ = (
        "_atoms", "_rest", "arguments", "arrays", "cost", "function", "given", "has_old_snapshot",
        "obstacle", "options", "snapshot",
    )  # fmt: skip

    def __init__(
        self,
        function: Callable[..., Any],
        history: History,
        arguments: Sequence[Any],
        options: dict[str, Any],
    ) -> None:
        self.function, self.arguments, self.options = function, arguments, options
        self.given = given = (*arguments, *options.values()) if options else arguments
        self._atoms: dict[int, object] = {}
        """By position."""
        kinds: list[Any] = []
        arrays, others = [], []
        for argument in given:
            if (kind := type(argument)) is Array:
                arrays.append(argument)
                kinds.append(argument._form)
                continue
            if kind in ATOMS:
                self._atoms[len(kinds)] = atom_key(argument)
            else:
                others.append(argument)
            kinds.append(kind)
        snapshot = history.snapshot_with(others) if others else history.snapshot
        found = snapshot.current_arrays() if snapshot else None
        self.has_old_snapshot = found is not None
        if found is None or snapshot is None:
            snapshot = Snapshot(function, others)
            found = [array for reference in snapshot.arrays if (array := reference()) is not None]
            history.keep(snapshot, others)
            self.cost = snapshot.cost_to_take
        else:
            self.cost = snapshot.cost_to_check
        for array in found:
            arrays.append(array)
            kinds.append(array._form)
        if options:
            kinds.append(tuple(options))
        if OPEN_TRACES:
            trace_for(arrays)
        if ELEMENTS:  # One that is given must stay where the key says that it is.
            copy_elements()
        self.obstacle = snapshot.obstacle
        if snapshot.sees_host_arrays and any(a._form.engine.is_exposed(a) for a in arrays):
            self.obstacle = (
                self.obstacle or "it can reach a NumPy array that may be its arrays' memory"
            )
            kinds.append((self.obstacle,))
        self.arrays, self.snapshot, queue = arrays, snapshot, chosen_queue()
        self._rest = (snapshot.key, queue and weakref.ref(queue), sharing(arrays), *kinds)

    def key(self, varying: tuple[int, ...] = ()) -> tuple[Any, ...]:
        """Without the values of the arguments at some positions. `shortcut.py` makes it too."""
        atoms = self._atoms
        kept = [atoms[at] for at in atoms if at not in varying] if varying else atoms.values()
        return varying, *self._rest, *kept

    def numbers(self) -> tuple[int, dict[int, object]]:
        """A hash of all else, and by position the keys of the numbers that could vary."""
        numbers = {at: key for at, key in self._atoms.items() if type(self.given[at]) in _NUMBERS}
        return hash(self.key(tuple(numbers))), numbers

    def trace(self, capture: Capture | None) -> tuple[Any, Trace, Part | None]:
        """Run the function. With its result and trace comes how a replay would make that result."""
        snapshot = self.snapshot
        trace = Trace(capture, not (snapshot.obstacle or snapshot.sees_host_arrays))
        forms = [array._form for array in self.arrays]
        result = trace.run(self.function, self.arguments, self.options)
        if capture is None:
            return result, trace, None
        if snapshot.current_arrays() is None or forms != [array._form for array in self.arrays]:
            capture.refuse("it changes something that it can read, such as a global or a list")
        if capture.may_raise and snapshot.handles_errors:
            capture.refuse("it handles exceptions, and an operation may raise for its data")
        return result, trace, capture.finish(result, snapshot.seen)


def run(
    function: Callable[..., Any],
    history: History,
    arguments: Sequence[Any],
    options: dict[str, Any],
) -> Any:
    is_nested = OPEN_TRACES and get_ident() in OPEN_TRACES
    if is_nested or (history.losses and history.rests(arguments)):
        return function(*arguments, **options)
    call = Call(function, history, arguments, options)
    if engine := call.arrays[0]._form.engine if call.arrays else history.engine():
        for varying in history.varying:
            if idle := engine.fusion[Replays].get(call.key(varying)):
                result = replayed(idle, call.arrays, call.given, call.snapshot.objects)
                if result is not UNUSABLE:
                    _note_replay(call, history, varying, idle.saving)
                    return result
    return _trace(call, history)


def _note_replay(call: Call, history: History, varying: tuple[int, ...], saving: float) -> None:
    history.unused = 0
    if (net := saving + _SLACK - call.cost) < 0 or history.losses:
        history.note(call.arguments, net, saving)
    if net >= 0 and call.has_old_snapshot:
        names, known = tuple(call.options), call.snapshot.shortcuts
        if not (shortcut := known.get(kind := (varying, names, *map(type, call.given)))):
            shortcut = known[kind] = shortcut_for(run, call.given, names, call.snapshot, varying)
        history.shortcut = weakref.ref(shortcut)


def _trace(call: Call, history: History) -> Any:
    rest, numbers = (0, {}) if call.obstacle else call.numbers()
    is_rehearsed = numbers and can_rehearse(call.snapshot)
    changed = history.changed_numbers(rest, numbers) if is_rehearsed else ()
    is_captured = not call.obstacle and (changed or history.is_worth_capturing(call.key()))
    result, trace, made = call.trace(capture := Capture(call.arrays) if is_captured else None)
    saving = trace.unfused_cost - trace.fused_cost
    engine = capture and capture.engine
    varying: tuple[int, ...] = ()
    if capture and made and engine and engine.queue._submitter.queue_state.direct:
        if general := changed and _generalised(call, capture, changed):
            varying, capture, made = general
        replay, replays = replay_of(engine, capture, made), engine.fusion[Replays]
        if (idle := replays.get(key := call.key(varying))) is None:
            replays.add(key, idle := Idle(capture, saving), capture.size)
        idle.append(replay)
        history.engine = weakref.ref(engine)
        history.unused += 1
        saving = 0
    else:
        saving -= trace.own_cost + call.cost
    if changed:
        history.note_rehearsal(rest, varying)
    history.note(call.arguments, saving, trace.unfused_cost)
    return result


def _generalised(
    call: Call, real: Capture, changed: tuple[int, ...]
) -> tuple[tuple[int, ...], Capture, Part] | None:
    """A capture for any values at some of the positions. An int may be a size, or a count."""
    floats = tuple([at for at in changed if not isinstance(call.given[at], int | np.integer)])
    for varying in filter(None, dict.fromkeys([changed, floats])):
        if found := rehearse(
            call.function, call.arguments, call.options, call.snapshot, real, varying
        ):
            return varying, *found
    return None
