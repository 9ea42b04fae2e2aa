"""Finds how a call's launches depend on its numbers, so that one replay serves any values.

After a call has been captured, the function runs once more, with stand-ins for those numbers and
with nothing launched. That capture is used only if it has the same commands as the real one.
"""

from __future__ import annotations

import cmath
import contextlib
import math
import operator
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, CellType, FunctionType
from typing import Any, cast

import numpy as np

from cffi_cl._process import threads
from cffi_cl._program.kernel import Kernel
from cffi_cl.array._core.varying import Arithmetic, Unfollowed, Varying
from cffi_cl.array._fusion.bytecode import names_in
from cffi_cl.array._fusion.capture import Block, Capture, HostCall, Number, Part, View
from cffi_cl.array._fusion.purity import is_pure, unfused
from cffi_cl.array._fusion.snapshot import Snapshot
from cffi_cl.array._fusion.tracing import Trace
from cffi_cl.array._object.array_object import Array

# These tell a stand-in from a number, add floats in a way of their own, or change what raises.
_DISCERNING = [type, operator.is_, operator.is_not, sum, getattr(math, "sumprod", sum), np.errstate]


class Rehearsal(Capture):
    is_dry = True
    arithmetic: Arithmetic

    def __init__(self, inputs: Sequence[Array], arithmetic: Arithmetic) -> None:
        self.arithmetic = arithmetic
        super().__init__(inputs)

    def refuse(self, obstacle: str) -> None:
        self.arithmetic.fail()

    def _launch(
        self, kernel: Kernel, arrays: Sequence[Array], queue: Any, *given: Any, **sizes: Any
    ) -> None:
        numbers = [Number(a.index) if type(a) is Varying else a for a in given]
        self._note_launch(kernel, arrays, numbers, sizes)


def can_rehearse(snapshot: Snapshot) -> bool:
    # One that stops midway puts the containers back, which would undo another thread's change.
    if snapshot.containers and not threads.is_alone():
        return False
    return snapshot.takes_stand_ins and not any(id(f) in snapshot.seen for f in _DISCERNING)


def rehearse(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    options: dict[str, Any],
    snapshot: Snapshot,
    real: Capture,
    varying: Sequence[int],
) -> tuple[Rehearsal, Part] | None:
    """`varying` has positions among the arguments and then the options."""
    given = [*arguments, *options.values()]
    # The arithmetic outlasts the call, and so must not hold its arrays.
    arithmetic = Arithmetic([value if at in varying else None for at, value in enumerate(given)])
    rehearsal = Rehearsal(real.inputs, arithmetic)

    def attempt() -> Part | None:
        values = [arithmetic.stand_in(at) if at in varying else v for at, v in enumerate(given)]
        named = dict(zip(options, values[len(arguments) :], strict=True))
        result = Trace(rehearsal, True).run(_followed(function), values[: len(arguments)], named)
        return rehearsal.finish(result, snapshot.seen)

    copies = [(container, container.copy()) for container in snapshot.containers]
    try:
        with contextlib.suppress(Exception, Unfollowed):
            made = attempt()
            # A host's step may hold a stand-in, and would go on using the present value.
            is_held = any(reference() is not None for reference in arithmetic.stand_ins)
            if made and not (arithmetic.has_failed or is_held):
                copies.clear()  # It ran to its end, so any change is another thread's, and stays.
                is_same = _outline(rehearsal, arithmetic.values) == _outline(real)
                if is_same and snapshot.current_arrays() is not None:
                    return rehearsal, made
        return None
    finally:
        if copies and snapshot.current_arrays() is None:  # It stopped with a list half used, say.
            for container, copy in copies:
                _put_back(container, copy)


def _put_back(container: Any, copy: Any) -> None:
    if isinstance(container, dict | set):
        container.clear()
        container.update(copy)
    elif isinstance(container, list):
        container[:] = copy
    elif container.flags.writeable:
        container[...] = copy


def _outline(capture: Capture, values: Sequence[Any] = ()) -> list[object]:
    """What is equal for two captures that do the same."""
    blocks = {block: (at, block.input, block.form) for at, block in enumerate(capture.blocks)}

    def of(item: Any) -> object:
        if type(item) is View:
            return blocks[item.block], item.offset, item.form
        if type(item) is Block:
            return blocks[item]
        return repr(values[item.position] if type(item) is Number else item)

    outline: list[object] = [*map(of, capture.returned)]
    for command in capture.commands:
        if isinstance(command, HostCall):
            outline.append([*map(of, command.views)])
        else:
            outline.append((command.kernel._launcher, *map(of, command.arguments), *command[2:]))
    return outline


def _followed(value: Any) -> Any:
    is_maths = type(value) is BuiltinFunctionType and value.__self__ in (math, cmath)
    is_users = type(value) is FunctionType and not is_pure(value := unfused(value))
    return _Followed(value) if is_maths or is_users or value is math or value is cmath else value


class _Followed:
    """`math`, one of its functions, or one of the user's that may call those.

    `math.sin` would ask a stand-in for its value, and give a float that nothing can follow.
    """

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getattr__(self, name: str) -> Any:
        return _followed(getattr(self._original, name))

    def __eq__(self, other: object) -> bool:
        return bool(self._original == other)

    def __hash__(self) -> int:
        return hash(self._original)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        function = self._original
        if type(function) is FunctionType:
            return _with_followed_names(function)(*arguments, **options)
        number = next((a for a in arguments if type(a) is Varying), None)
        if number is None or options:
            return function(*arguments, **options)
        return number.arithmetic.step(function, *arguments)


def _with_followed_names(function: FunctionType) -> FunctionType:
    space, code = function.__globals__, function.__code__
    names = {name: _followed(space[name]) for name in names_in(code).globals if name in space}
    names["__builtins__"] = cast("Any", function).__builtins__
    cells = tuple([CellType(_followed(cell.cell_contents)) for cell in function.__closure__ or ()])
    copy = FunctionType(code, names, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
