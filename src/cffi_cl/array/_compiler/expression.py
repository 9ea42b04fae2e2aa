"""Expressions: the one form that eager operations, fused functions and users' snippets all take.

A node knows dtypes, and which operands ("slots") it uses, but no shape, so one kernel serves all.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.dtypes import NUMPYS, Rules
from cffi_cl.array._core.layout import Ints

Kind: TypeAlias = Literal["load", "position", "pointer", "scalar", "weak", "code", "reduction"]
Nodes: TypeAlias = "tuple[Node, ...]"
Recipe: TypeAlias = "Callable[..., Any]"
"""Takes a node for each operand, and gives that of the result, or a tuple of them."""

WEAK_TYPES = {int: dtypes.INT64, float: dtypes.DOUBLE, complex: np.dtype(complex)}
SCALAR_TYPES = frozenset([bool, *WEAK_TYPES, *(np.dtype(c).type for c in "?bBhHiIlLqQefdFD")])

ROUNDED = "rounded"
"""The `text` of a number that has more bits on the host than its dtype on the device."""

memoized = functools.lru_cache(maxsize=8192, typed=True)


class Definition(NamedTuple):
    """C text that a node's own text needs."""

    ahead: str
    """Goes before the kernel."""
    behind: str = ""
    """Users' text goes last, where nothing in it can change the meaning of ours."""


class Node:
    """Immutable, and compared by identity: `node` gives the same one for the same arguments.

    load        an element of the array in `slot`, moved by `operands[0]` elements if there is one
    position    the offset of that element
    pointer     its address
    scalar      the number in `slot`, through the host's function `detail` if there is one
    weak        a Python number, of the type `detail`, that has yet to take a dtype from its use
    code        the C expression `text`, in which {0}, {1}, ... are the operands; if that is a call
                of a costly function, `detail` defines its vector form
    reduction   `detail`, a `Reduction`, of the operands
    """

    def __init__(
        self,
        kind: Kind,
        dtype: DType,
        text: str = "",
        operands: Nodes = (),
        *,
        slot: int = -1,
        detail: Any = None,
        needs: tuple[Definition, ...] = (),
        shaped_by: int = 0,
        guard: Guard | None = None,
        rules: Rules = NUMPYS,
    ) -> None:
        self.kind, self.dtype, self.text, self.operands = kind, dtype, text, operands
        self.slot, self.detail, self.needs = slot, detail, needs
        self.depth: int = 1 + max([operand.depth for operand in operands], default=0)
        self.slots: int = shaped_by | (slot >= 0 and 1 << slot)
        """A bit for each slot whose shape is broadcast into its own."""
        self.guards: frozenset[Guard] = frozenset([guard] if guard else [])
        self.preambles: frozenset[str] = frozenset(d.behind for d in needs if not d.ahead)
        """Users' helpers and macros. Two in one kernel could change each other's meaning."""
        self.rules: Rules = rules_of(operands, rules)
        """Those of the device that its arrays are on."""
        for operand in operands:
            self.preambles |= operand.preambles
            self.slots |= operand.slots
            self.guards |= operand.guards


node = memoized(Node)


def rules_of(nodes: Iterable[Node], default: Rules = NUMPYS) -> Rules:
    return next((n.rules for n in nodes if n.rules != NUMPYS), default)


def follow(how: Recipe, operands: Sequence[Node], rules: Rules) -> Any:
    """The result of a recipe on a device. Numbers first take dtypes that the device has."""
    return how(*[n if rules == NUMPYS else _on_device(n, rules) for n in operands])


def _on_device(value: Node, rules: Rules) -> Node:
    if value.kind not in ("weak", "scalar"):
        return value
    dtype, detail = rules.fit(value.dtype), value.detail
    if dtype != value.dtype and value.kind == "scalar":
        detail = type(dtype.type().item())
    text = ROUNDED if dtype != value.dtype and dtype.kind in "fc" else ""
    return node(value.kind, dtype, text, slot=value.slot, detail=detail, rules=rules)


