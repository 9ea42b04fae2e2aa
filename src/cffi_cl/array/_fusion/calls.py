"""Decides how each call of a fused function runs: replayed, traced or as it is."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any

from cffi_cl.array._core.array import may_share
from cffi_cl.array._core.default_queue import chosen_queue
from cffi_cl.array._core.fused_calls import OPEN_TRACES, trace_for
from cffi_cl.array._core.unwritten import ELEMENTS, copy_elements
from cffi_cl.array._fusion.caches import Replays
from cffi_cl.array._fusion.capture import ALIGNMENT, Capture, Part
from cffi_cl.array._fusion.history import History
from cffi_cl.array._fusion.purity import ATOMS, atom_key
from cffi_cl.array._fusion.replay import UNUSABLE, Replay
from cffi_cl.array._fusion.snapshot import Snapshot
from cffi_cl.array._fusion.tracing import Trace
from cffi_cl.array._object.array_object import Array

_SLACK = 3
"""The launches' worth of time that a replay may lose, since a rest is not free either."""


class Call:
    """A call, with all that decides what it does."""

    __slots__ = (
        "arguments",
        "arrays",
        "cost",
        "function",
        "key",
        "obstacle",
        "options",
        "snapshot",
    )

    def __init__(
        self,
        function: Callable[..., Any],
        history: History,
        arguments: Sequence[Any],
        options: dict[str, Any],
    ) -> None:
        self.function, self.arguments, self.options = function, arguments, options
        key: list[Any] = [*options]
        arrays, others = [], []
        for argument in (*arguments, *options.values()) if options else arguments:
            key.append(kind := type(argument))
            if kind is Array:
                arrays.append(argument)
            elif kind in ATOMS:
                key.append(atom_key(argument))
            else:
                others.append(argument)
        snapshot = history.snapshot_with(others) if others else history.snapshot
        found = snapshot.current_arrays() if snapshot else None
        if found is None or snapshot is None:
            snapshot = Snapshot(function, others)
            found = [array for reference in snapshot.arrays if (array := reference()) is not None]
            history.keep(snapshot, others)
            self.cost = snapshot.cost_to_take
        else:
            self.cost = snapshot.cost_to_check
        arrays += found
        key.append(snapshot.key)
        if queue := chosen_queue():
            key.append(weakref.ref(queue))
        if OPEN_TRACES:
            trace_for(arrays)
        if ELEMENTS:  # One that is given must stay where the key says that it is.
            copy_elements()
        self.obstacle = snapshot.obstacle
        if snapshot.sees_host_arrays and any(a._form.engine.is_exposed(a) for a in arrays):
            self.obstacle = (
                self.obstacle or "it can reach a NumPy array that may be its arrays' memory"
            )
            key.append(self.obstacle)
        _describe(arrays, key)
        self.arrays, self.snapshot, self.key = arrays, snapshot, tuple(key)

    def trace(self, capture: Capture | None) -> tuple[Any, Trace, Part | None]:
        """Run the function. With its result and trace comes how a replay would make that result."""
        snapshot, thread = self.snapshot, get_ident()
        trace = Trace(capture, not (snapshot.obstacle or snapshot.sees_host_arrays))
        forms = [array._form for array in self.arrays]
        try:
            OPEN_TRACES[thread] = trace
            try:
                result = self.function(*self.arguments, **self.options)
                trace.flush()
            except BaseException:
                trace.flush()  # What it had asked for by then is done, as it would be unfused.
                raise
        finally:
            OPEN_TRACES.pop(thread, None)
        if capture is None:
            return result, trace, None
        if snapshot.current_arrays() is None or forms != [array._form for array in self.arrays]:
            capture.refuse("it changes something that it can read, such as a global or a list")
        return result, trace, capture.finish(result, snapshot.seen)


def _describe(arrays: list[Array], key: list[Any]) -> None:
    """Add the arrays' forms to a key, and which of them share memory."""
    first_in: dict[int, int] = {}
    later: dict[int, int] = {}
    """By the identity of a buffer, and of another array in one, the first index that has it."""
    has_foreign = False
    for index, array in enumerate(arrays):
        key.append(form := array._form)
        if (first := first_in.setdefault(id(array._buffer), index)) != index:
            other = arrays[first]
            distance = array._offset * form.dtype.itemsize - other._offset * other.itemsize
            same = first if array is other else later.setdefault(id(array), index)
            key.append((first, distance, same))
        elif array._offset and (rest := array._offset * form.dtype.itemsize % ALIGNMENT):
            key.append(rest)
        if array._holder is None:
            has_foreign = True
    if has_foreign:
        foreign = [index for index in first_in.values() if arrays[index]._holder is None]
        for one, other_index in itertools.product(foreign, first_in.values()):
            key.append(may_share(arrays[one], arrays[other_index]))
        key += [bool(arrays[index]._buffer._argument.mover) for index in foreign]


def run(
    function: Callable[..., Any],
    history: History,
    arguments: Sequence[Any],
    options: dict[str, Any],
) -> Any:
    if OPEN_TRACES and get_ident() in OPEN_TRACES:
        return function(*arguments, **options)
    if history.losses and history.rests(arguments):
        return function(*arguments, **options)
    call = Call(function, history, arguments, options)
    engine = call.arrays[0]._form.engine if call.arrays else history.engine()
    if engine and (idle := engine.fusion[Replays].get(call.key)):
        try:
            replay = idle.pop()
        except IndexError:  # Another thread took it.
            return _trace(call, history)
        if (result := replay.run(call.arrays, call.snapshot.objects)) is not UNUSABLE:
            idle.append(replay)
            history.unused = 0
            if (saving := replay.saving + _SLACK - call.cost) < 0 or history.losses:
                history.note(arguments, saving, replay.saving)
            return result
    return _trace(call, history)


def _trace(call: Call, history: History) -> Any:
    is_captured = not call.obstacle and history.is_worth_capturing(call.key)
    result, trace, made = call.trace(capture := Capture(call.arrays) if is_captured else None)
    saving = trace.unfused_cost - trace.fused_cost
    engine = capture and capture.engine
    if capture and made and engine and engine.queue._submitter.queue_state.direct:
        replay, replays = Replay(engine, capture, made, saving), engine.fusion[Replays]
        if (idle := replays.get(call.key)) is None:
            replays.add(call.key, idle := [], capture.size)
        idle.append(replay)
        history.engine = weakref.ref(engine)
        history.unused += 1
        saving = 0
    else:
        saving -= trace.own_cost + call.cost
    history.note(call.arguments, saving, trace.unfused_cost)
    return result
