"""Builds the nodes of casts and elementwise operations, with NumPy's own rules for dtypes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cffi_cl._memory.host.dtypes import DType, describe
from cffi_cl.array._compiler import expression, library
from cffi_cl.array._compiler.expression import (
    ROUNDED,
    Fold,
    Node,
    Nodes,
    Recipe,
    code,
    memoized,
    node,
    rules_of,
)
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.dtypes import BOOL, FLOAT, HALF, INT8, INT32, UINT64, c_name
from cffi_cl.array._core.layout import Ints

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_FOLDS = """add multiply maximum minimum fmax fmin logaddexp logaddexp2 logical_and
logical_or logical_xor bitwise_and bitwise_or bitwise_xor""".split()
FOLDS = frozenset(getattr(np, name) for name in _FOLDS)
"""The ufuncs that are associative and commutative, and have a value that changes nothing."""
_NEGATIVE_POWER = "integers to negative integer powers are not allowed"
_WEAK_RANKS = {"i": "iufc", "f": "fc", "c": "c"}


def function(name: str, over: DType, result: DType, *operands: Node) -> Node:
    """A call of the library's function `name` for the dtype `over`."""
    needs = library.definitions(name, over)
    if not needs:
        raise TypeError(f"cffi_cl.array has no {name} for {describe(over)}")
    arguments = ", ".join(f"{{{index}}}" for index in range(len(operands)))
    text = f"{library.name_of(name, over)}({arguments})"
    return node("code", result, text, operands, needs=needs, detail=library.vector_form(name, over))


@memoized
def cast(dtype: DType, value: Node) -> Node:
    """As `astype`. A Python number is converted on the host, and must fit."""
    source = value.dtype
    if value.text == ROUNDED and dtype == BOOL:
        return expression.scalar(value.slot, dtype, rules=value.rules)
    if value.kind == "weak":
        if dtype == BOOL or dtype.kind in _WEAK_RANKS[source.kind]:
            return expression.scalar(value.slot, dtype, rules=value.rules)
        value = expression.scalar(value.slot, source, rules=value.rules)
    if source == dtype:
        return value
    if source.names or dtype.names:
        raise TypeError(f"cannot convert {describe(source)} to {describe(dtype)}")
    if source == HALF:
        return cast(dtype, function("from_half", FLOAT, FLOAT, value))
    if dtype == BOOL:
        return function("is_true", source, BOOL, value)
    if source.kind == "c":
        if dtype.kind != "c":
            raise TypeError(
                f"converting {source} to {dtype} would drop the imaginary part; see .real"
            )
        return code(dtype, f"convert_{c_name(dtype)}({{0}})", value)
    if dtype.kind == "c":
        return code(dtype, f"({c_name(dtype)})({{0}}, 0)", cast(dtypes.real_part(dtype), value))
    if dtype == HALF:
        wide = value if source.kind == "f" else cast(FLOAT, value)
        return function("to_half", wide.dtype, HALF, wide)
    if source.kind == "f" and dtype.kind in "iu":
        # C leaves a float outside the target's range undefined; NumPy wraps it as an integer.
        if dtype == UINT64:
            return function("to_ulong", source, dtype, value)
        if dtype == dtypes.UINT32 and not value.rules.has_int64:
            return code(dtype, "{0} < 0 ? (uint)(int){0} : (uint){0}", value)
        through = "int" if np.can_cast(dtype, np.int32) else "long"
        return code(dtype, f"({c_name(dtype)})({through}){{0}}", value)
    return code(dtype, f"({c_name(dtype)}){{0}}", value)


