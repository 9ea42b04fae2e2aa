"""Users' own elementwise, reduction and scan kernels, from snippets of OpenCL C.

A snippet becomes a C function and a node that calls it, so these broadcast, take strided views and
fuse as the library's own operations do.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cffi_cl._memory.host.dtypes import DType, describe, is_identifier, struct_declaration
from cffi_cl._pickled import reduced as pickled
from cffi_cl._program.build.c_text import clean
from cffi_cl.array._compiler import evaluation, expression
from cffi_cl.array._compiler.evaluation import compute, evaluate, operand
from cffi_cl.array._compiler.expression import Definition, Node, Nodes, code, recipe, same
from cffi_cl.array._compiler.operations import cast, reduced
from cffi_cl.array._compiler.rendering import Body, totals_of
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.dtypes import c_name
from cffi_cl.array._core.layout import Ints, blank, broadcast_shapes
from cffi_cl.array._functions.elementwise import apply
from cffi_cl.array._functions.statistical import Axis, axes_in, deliver
from cffi_cl.array._object.array_object import Array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = ["ElementwiseKernel", "ReductionKernel", "ScanKernel"]

Variables: TypeAlias = "Mapping[str, DTypeLike]"

_KINDS = "biufc"


def _declared(variables: Variables) -> dict[str, DType]:
    declared = {name: dtypes.checked(dtype) for name, dtype in variables.items()}
    for name, dtype in declared.items():
        if not is_identifier(name) or name.startswith("xp_"):
            raise ValueError(f"{name!r} is not a name in C, or starts with xp_, as ours do")
        if dtype == dtypes.HALF:
            raise TypeError(f"declare {name} as float32, to which arrays of float16 convert")
    return declared


def _own_name(dtype: DType) -> str:
    return describe(dtype) if dtype.names else "bool" if dtype.kind == "b" else c_name(dtype)


def _shared(preamble: str, used: Iterable[DType]) -> tuple[Definition, ...]:
    """What all the snippets of one kernel need."""
    structs = "".join(dict.fromkeys(struct_declaration(dtype) for dtype in used if dtype.names))
    text = f'{structs}#line 1 "<preamble>"\n{clean(preamble)}\n\n'
    return (Definition("", text),) if structs or preamble else ()


def _calls(
    label: str,
    text: str,
    inputs: dict[str, DType],
    outputs: dict[str, DType],
    shared: tuple[Definition, ...],
    operands: Sequence[Node],
) -> Nodes:
    """A node for each output of some statements. The compiler merges their calls."""
    every = {**inputs, **outputs}
    lines = []
    for name, dtype in every.items():
        # A struct comes and goes as a block of words.
        both = f"union {{ {c_name(dtype)} ours; {_own_name(dtype)} theirs; }}"
        start = f"{{xp_in_{name}}}" if name in inputs else "{0}"
        value = f"xp_{name}.theirs" if dtype.names else f"xp_in_{name}" if name in inputs else "0"
        lines += [f"{both} xp_{name} = {start};"] * bool(dtype.names)
        lines.append(f"{_own_name(dtype)} {name} = {value};")
    lines.append("#define return goto xp_end")  # The outputs are still to be returned.
    lines.append(f'{{\n#line 1 "<{label}>"\n{clean(text)}\n;}}\n#undef return\nxp_end:;')
    for name, dtype in outputs.items():
        lines += [f"xp_{name}.theirs = {name};"] * bool(dtype.names)
    body = "\n".join(lines)
    parameters = ", ".join(f"{c_name(d)} xp_in_{name}" for name, d in inputs.items()) or "void"
    arguments = ", ".join(f"{{{index}}}" for index in range(len(operands)))
    nodes = []
    for name, dtype in outputs.items():
        function = f"xp_{hashlib.sha256(repr((shared, body, name)).encode()).hexdigest()[:16]}"
        head = f"XP_INLINE {c_name(dtype)} {function}({parameters})"
        result = f"xp_{name}.ours" if dtype.names else name
        own = Definition(f"{head};\n", f"{head} {{\n{body}\nreturn {result};\n}}\n")
        nodes.append(code(dtype, f"{function}({arguments})", *operands, needs=(*shared, own)))
    return tuple(nodes)


class _Snippets:
    _made_from: tuple[str, str, dict[str, Any]]

    def __init__(self, text: str, inputs: Variables, outputs: Variables, preamble: str) -> None:
        self._text, self._inputs, self._outputs = text, _declared(inputs), _declared(outputs)
        self._shared = _shared(preamble, [*self._inputs.values(), *self._outputs.values()])
        self._uses_position = "i" not in {**inputs, **outputs} and bool(re.search(r"\bi\b", text))

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled("Snippets", *self._made_from)

    def _operands(
        self, values: Sequence[Any], outs: Sequence[Any] = (), needs_shape: bool = True
    ) -> tuple[Ints, list[Any]]:
        if len(values) != len(self._inputs):
            names = ", ".join(self._inputs)
            raise TypeError(
                f"the kernel takes {len(self._inputs)} inputs ({names}), not {len(values)}"
            )
        if not (self._uses_position or needs_shape):
            return (), list(values)
        engine = evaluation.engine_among([*values, *outs])
        operands = [operand(value, engine) for value in values]
        shape = broadcast_shapes(*[x.shape for x in (*operands, *outs) if isinstance(x, Array)])
        return shape, operands + (
            [evaluation.positions(engine, shape)] if self._uses_position else []
        )

    def _nodes(self, label: str, text: str, given: Nodes) -> Nodes:
        """After the inputs, `given` may hold what each output starts as."""
        inputs = self._inputs | (
            {"i": expression.rules_of(given).integer} if self._uses_position else {}
        )
        operands = [_argument(*pair, given[at]) for at, pair in enumerate(inputs.items())]
        for (name, dtype), old in zip(self._outputs.items(), given[len(inputs) :], strict=False):
            if name not in inputs:
                inputs[name] = dtype
                operands.append(cast(dtype, old if dtype.kind == "c" else _real_part(old)))
        return _calls(label, text, inputs, self._outputs, self._shared, operands)


def _real_part(value: Node) -> Node:
    return code(dtypes.real_part(value.dtype), "{0}.x", value) if value.dtype.kind == "c" else value


def _argument(name: str, dtype: DType, given: Node) -> Node:
    """An array must convert without loss. A number must be of a kind that the dtype holds."""
    source = given.dtype
    if given.kind == "weak" or (given.kind == "scalar" and source.kind in "fc"):
        fits = dtype.kind in _KINDS[_KINDS.index(source.kind) :]
    else:
        fits = source == dtype or (not source.names and np.can_cast(source, dtype))
    if not fits:
        got = f"a Python {given.detail.__name__}" if given.kind == "weak" else describe(source)
        raise TypeError(
            f"input {name} is declared as {describe(dtype)}, and got {got}. "
            "Convert it with .astype() if that is what you mean: it can round or wrap."
        )
    return cast(dtype, given)


class ElementwiseKernel(_Snippets):
    """Statements of OpenCL C that set some outputs from some inputs, for each element.

    Call it with an array or a number for each input. They broadcast, and the call returns an array
    for each output, which is new unless `out=` gives it.

    Parameters
    ----------
    body
        The statements. `i` is the element's place in C order, and `return;` ends them early.
    inputs, outputs
        The dtype of each name. A name may be in both. An output that is no input starts as `out`
        has it, or else as 0.
    preamble
        Helper functions and macros.

    Examples
    --------
    >>> inputs = {"x": "f4", "edge": "f4"}
    >>> step = xp.ElementwiseKernel("y = x > edge;", inputs=inputs, outputs={"y": "i4"})
    >>> step(xp.asarray([1, 5], "f4"), 2).tolist()
    [0, 1]
    """

    def __init__(
        self, body: str, *, inputs: Variables, outputs: Variables, preamble: str = ""
    ) -> None:
        super().__init__(body, inputs, outputs, preamble)
        if not outputs or any(self._inputs.get(n, d) != d for n, d in self._outputs.items()):
            raise ValueError("there must be an output, and one that is an input too has one dtype")
        self._recipe = recipe(self._results)
        self._reads_out = not self._outputs.keys() <= self._inputs.keys()
        options = {"inputs": self._inputs, "outputs": self._outputs, "preamble": preamble}
        self._made_from = ("ElementwiseKernel", body, options)

    def _results(self, *given: Node) -> Node | Nodes:
        results = self._nodes("body", self._text, given)
        return results if len(results) > 1 else results[0]

    def __call__(self, *inputs: Any, out: Array | Sequence[Array] | None = None) -> Any:
        outs: Any = () if out is None else out if isinstance(out, tuple | list) else (out,)
        if outs and len(outs) != len(self._outputs):
            raise TypeError(f"out must be {len(self._outputs)} arrays: {', '.join(self._outputs)}")
        operands = self._operands(inputs, outs, needs_shape=False)[1]
        operands += outs if self._reads_out else ()
        if len(self._outputs) == 1:
            return apply(self._recipe, outs[0] if outs else None, *operands)
        results = evaluate(self._recipe, *operands)
        pairs = zip(outs, results, strict=False)
        return (
            tuple(evaluation.store(evaluation.assignment(same), *pair) for pair in pairs) or results
        )


class _FoldKernel(_Snippets):
    _NAME: str

    def __init__(
        self,
        combine: str,
        *,
        neutral: str,
        dtype: DTypeLike,
        inputs: Variables | None = None,
        term: str | None = None,
        preamble: str = "",
    ) -> None:
        inputs = {"x": dtype} if inputs is None else inputs
        if term is None and len(inputs) != 1:
            raise TypeError("with other than one input, term= must say what to combine")
        super().__init__(term or next(iter(inputs)), inputs, {"result_": dtype}, preamble)
        total = self._outputs["result_"]
        options = {"neutral": neutral, "dtype": total, "term": term, "preamble": preamble}
        self._made_from = (self._NAME, combine, {"inputs": self._inputs, **options})

        def combined(left: Nodes, right: Nodes) -> Nodes:
            pair = {"a": total, "b": total}
            return _calls(
                "combine", _assignment(combine), pair, self._outputs, self._shared, left + right
            )

        start = _calls("neutral", _assignment(neutral), {}, self._outputs, self._shared, ())
        self._fold = expression.Fold(start, combined, is_commutative=False)

    def _term(self, given: Nodes) -> Node:
        return self._nodes("term", _assignment(self._text), given)[0]


def _assignment(expression: str) -> str:
    return f"result_ = ({expression}\n)"


class ReductionKernel(_FoldKernel):
    """A reduction by an expression of OpenCL C.

    Call it with an array or a number for each input, and with `axis=`, `keepdims=` and `out=` as
    for `xp.sum`.

    Parameters
    ----------
    combine
        An expression in two totals, `a` and `b`, which must be associative and commutative.
    neutral
        The expression for the total that changes nothing.
    dtype
        That of the totals, which may be a struct.
    inputs
        The dtype of each name. By default there is one input, of `dtype`.
    term
        The expression that makes a total from one element of the inputs. It may use `i`, the
        element's place in C order. By default it is the one input.
    preamble
        Helper functions and macros.

    Examples
    --------
    >>> bits = xp.ReductionKernel("a | b", neutral="0", dtype="i4")
    >>> int(bits(xp.asarray([1, 4, 5], "i4")))
    5
    """

    _NAME = "ReductionKernel"

    def _reduced(self, axes: Ints | None, keepdims: bool, *given: Node) -> Node:
        return reduced(expression.Reduction(self._fold, same, axes, keepdims), self._term(given))

    def __call__(
        self, *inputs: Any, axis: Axis = None, keepdims: bool = False, out: Array | None = None
    ) -> Array:
        shape, operands = self._operands(inputs)
        how = recipe(self._reduced, axes_in(blank(shape), axis), bool(keepdims))
        return deliver(evaluate(how, *operands), out)


class ScanKernel(_FoldKernel):
    """The totals up to each element along an axis, by an expression of OpenCL C.

    It has the parameters of `ReductionKernel`, but `combine` need only be associative, since `a`
    is always the earlier total. A call takes `axis=`, by default the last, and `out=`.

    Examples
    --------
    >>> last_seen = xp.ScanKernel("b ? b : a", neutral="0", dtype="i4")
    >>> last_seen(xp.asarray([4, 0, 7, 0], "i4")).tolist()
    [4, 4, 7, 7]
    """

    _NAME = "ScanKernel"

    def _scanned(self, *given: Node) -> Body:
        emit = expression.Store(len(given), totals_of(self._fold)[0])
        return Body(fold=self._fold, terms=(self._term(given),), emits=(emit,))

    def __call__(self, *inputs: Any, axis: int = -1, out: Array | None = None) -> Array:
        shape, operands = self._operands(inputs)
        axis = normalize_axis_index(axis, len(shape))
        return deliver(compute(recipe(self._scanned), *operands, shape=shape, axis=axis), out)
