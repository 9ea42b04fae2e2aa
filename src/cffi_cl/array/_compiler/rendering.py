"""Turns expressions into the C that the templates in `kernels/` build on.

Every kernel sees its operands as columns, rows and outer axes. Ahead of a template come:

    PARAMETERS, ARGUMENTS   the operands, `columns`, `rows` and the strides
    ENTER(outer)            moves every operand to one position of the outer axes
    xp_compute, xp_store    the loads and arithmetic of one element, and then its stores
    BEGIN_RUN, TAKE_VALUES  for a CPU's loops: `xp_compute` of up to RUN neighbouring elements
    xp_neutral, xp_combine  a fold, over the struct `xp_total`
    xp_totals               LANES totals, field by field, with LANE and SET_LANE
    xp_emit, xp_carry       write and read totals
    TOTAL, TERM             the fields of a total, and of the term among values, as arguments
    SET_TOTAL, SET_VALUES   assign what a function returns, field by field, as COPY does a total

No struct of ours is assigned whole or passed by value: in an unrolled loop, a compiler that many
have loses all such copies but the last.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler.expression import Fold, Node, Nodes, Store, code, in_order, memoized
from cffi_cl.array._compiler.library import kernel_text, vector_width
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.dtypes import Rules, c_name

# Contraction would make a fused function round differently from its operations one by one.
_PREAMBLE = """#pragma OPENCL FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Weverything"
#define VECTORIZE _Pragma("clang loop vectorize(assume_safety)")
#define UNROLL _Pragma("unroll")
"""
# LLVM vectorises for a stride of 1, behind a test that it is. If a loop that it must vectorise has
# more pairs of pointers to compare than this, it leaves out every test, and stores go astray.
_MOST_POINTER_CHECKS = 128
_UNFORCED = "#if ACROSS ? {across} : {along}\n#undef VECTORIZE\n#define VECTORIZE\n#endif"
_AT = "PARAMETERS, INDEX row, INDEX column"
_ONE_BY_ONE = """#define BEGIN_RUN(row, column, count)
#define TAKE_VALUES(k, row, column) \\
    xp_values computed = xp_compute(ARGUMENTS, row, column), *values = &computed