@memoized
def call(ufunc: np.ufunc, *operands: Node) -> Node:
    rules, given = rules_of(operands), [_as_given(operand) for operand in operands]
    if ufunc in _COMPARISONS and all(o.dtype.kind in "iu" for o in operands):
        if exact := _compare_integers(ufunc, *operands):
            return exact
    elif any(o.dtype.names for o in operands):
        raise TypeError(f"{ufunc.__name__} is not defined for structs; index a field by its name")
    if all(o.kind == "weak" for o in operands):
        given = [o.dtype for o in operands]
    numpys = ufunc.resolve_dtypes((*given, None))
    *inputs, result = (rules.promoted(dtype, *given) for dtype in numpys)
    if ufunc in _COMPARISONS and inputs[0] != numpys[0] and inputs[0].kind in "fc":
        return _compare_unrounded(ufunc, operands[0], operands[1])
    if any(dtype.kind not in "biufc" for dtype in inputs):
        raise TypeError(f"cffi_cl.array has no {ufunc.__name__} for {inputs[0]}")
    arguments = [cast(dtype, operand) for dtype, operand in zip(inputs, operands, strict=True)]
    if ufunc is np.ldexp:  # A driver may overflow on an exponent near an int's limits.
        arguments[1] = code(
            INT32, "(int)({0} < -9999 ? -9999 : {0} > 9999 ? 9999 : {0})", arguments[1]
        )
    if ufunc is np.power and result.kind == "i" and operands[1].dtype.kind == "i":
        arguments[1] = _not_negative(arguments[1])
    if ufunc is np.power and result.char in "fd" and operands[1].kind in ("weak", "scalar"):
        return function("power_by_number", result, result, *arguments)
    if inputs[0] != HALF:
        return function(ufunc.__name__, inputs[0], result, *arguments)
    if ufunc is np.nextafter:
        return function("nextafter_half", FLOAT, HALF, *arguments)
    if ufunc is np.spacing:  # For float16, NumPy's is always upwards. An infinity has none.
        (x,), upwards = arguments, expression.constant(np.inf, HALF)
        step = call(np.subtract, call(np.nextafter, x, upwards), x)
        return call(np.add, step, call(np.subtract, x, x))
    wide = [cast(dtypes.for_arithmetic(argument.dtype), argument) for argument in arguments]
    return cast(result, call(ufunc, *wide))


@memoized
def call_as(ufunc: np.ufunc, dtype: DType | None, casting: Any, *operands: Node) -> Node:
    """As `call`, with NumPy's `dtype=` and `casting=`."""
    given = (*map(_as_given, operands), None)
    signature: Any = (None,) * ufunc.nin + (dtype,)
    *inputs, _ = ufunc.resolve_dtypes(given, signature=signature, casting=casting)
    if dtype is None or ufunc in _COMPARISONS:
        return call(ufunc, *operands)
    return call(ufunc, *map(cast, inputs, operands))


def _as_given(operand: Node) -> Any:
    """What NumPy would promote: a dtype, or the type of a Python number."""
    if operand.kind == "weak":
        return operand.detail
    return np.dtype(operand.detail) if operand.text == ROUNDED else operand.dtype


def _both_results(ufunc: np.ufunc, *operands: Node) -> Nodes:
    if ufunc is np.divmod:
        return call(np.floor_divide, *operands), call(np.remainder, *operands)
    given, *results = map(
        operands[0].rules.fit, ufunc.resolve_dtypes((operands[0].dtype, None, None))
    )
    x = cast(dtypes.for_arithmetic(given), cast(given, operands[0]))
    return tuple(
        cast(dtype, function(f"{ufunc.__name__}_{k}", x.dtype, dtypes.for_arithmetic(dtype), x))
        for k, dtype in enumerate(results)
    )


def of_ufunc(ufunc: np.ufunc) -> Recipe:
    return expression.recipe(call if ufunc.nout == 1 else _both_results, ufunc)


