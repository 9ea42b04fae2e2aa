"""Makes the Python function that allocates a kernel's results and launches it.

Its text is made of positions only, like that of the launch functions under it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cffi_cl._base.generating import maker_in
from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler import lengths
from cffi_cl.array._compiler.expression import memoized
from cffi_cl.array._compiler.library import kernel_text
from cffi_cl.array._compiler.rendering import Pattern, Rendering
from cffi_cl.array._core import dtypes, unwritten
from cffi_cl.array._core.array import BaseArray, Form, is_array
from cffi_cl.array._core.engine import Engine, Plan, engine_in
from cffi_cl.array._core.fused_calls import OPEN_TRACES, before_launch
from cffi_cl.array._core.layout import Axis, Ints
from cffi_cl.array._core.varying import Varying
from cffi_cl.errors import UnsupportedError

if TYPE_CHECKING:
    from cffi_cl.array._object.array_object import Array

_RUN = """
def make(kernel, queue, lock, exposed, wait_if_exposed, groups, {converters}sizes, {fixed}):
    call = kernel.__call__
    def run({given}):
        launch = before_launch(kernel, ({used})) if OPEN_TRACES else call
{allocations}
        if {needs_lock}:
            with lock:{writes}{locked}
        else:{unlocked}
        if exposed:
            wait_if_exposed(({used}))
        return {results}
    return run
"""
_WRITE = """
                if ELEMENTS or MEASURES:
                    before_write(v{}._buffer)"""
_CONVERTED = "v{0}.through(convert{1}) if type(v{0}) is Varying else convert{1}(v{0}), "
_LAUNCH = """
            try:
                launch(queue, {arguments} global_size=sizes, local_size=groups)
            except OverflowError:
                launch_again(launch, queue, [{arguments}], ({singles}), sizes, groups)"""


class Space(NamedTuple):
    """The elements that a kernel visits. Strides are by slot."""

    column: Axis
    row: Axis
    outer: Sequence[Axis]
    """The fastest first."""


class Template(NamedTuple):
    """A kernel in `kernels/`, with the sizes chosen for one use."""

    files: tuple[str, ...]
    defines: Mapping[str, int]
    arguments: Ints
    global_size: Ints
    local_size: Ints


def launcher(
    engine: Engine,
    rendering: Rendering,
    space: Space,
    template: Template,
    given: int,
    made: Sequence[Form],
) -> Plan:
    """A function of the operands in the first `given` slots. It returns arrays for the rest."""
    column, row, outer = space
    strides: list[int | None] = []
    constants = [column.extent, row.extent]
    for slot in rendering.arrays:
        for stride in (column.strides[slot], row.strides[slot]):
            if stride in (0, 1):
                strides.append(stride)
            else:
                strides.append(None)
                constants.append(stride)
    for number, axis in enumerate(outer, 1):
        constants += [axis.extent] * (number < len(outer))
        constants += [axis.strides[slot] for slot in rendering.arrays]
    index_type = _index_type(engine, space)
    files, defines, arguments, global_size, local_size = template
    spared: tuple[str, ...] = ()
    room = engine.tuning.most_parameters - rendering.operand_places - len(arguments)
    if len(constants) > room:
        spared = _spared(engine, _pattern(engine, index_type, space, strides), constants, room)
        constants = [c for c, text in zip(constants, spared, strict=True) if not text]
    constants += arguments
    key: tuple[Any, ...] = (rendering, given, len(made), index_type, len(outer), spared, files)
    key += (local_size, *strides, *defines, *defines.values())
    if not (make := engine.plan_makers.get(key)):
        pattern = _pattern(engine, index_type, space, strides)._replace(spared=spared)
        make = _plan_maker(engine, rendering, pattern, template, given, len(made), len(constants))
        engine.add_plan_maker(key, make)
    global_size, constants = _interned(global_size), [*map(_interned, constants)]
    plan = make(global_size, *[form.empty for form in made], *constants)
    if row.extent == 1 < column.extent and not outer:
        rest = constants[1:]

        def shortened(length: int) -> Plan:
            empties = [
                (engine.form(f.dtype, (length,), (1,)) if f.size == column.extent else f).empty
                for f in made
            ]
            return make(global_size, *empties, length, *rest)

        lengths.offer(plan, shortened)
    return plan


@memoized
def _interned(sizes: Any) -> Any:
    """A launch skips an argument that is the very object which the kernel was last given."""
    return sizes


def _pattern(engine: Engine, index: DType, space: Space, strides: list[int | None]) -> Pattern:
    pairs = tuple(zip(strides[::2], strides[1::2], strict=True))
    return Pattern(index, len(space.outer), pairs, engine.rules)


def _plan_maker(
    engine: Engine,
    rendering: Rendering,
    pattern: Pattern,
    template: Template,
    given: int,
    made: int,
    constants: int,
) -> Callable[..., Plan]:
    """Builds the kernel. The result takes a global size, the allocators and the constants."""
    for dtype in rendering.dtypes:
        engine.check(dtype)
    types = rendering.operand_types(engine.rules) + [pattern.index_type] * constants
    source = _source(rendering, pattern, _defines(template.defines), template.files)
    return functools.partial(
        _maker(rendering, given, made, constants),
        engine.kernel(source, _kernel_name(template.files[-1]), template.local_size, types),
        engine.queue,
        engine.lock,
        engine.exposed,
        engine.wait_if_exposed,
        template.local_size,
        *[scalar.detail for scalar in rendering.scalars],
    )


def _spared(engine: Engine, pattern: Pattern, sizes: Sequence[int], room: int) -> tuple[str, ...]:
    """Equal strides, as a stencil's are, share a parameter. Any still too many are written in."""
    if room < 2:
        raise UnsupportedError(
            f"this operation has too many arrays and numbers for one kernel on "
            f"{engine.queue.device.name} (max_parameter_size). Split it."
        )
    kept: dict[int, str] = {}
    texts = ["", ""]  # The columns and the rows.
    for name, size in zip(pattern.sizes()[2:], sizes[2:], strict=True):
        if size in kept or len(kept) == room - 2:
            texts.append(kept.get(size, f"((INDEX){size})"))
        else:
            kept[size] = name
            texts.append("")
    return tuple(texts)