"""
_IN_STAGES = """#ifdef RUN
#define BEGIN_RUN(row, column, count) xp_values run[RUN]; xp_run(ARGUMENTS, row, column, count, run)
#define TAKE_VALUES(k, row, column) xp_values *values = &run[k]
{}#endif
"""
_STAGE = (
    "VECTORIZE for (INDEX k = 0; k < count; k++) { "
    "INDEX row = top + (ACROSS ? k : 0), column = left + (ACROSS ? 0 : k);"
)


class Body(NamedTuple):
    """What a kernel does with each element, and with the totals of a fold."""

    stores: tuple[Store, ...] = ()
    fold: Fold | None = None
    terms: Nodes = ()
    emits: tuple[Store, ...] = ()
    """Their values are made from `totals_of(fold)`."""
    carry: Nodes = ()


class Pattern(NamedTuple):
    """What a kernel is compiled for. A stride of 0 or 1 is written in, and None is a parameter."""

    index_type: DType
    outer_axes: int
    strides: tuple[tuple[int | None, int | None], ...]
    """Along columns and along rows, for each array."""
    rules: Rules
    spared: tuple[str, ...] = ()
    """If there are too many of `sizes`, the C text to use in place of each; empty to keep it."""

    def sizes(self) -> list[str]:
        """The names of its extents and strides."""
        names = ["columns", "rows"]
        for k, strides in enumerate(self.strides):
            pairs = zip(("column", "row"), strides, strict=True)
            names += [f"{name}_stride{k}" for name, stride in pairs if stride is None]
        for axis in range(self.outer_axes):
            names += [f"extent{axis}"] * (axis < self.outer_axes - 1)
            names += [f"stride{axis}_{k}" for k in range(len(self.strides))]
        return names


@memoized
def totals_of(fold: Fold, name: str = "total") -> Nodes:
    return tuple(code(n.dtype, f"{name}_v{index}") for index, n in enumerate(fold.neutral))


class Rendering:
    """A body as C. Parameters are numbered by first use, so equal bodies give equal text."""

    def __init__(self, body: Body) -> None:
        self.arrays: list[int] = []
        """The slots of its arrays, in the order of the parameters."""
        self.positions: set[int] = set()
        self.written: set[int] = set()
        self.scalars: list[Node] = []
        self.dtypes: dict[DType, None] = {}
        self.node_count = 0
        self.has_stages = False
        """Whether a CPU computes it in runs, to call costly functions on vectors."""
        self._ahead: dict[str, None] = {}
        self._behind: dict[str, None] = {}
        self._text = self._fold(body) + self._element(body)
        # A double2 takes two places, and may leave one empty before it.
        wide = sum(scalar.dtype.itemsize > 8 for scalar in self.scalars)
        self.operand_places = len(self.operand_types(dtypes.NUMPYS)) + 2 * wide
        """How many parameters of 8 bytes its operands take."""

    def source(self, pattern: Pattern, defines: str, files: Sequence[str]) -> str:
        declarations = dict.fromkeys(dtypes.declaration(d, pattern.rules) for d in self.dtypes)
        parts = [_PREAMBLE, *sorted(declarations), *self._ahead, defines, self._access(pattern)]
        # Users' structs and snippets make copies that we cannot avoid.
        is_users = self._behind or any(dtype.names for dtype in self.dtypes)
        parts.append(f"#define BEGIN {'XP_NEW_BLOCK' if is_users else ''}\n")
        ours = "".join([*parts, self._text, *map(kernel_text, files)])
        if not self._behind:
            return ours
        macros = dict.fromkeys(re.findall(r"#define (\w+)", ours))
        return "".join([ours, *(f"#undef {macro}\n" for macro in macros), *self._behind])

    def operand_types(self, rules: Rules) -> list[DType | None]:
        """Those of the parameters that come before the sizes. None is a pointer."""
        types: list[DType | None] = []
        for slot in self.arrays:
            types += [rules.integer] if slot in self.positions else [None, rules.integer]
        return types + [scalar.dtype for scalar in self.scalars]

    def _access(self, pattern: Pattern) -> str:
        parameters = []
        # What stands still along the columns cannot be an output that moves, and saying so lets
        # its loads out of the loop.
        still = {slot for slot, s in zip(self.arrays, pattern.strides, strict=True) if s[0] == 0}
        unaliased = set() if still & self.written else still
        for k, slot in enumerate(self.arrays):
            const, restrict = (
                "const " * (slot not in self.written),
                "restrict " * (slot in unaliased),
            )
            pointer = f"global {const}void *{restrict}p{k}"
            parameters += [pointer] * (slot not in self.positions) + [f"OFFSET o{k}"]
        parameters += [f"{c_name(n.dtype)} s{k}" for k, n in enumerate(self.scalars)]
        lines = [
            f"#define INDEX {c_name(pattern.index_type)}",
            f"#define OFFSET {c_name(pattern.rules.integer)}",
        ]
        for name, text in itertools.zip_longest(pattern.sizes(), pattern.spared):
            if text:
                lines.append(f"#define {name} {text}")
            else:
                parameters.append(f"INDEX {name}")
        for k, strides in enumerate(pattern.strides):
            terms = ["0"]
            for name, stride in zip(("column", "row"), strides, strict=True):
                terms += {0: [], 1: [name], None: [f"{name} * {name}_stride{k}"]}[stride]
            lines.append(f"#define AT{k} ({' + '.join(terms)})")
        if len(self.written) * (len(self.arrays) + len(self.written)) > _MOST_POINTER_CHECKS:
            along, across = (int(None in axis) for axis in zip(*pattern.strides, strict=True))
            lines.append(_UNFORCED.format(along=along, across=across))
        enter = "INDEX rest = outer, at;"
        for axis in range(pattern.outer_axes):
            is_last = axis == pattern.outer_axes - 1
            enter += (
                " at = rest;" if is_last else f" at = rest % extent{axis}; rest /= extent{axis};"
            )
            for k in range(len(self.arrays)):
                enter += f" o{k} += at * stride{axis}_{k};"
        names = [parameter.replace("*", " ").split()[-1] for parameter in parameters]
        lines += [
            f"#define PARAMETERS {', '.join(parameters)}",
            f"#define ARGUMENTS {', '.join(names)}",
            f"#define ENTER(outer) {{ {enter} }}",
        ]
        return "\n".join(lines) + "\n"

    def _fold(self, body: Body) -> str:
        if not (fold := body.fold):
            return ""
        combined = fold.combine(totals_of(fold, "a"), totals_of(fold, "b"))
        fields = _fields(fold.neutral)
        a, b, total = (", ".join(_declared(fields, f"{name}_")) for name in ("a", "b", "total"))
        text = _struct("xp_total", _declared(fields)) + _lanes(fields)
        text += _listing("TOTAL(x)", "(x).{}", fields)
        text += _listing("COPY(to, from)", "(to).{0} = (from).{0}", fields)
        text += _setter("SET_TOTAL(x, call)", "xp_total", "(x).{}", fields)
        text += self._total("xp_neutral(void)", fold.neutral)
        text += self._total(f"xp_combine({a}, {b})", combined)
        text += self._total(f"xp_carry({_AT})", body.carry or fold.neutral)
        lines, names = self._statements([n for store in body.emits for n in _parts(store)])
        lines += [self._write(store, names) for store in body.emits]
        return text + _function(f"void xp_emit({_AT}, {total})", lines)

    def _total(self, head: str, values: Nodes) -> str:
        lines, names = self._statements(values)
        fields = ", ".join(names[value] for value in values)
        return _function(f"xp_total {head}", [*lines, f"return (xp_total){{{fields}}};"])

    def _element(self, body: Body) -> str:
        kept = list(dict.fromkeys(n for store in body.stores for n in _parts(store)))

        def packed(names: dict[Node, str]) -> str:
            return f"(xp_values){{{', '.join(names[n] for n in (*kept, *body.terms))}}}"

        fields = _fields([*kept, *body.terms])
        lines, names = self._statements([*kept, *body.terms])
        stored = {n: f"values->v{k}" for k, n in enumerate(kept)}
        writes = [self._write(store, stored) for store in body.stores]
        return (
            _struct("xp_values", _declared(fields))
            + _listing("TERM(x)", "(x).{}", list(fields)[len(kept) :])
            + _setter("SET_VALUES(x, call)", "xp_values", "(x).{}", fields)
            + _function(f"xp_values xp_compute({_AT})", [*lines, f"return {packed(names)};"])
            + _function(f"void xp_store({_AT}, xp_values *values)", writes)
            + self._run(list(names), packed)
        )

    def _run(self, nodes: list[Node], packed: Callable[[dict[Node, str]], str]) -> str:
        """Each value is an array, and each costly call ends one loop over it and starts another."""
        costly = {n: n.detail for n in nodes if n.kind == "code" and n.detail}
        self.has_stages = bool(costly)
        if not costly:
            return _ONE_BY_ONE
        arrays = {node: f"t{k}" for k, node in enumerate(nodes)}
        names = {node: f"{array}[k]" for node, array in arrays.items()}
        lines = [*(f"{_type_of(node)} {array}[RUN];" for node, array in arrays.items()), _STAGE]
        for node in nodes:
            if node not in costly:
                lines.append(
                    f"{names[node]} = {self._value(node, [names[o] for o in node.operands])};"
                )
                continue
            lanes = vector_width(node.dtype)
            padding = " ".join(f"{names[o]} = {arrays[o]}[0];" for o in node.operands)
            vectors = [f"vload{lanes}(k, {arrays[operand]})" for operand in node.operands]
            call = node.text.replace("(", "_lanes(").format(*vectors)
            lines += [
                f"}} for (INDEX k = count; k % {lanes}; k++) {{ {padding} }}",
                f"for (INDEX k = 0; k * {lanes} < count; k++)",
                f"    vstore{lanes}({call}, k, {arrays[node]});",
                _STAGE,
            ]
        head = "void xp_run(PARAMETERS, INDEX top, INDEX left, INDEX count, xp_values *run)"
        forms = "".join(dict.fromkeys(form.ahead for form in costly.values()))
        lines.append(f"SET_VALUES(run[k], ({packed(names)})); }}")
        return _IN_STAGES.format(forms + _function(head, lines))

    def _statements(self, roots: Sequence[Node]) -> tuple[list[str], dict[Node, str]]:
        lines: list[str] = []
        names: dict[Node, str] = {}
        for node in in_order(roots):
            self.dtypes[node.dtype] = None
            for definition in node.needs:
                self._ahead[definition.ahead] = None
                if definition.behind:
                    self._behind[definition.behind] = None
            value = self._value(node, [names[operand] for operand in node.operands])
            names[node] = f"t{len(names)}"
            lines.append(f"{_type_of(node)} {names[node]} = {value};")
        self.node_count += len(lines)
        return lines, names

    def _value(self, node: Node, operands: list[str]) -> str:
        if node.kind == "code":
            return node.text.format(*operands)
        if node.kind == "scalar":
            if node not in self.scalars:
                self.scalars.append(node)
            return f"s{self.scalars.index(node)}"
        if node.kind == "position":
            self.positions.add(node.slot)
            return "o{0} + AT{0}".format(self._number(node.slot))
        element = self._element_at(node.slot, f"const {c_name(node.dtype)}", *operands)
        if node.kind == "pointer":
            return f"&{element}"
        # A user's kernel may have stored any byte in an array of bools.
        return f"{element} != 0" if node.dtype == dtypes.BOOL else element

    def _write(self, store: Store, names: dict[Node, str]) -> str:
        self.written.add(store.slot)
        moved = [names[store.displacement]] if store.displacement else []
        element = self._element_at(store.slot, c_name(store.value.dtype), *moved)
        condition = f"if ({names[store.condition]}) " if store.condition else ""
        if not store.fold:
            return f"{condition}{element} = {names[store.value]};"
        self._ahead[kernel_text("merge.cl")] = None
        ctype, word = c_name(store.value.dtype), dtypes.unsigned(store.value.dtype.itemsize)
        return (
            f"{condition}MERGE({ctype}, {word}, (volatile global {word} *)&{element}, "
            f"{names[store.value]}, xp_neutral().v0, xp_combine(taken, held).v0);"
        )

    def _element_at(self, slot: int, ctype: str, displacement: str = "0") -> str:
        k = self._number(slot)
        return f"((global {ctype} *)p{k} + o{k} + {displacement})[AT{k}]"

    def _number(self, slot: int) -> int:
        if slot not in self.arrays:
            self.arrays.append(slot)
        return self.arrays.index(slot)


render = memoized(Rendering)


def _parts(store: Store) -> list[Node]:
    return [n for n in (store.value, store.displacement, store.condition) if n]


def _type_of(node: Node) -> str:
    ctype = c_name(node.dtype)
    return f"global const {ctype} *" if node.kind == "pointer" else ctype


def _fields(values: Sequence[Node]) -> dict[str, DType]:
    return {f"v{k}": value.dtype for k, value in enumerate(values)}


def _declared(fields: dict[str, DType], prefix: str = "") -> list[str]:
    return [f"{c_name(dtype)} {prefix}{field}" for field, dtype in fields.items()]


def _listing(macro: str, place: str, fields: Iterable[str]) -> str:
    return f"#define {macro} {', '.join(map(place.format, fields))}\n"


def _setter(macro: str, struct: str, place: str, fields: Iterable[str]) -> str:
    copies = "".join(f"{place.format(field)} = xp_new.{field}; " for field in fields)
    return f"#define {macro} do {{ {struct} xp_new = call; {copies}}} while (0)\n"


def _lanes(fields: dict[str, DType]) -> str:
    """An array of structs would not be vectorised."""
    return (
        "#ifdef LANES\n"
        + _struct("xp_totals", [f"{field}[LANES]" for field in _declared(fields)])
        + _listing("LANE(all, k)", "all.{}[k]", fields)
        + _setter("SET_LANE(all, k, call)", "xp_total", "all.{}[k]", fields)
        + "#endif\n"
    )


def _struct(name: str, fields: Sequence[str]) -> str:
    return f"typedef struct {{ {''.join(f'{field}; ' for field in fields)}}} {name};\n"


def _function(head: str, lines: Sequence[str]) -> str:
    body = "".join(f"    {line}\n" for line in lines)
    return f"XP_INLINE {head} {{ BEGIN\n{body}}}\n"
