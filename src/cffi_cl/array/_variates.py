"""Recipes for one random number of each distribution.

The first three operands are the counter: a place, the number of the draw and the seed.
"""

from __future__ import annotations

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl.array._compiler.expression import Node, Nodes, Recipe, code, constant
from cffi_cl.array._compiler.operations import call, cast, function
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.dtypes import INT64, UINT64


def _bits(counter: Nodes) -> Nodes:
    words = [cast(UINT64, number) for number in counter]
    halves = [constant(which, np.dtype(np.int32)) for which in (0, 1)]
    return tuple(function("philox", UINT64, UINT64, *words, which) for which in halves)


def unit(dtype: DType, *counter: Node) -> Node:
    return function("unit", dtype, dtype, _bits(counter)[0])


def standard_normal(dtype: DType, *counter: Node) -> Node:
    """Box and Muller's."""
    first, second = _bits(counter)
    logarithm = call(np.log, function("above_zero", dtype, dtype, first))
    cosine = function("cos_of_turn", dtype, dtype, function("unit", dtype, dtype, second))
    # The cosine first: a CPU's loop ends at the logarithm, and would make the bits again after it.
    return code(dtype, "{0} * sqrt(-2 * {1})", cosine, logarithm)


def _stretched(value: Node, start: Node, width: Node) -> Node:
    dtype = value.dtype
    return call(np.add, cast(dtype, start), call(np.multiply, cast(dtype, width), value))


def uniform(dtype: DType, *operands: Node) -> Node:
    low, high = (cast(dtype, bound) for bound in operands[3:])
    return _stretched(unit(dtype, *operands[:3]), low, call(np.subtract, high, low))


def scaled(standard: Recipe, dtype: DType, *operands: Node) -> Node:
    return _stretched(standard(dtype, *operands[:3]), *operands[3:])


def exponential(dtype: DType, *counter: Node) -> Node:
    """Never 0, so that it has a logarithm."""
    logarithm = call(np.log, function("above_zero", dtype, dtype, _bits(counter)[0]))
    return code(dtype, "{0} < 0 ? -{0} : {1}", logarithm, constant(np.finfo(dtype).eps / 4, dtype))


def laplace(dtype: DType, *counter: Node) -> Node:
    return code(dtype, "{0} & 1 ? {1} : -{1}", _bits(counter)[1], exponential(dtype, *counter))


def logistic(dtype: DType, *counter: Node) -> Node:
    return call(np.log, call(np.expm1, exponential(dtype, *counter)))


def gumbel(dtype: DType, *counter: Node) -> Node:
    return call(np.negative, call(np.log, exponential(dtype, *counter)))


def rayleigh(dtype: DType, *counter: Node) -> Node:
    return code(dtype, "sqrt(2 * {0})", exponential(dtype, *counter))


def geometric(dtype: DType, *operands: Node) -> Node:
    rate = call(np.log1p, call(np.negative, cast(dtype, operands[3])))
    trials = code(dtype, "1 + floor({0} / -{1})", exponential(dtype, *operands[:3]), rate)
    return code(INT64, "{0} < 0x1p63f ? (long){0} : LONG_MAX", trials)


def _sampled(name: str, dtype: DType, result: DType, counter: Nodes, *parameters: Node) -> Node:
    return function(name, dtype, result, *[cast(UINT64, n) for n in counter], *parameters)


def gamma(dtype: DType, as_logarithm: bool, may_be_small: bool, *operands: Node) -> Node:
    """For a shape below 1 the number may underflow, and its logarithm does not."""
    counter, shape = operands[:3], cast(dtype, operands[3])

    def attempt(*which: int) -> Node:
        numbers = [constant(number, dtypes.INT32) for number in which]
        return _sampled("attempt", dtype, dtype, counter, *numbers)

    cosine = function("cos_of_turn", dtype, dtype, attempt(0, 1))
    first = (attempt(1, 0), cosine, call(np.log, attempt(0, 0)))
    value = _sampled("gamma", dtype, dtype, counter, code(dtype, "{0} + ({0} < 1)", shape), *first)
    value = call(np.log, value) if as_logarithm else value
    if not may_be_small:
        return value
    text = "{0} >= 1 ? 0 : {0} > 0 ? {1} / {0} : -INFINITY"
    exponent = code(dtype, text, shape, call(np.log, attempt(128, 0)))
    return (
        call(np.add, value, exponent)
        if as_logarithm
        else call(np.multiply, value, call(np.exp, exponent))
    )


def poisson(dtype: DType, *operands: Node) -> Node:
    trials, mean = constant(2**63 - 1, INT64), cast(dtype, operands[3])
    none = call(np.exp, call(np.negative, mean))
    return _sampled("successes", dtype, INT64, operands[:3], trials, mean, constant(0, dtype), none)


def binomial(dtype: DType, *operands: Node) -> Node:
    trials, chance = cast(INT64, operands[3]), cast(dtype, operands[4])
    rarer = code(dtype, "fmin({0}, 1 - {0})", chance)
    mean = code(dtype, "{0} * {1}", trials, rarer)
    none = call(np.exp, code(dtype, "{0} * {1}", trials, call(np.log1p, call(np.negative, rarer))))
    count = _sampled("successes", dtype, INT64, operands[:3], trials, mean, rarer, none)
    return code(INT64, "{0} > 0.5f ? {1} - {2} : {2}", chance, trials, count)


def integer(dtype: DType, *operands: Node) -> Node:
    low, most = (cast(UINT64, bound) for bound in operands[3:])
    above = function("up_to", UINT64, UINT64, *_bits(operands[:3]), most)
    return cast(dtype, call(np.add, low, above))