def _index_type(engine: Engine, space: Space) -> DType:
    reach, count = 0, 1
    for extent, strides in (space.column, space.row, *space.outer):
        reach += extent * max(map(abs, strides))
        count *= extent or 1
    return engine.tuning.index_type(max(reach, count))


def _defines(values: Mapping[str, object]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in values.items())


def _kernel_name(file: str) -> str:
    return f"xp_{file.removesuffix('.cl')}"


_source = memoized(Rendering.source)


@memoized
def _maker(rendering: Rendering, given: int, made: int, constants: int) -> Callable[..., Plan]:
    def listed(form: str, numbers: Any) -> str:
        return "".join(form.format(number) + ", " for number in numbers)

    arguments = ""
    for slot in rendering.arrays:
        arguments += listed("v{}._buffer", [slot] * (slot not in rendering.positions))
        arguments += f"v{slot}._offset, " if slot < given else "0, "
    singles = []
    for index, scalar in enumerate(rendering.scalars):
        singles += [arguments.count(",")] * (scalar.dtype.char in "fF")
        arguments += (_CONVERTED if scalar.detail else "v{0}, ").format(scalar.slot, index)
    old = [slot for slot in rendering.arrays if slot < given and slot not in rendering.positions]
    new = range(given, given + made)
    writes = "".join(_WRITE.format(slot) for slot in old if slot in rendering.written)
    arguments += listed("c{}", range(constants))
    launch = _LAUNCH.format(arguments=arguments, singles=listed("{}", singles))
    return _compiled(
        _RUN.format(
            converters=listed("convert{}", range(len(rendering.scalars))),
            fixed=listed("empty{}", new) + listed("c{}", range(constants)),
            given=listed("v{}", range(given)),
            used=listed("v{}", old),
            allocations="".join(f"        v{slot} = empty{slot}()\n" for slot in new),
            needs_lock="True" if writes else "ELEMENTS",
            writes=writes,
            locked=launch.replace("\n", "\n    "),
            unlocked=launch,
            results=f"v{given}" if made == 1 else f"({listed('v{}', new)})",
        )
    )