def _compare_integers(ufunc: np.ufunc, left: Node, right: Node) -> Node | None:
    """NumPy compares integers exactly, even where no dtype holds both. None if one does."""
    operands = [left, right]
    weak = [operand.kind == "weak" for operand in operands]
    if sum(weak) == 1:
        wide = weak.index(True)
        dtype, slot = operands[1 - wide].dtype, operands[wide].slot
        clamp, side_of = _clamps(dtype)
        operands[wide], side = (
            expression.scalar(slot, dtype, clamp),
            expression.scalar(slot, INT8, side_of),
        )
    elif not any(weak) and not _is_held(left, right):
        wide = int(right.dtype.kind == "i")
        side = code(INT8, "(char)-({0} < 0)", operands[wide])
        operands[wide] = cast(rules_of(operands).fit(UINT64), operands[wide])
    else:
        return None
    sides = [expression.constant(0, INT8)] * 2
    sides[wide] = side
    return where(side, call(ufunc, *sides), call(ufunc, *operands))


def _is_held(left: Node, right: Node) -> bool:
    """Whether the device has an integer dtype that holds both."""
    common = np.result_type(left.dtype, right.dtype)
    return common.kind != "f" and rules_of((left, right)).has(common)


def _compare_unrounded(ufunc: np.ufunc, left: Node, right: Node, part: str = "") -> Node:
    """For what NumPy compares as float64, on a device without it. `part` is of complex numbers.

    One operand becomes a neighbour of it in the other's dtype, and the side of that which it is on.
    """
    operands = [left, right]
    if not part and "c" in (left.dtype.kind, right.dtype.kind):
        real, imag = (_compare_unrounded(ufunc, left, right, name) for name in ("real", "imag"))
        is_tied = _compare_unrounded(np.equal, left, right, "real")
        has_nan = call(np.logical_or, call(np.isnan, left), call(np.isnan, right))
        of_nans = expression.constant(ufunc is np.not_equal, BOOL)
        return where(has_nan, of_nans, where(is_tied, imag, real))
    parts = [_part_of(operand, part or "real") for operand in operands]
    if ROUNDED in (left.text, right.text):
        wide = int(right.text == ROUNDED)
        dtype, slot = parts[1 - wide].dtype, operands[wide].slot
        nearest, side_of = _nearest(dtype, part or "real")
        parts[wide] = expression.scalar(slot, dtype, nearest)
        side = expression.scalar(slot, FLOAT, side_of)
    elif parts[0].dtype == parts[1].dtype:
        return call(ufunc, *parts)
    else:
        wide = int(parts[1].dtype.kind in "iu")
        whole = parts[wide]
        below = function("floor_to_24_bits", whole.dtype, whole.dtype, whole)
        parts[wide], side = cast(FLOAT, below), cast(FLOAT, call(np.greater, whole, below))
    sides = [expression.constant(0, FLOAT)] * 2
    sides[wide] = side
    is_tied = call(np.logical_or, call(np.equal, *parts), call(np.isnan, side))
    return where(is_tied, call(ufunc, *sides), call(ufunc, *parts))


def _part_of(value: Node, part: str) -> Node:
    """As an integer or a float32."""
    if value.dtype.kind == "c":
        return code(FLOAT, "{0}.x" if part == "real" else "{0}.y", cast(value.dtype, value))
    if part == "imag":
        return expression.shaped_like(expression.constant(0, FLOAT), value)
    return cast({"b": INT8, "f": FLOAT}.get(value.dtype.kind, value.dtype), value)


def saturated(dtype: DType, value: Node) -> Node:
    """A neighbour of a real or an integer among a dtype's values, or the end of their range."""
    if value.text == ROUNDED:
        return expression.scalar(value.slot, dtype, _nearest(dtype, "real")[0])
    if dtype.kind not in "iu":
        return cast(dtype, value)
    return code(dtype, f"convert_{c_name(dtype)}_sat({{0}})", _part_of(value, "real"))