class Guard(NamedTuple):
    """A fault in the data, for which NumPy raises `ValueError`. Looking for it waits."""

    is_found: Node
    message: str


class Store(NamedTuple):
    """Writes an element of the array in `slot`."""

    slot: int
    value: Node
    displacement: Node | None = None
    condition: Node | None = None
    fold: Fold | None = None
    """Merges the value into the element, which other work-items may be updating too."""


class Fold(NamedTuple):
    """An associative way to combine elements, each of which may be several values."""

    neutral: Nodes
    combine: Callable[[Nodes, Nodes], Nodes]
    is_commutative: bool = True


class Reduction(NamedTuple):
    """A fold of a node's first operands. `finish` takes the totals and then the other operands."""

    fold: Fold
    finish: Callable[..., Node]
    axes: Ints | None
    keepdims: bool


recipe: Callable[..., Recipe] = memoized(functools.partial)
"""A function with its leading arguments fixed: the same object each time, to find plans by."""


def code(dtype: DType, text: str, *operands: Node, needs: tuple[Definition, ...] = ()) -> Node:
    return node("code", dtype, text, operands, needs=needs)


@memoized
def scalar_leaf(slot: int, kind: type) -> Node:
    if kind in WEAK_TYPES:
        return node("weak", WEAK_TYPES[kind], slot=slot, detail=kind)
    return scalar(slot, np.dtype(kind))


def scalar(
    slot: int, dtype: DType, convert: Callable[[Any], object] | None = None, rules: Rules = NUMPYS
) -> Node:
    by_dtype = {"?": bool, "e": _half_bits, "F": complex, "D": complex}
    return node("scalar", dtype, slot=slot, detail=convert or by_dtype.get(dtype.char), rules=rules)


@memoized
def in_slot(number: Node, slot: int) -> Node:
    """The leaf of a number of the same type, in another slot."""
    return node(number.kind, number.dtype, slot=slot, detail=number.detail)


def _half_bits(value: float) -> int:
    return int(np.float16(value).view(np.uint16))


@memoized
def array_leaf(slot: int, dtype: DType, has_memory: bool, rules: Rules = NUMPYS) -> Node:
    return node("load" if has_memory else "position", dtype, slot=slot, rules=rules)


def leaf(slot: int, value: Any) -> Node:
    return leaf_of_kind(slot, type(value) if type(value) in SCALAR_TYPES else value._form)


def leaf_of_kind(slot: int, kind: Any) -> Node:
    """For the type of a number, or the form of an array."""
    if kind in SCALAR_TYPES:
        return scalar_leaf(slot, kind)
    return array_leaf(slot, kind.dtype, kind.role != "positions", kind.engine.rules)


def constant(value: object, dtype: DType) -> Node:
    """Written as its bits, which every value has and no compiler rounds."""
    part = dtypes.real_part(dtype)
    words = np.array([value], dtype).view(f"u{part.itemsize}")
    unsigned = dtypes.unsigned(part.itemsize)
    suffix = "UL" if part.itemsize == 8 else "U"
    parts = [f"as_{dtypes.c_name(part)}(({unsigned}){word:#x}{suffix})" for word in words]
    return code(dtype, f"({dtypes.c_name(dtype)})({', '.join(parts)})")


def same(value: Node) -> Node:
    return value


def shaped_like(value: Node, model: Node) -> Node:
    """`value`, broadcast to the shape of `model`, which is not computed."""
    return node("code", value.dtype, "{0}", (value,), shaped_by=model.slots, rules=model.rules)


@memoized
def slots_in(mask: int) -> Ints:
    return tuple(slot for slot in range(mask.bit_length()) if mask >> slot & 1)


def in_order(roots: Iterable[Node]) -> Sequence[Node]:
    """Every node under the roots, each after its operands. The order depends on structure alone."""
    done: dict[Node, None] = {}
    pending = list(roots)[::-1]
    while pending:
        if missing := [o for o in pending[-1].operands if o not in done]:
            pending += reversed(missing)
        else:
            done[pending.pop()] = None
    return list(done)