@memoized
def _compiled(text: str) -> Callable[..., Plan]:
    namespace: dict[str, Any] = {
        "OPEN_TRACES": OPEN_TRACES,
        "ELEMENTS": unwritten.ELEMENTS,
        "MEASURES": unwritten.MEASURES,
        "Varying": Varying,
        "before_launch": before_launch,
        "before_write": unwritten.before_write,
        "launch_again": _launch_again,
    }
    return maker_in(text, "<cffi_cl array operation>", namespace)


def _launch_again(
    launch: Any, queue: object, arguments: list[Any], singles: Ints, sizes: Ints, groups: Ints
) -> None:
    """After a number did not fit. As in NumPy, one that is beyond float32 is an infinity."""
    with np.errstate(over="ignore"):
        for at in singles:
            kind = np.complex64 if isinstance(arguments[at], complex) else np.float32
            arguments[at] = kind(arguments[at])
    try:
        launch(queue, *arguments, global_size=sizes, local_size=groups)
    except OverflowError as error:
        problem = str(error).rpartition("`, ")[2]
        message = f"a Python number takes the dtype of the array beside it: {problem}"
        raise OverflowError(message) from None


def checking_numbers(rendering: Rendering, plan: Plan) -> Plan:
    """A plan that launches nothing, made to refuse the numbers that a launch would."""

    def run(*values: Any) -> Any:
        for scalar in rendering.scalars:
            value = scalar.detail(values[scalar.slot]) if scalar.detail else values[scalar.slot]
            if scalar.dtype.kind in "iu":
                scalar.dtype.type(value)
        return plan(*values)

    return run


def as_tuple(results: Any) -> tuple[Array, ...]:
    return results if type(results) is tuple else (results,)


@memoized
def _fixed_source(*files: str, **defines: object) -> str:
    declaration = dtypes.declaration(dtypes.DOUBLE) * ("double" in defines.values())
    return declaration + _defines(defines) + "".join(map(kernel_text, files))


class Fixed:
    """Files of kernels that take no expression.

    Each array is two parameters, a buffer and an offset. An int is of the C type OFFSET, and any
    other number is one of NumPy's.
    """

    def __init__(self, engine: Engine, *files: str, **defines: object) -> None:
        offset = dtypes.c_name(engine.rules.integer)
        self._engine, self._source = engine, _fixed_source(*files, OFFSET=offset, **defines)

    def launch(self, name: str, *values: Any, global_size: Ints, local_size: Ints) -> None:
        """It may write only arrays that are new."""
        engine, key = self._engine, (self._source, name, local_size)
        kernel: Any = engine.plans.get(key)
        if not kernel:
            types: list[DType | None] = []
            for value in values:
                integer = engine.rules.integer
                types += [None, integer] if is_array(value) else [getattr(value, "dtype", integer)]
            kernel = engine.keep_plan(key, engine.kernel(self._source, name, local_size, types))
        arrays: list[Any] = [value for value in values if isinstance(value, BaseArray)]
        engine_in([array._form for array in arrays], engine)
        launch = before_launch(kernel, arrays) if OPEN_TRACES else kernel.__call__
        arguments: list[Any] = []
        for value in values:
            arguments += (
                (value._buffer, value._offset) if isinstance(value, BaseArray) else (value,)
            )
        launch(engine.queue, *arguments, global_size=global_size, local_size=local_size)
        if engine.exposed:
            engine.wait_if_exposed(arrays)