@functools.cache
def _nearest(dtype: DType, part: str) -> tuple[Callable[[Any], float], Callable[[Any], float]]:
    """As `_clamps`, for a part of a real or complex number. The side of a NaN is NaN."""
    clamp = _clamps(dtype)[0] if dtype.kind in "iu" else None

    def nearest(number: Any) -> float:
        value: Any = float(getattr(number, part))
        if clamp:
            return 0 if math.isnan(value) else math.floor(clamp(value))
        with np.errstate(over="ignore"):
            return float(np.float32(value))

    def side_of(number: Any) -> float:
        value, near = float(getattr(number, part)), nearest(number)
        return value if math.isnan(value) else (value > near) - (value < near)

    return nearest, side_of


@functools.cache
def _clamps(dtype: DType) -> tuple[Callable[[int], int], Callable[[int], int]]:
    """Functions that give the dtype's nearest value, and which side of its range a value is on."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return (
        lambda value: low if value < low else high if value > high else value,
        lambda value: (value > high) - (value < low),
    )


def _not_negative(exponent: Node) -> Node:
    if exponent.kind == "scalar":
        return expression.scalar(exponent.slot, exponent.dtype, _check_exponent)
    is_negative = code(BOOL, "{0} < 0", exponent)
    guard = expression.Guard(reduction(np.logical_or, None, False, is_negative), _NEGATIVE_POWER)
    return node("code", exponent.dtype, "{0}", (exponent,), guard=guard)


def _check_exponent(exponent: int) -> int:
    if exponent < 0:
        raise ValueError(_NEGATIVE_POWER)
    return exponent


def common_dtype(*operands: Node) -> DType:
    given = [o.detail() if o.kind == "weak" else o.dtype for o in operands]
    return rules_of(operands).result_type(*given)


@memoized
def where(condition: Node, chosen: Node, other: Node) -> Node:
    dtype = chosen.dtype if chosen.dtype.names else common_dtype(chosen, other)
    operands = (cast(BOOL, condition), cast(dtype, chosen), cast(dtype, other))
    return code(dtype, "{0} ? {1} : {2}", *operands)


def converted(dtype: DType, casting: Any, inner: Recipe, *operands: Node) -> Node:
    """The result of a recipe, for storing in an array of `dtype`."""
    value: Node = inner(*operands)
    if not np.can_cast(value.dtype, dtype, casting):
        raise TypeError(
            f"the result is of {value.dtype}, and cannot go into an array of {dtype} under the "
            f"casting rule {casting!r}. Convert it with .astype(), which can round or wrap."
        )
    return cast(dtype, value)


@memoized
def fold_of(ufunc: np.ufunc, dtype: DType) -> Fold:
    def combine(left: Nodes, right: Nodes) -> Nodes:
        return (call(ufunc, *left, *right),)

    neutral = ufunc.identity
    if ufunc in (np.fmax, np.fmin) and dtype.kind in "fc":
        neutral = np.nan
    elif neutral is None:
        neutral = extreme(dtype, is_lowest=ufunc in (np.maximum, np.fmax))
    elif neutral == -1:
        neutral = ~np.zeros((), dtype)
    return Fold((expression.constant(neutral, dtype),), combine)


def extreme(dtype: DType, is_lowest: bool) -> object:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if is_lowest else np.iinfo(dtype).max
    infinity = -np.inf if is_lowest else np.inf
    return {"b": not is_lowest, "c": complex(infinity, infinity)}.get(dtype.kind, infinity)


@memoized
def reduction(
    ufunc: np.ufunc, axes: Ints | None, keepdims: bool, term: Node, dtype: DType | None = None
) -> Node:
    """A ufunc over some axes, or all. The result is of `dtype`, by default the term's."""
    wide = cast(dtypes.for_arithmetic(term.dtype), term)
    finish = expression.recipe(cast, dtype or term.dtype)
    return reduced(expression.Reduction(fold_of(ufunc, wide.dtype), finish, axes, keepdims), wide)


def reduced(how: expression.Reduction, *operands: Node) -> Node:
    return node("reduction", how.finish(*operands).dtype, "", operands, detail=how)
