"""Counter-based random numbers: the same for a seed on every device, but not NumPy's streams.

An element is a function of the seed, the number of the draw and its place in C order. In a fused
function the numbers are made where they are used, and take no memory.
"""

from __future__ import annotations

import itertools
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl._memory.host.ndarrays import Shape, layout
from cffi_cl._pickled import reduced
from cffi_cl._runtime.queue import Queue
from cffi_cl.array._compiler.evaluation import positions
from cffi_cl.array._compiler.expression import Node, Nodes, Recipe, code, constant, recipe
from cffi_cl.array._compiler.operations import call, cast, function
from cffi_cl.array._compiler.planning import check_shapes
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.dtypes import UINT64
from cffi_cl.array._core.engine import engine_of
from cffi_cl.array._core.layout import broadcast_shapes
from cffi_cl.array._functions.array_object import Array
from cffi_cl.array._functions.elementwise import Operand, apply
from cffi_cl.array._functions.indexing import take
from cffi_cl.array._functions.sorting import argsort
from cffi_cl.errors import UnsupportedError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = ["Generator", "default_rng"]


class Generator:
    """Draws arrays from Philox4x32-10. `seed` is below 2**64; by default it is itself random."""

    def __init__(self, seed: int | None = None, *, device: Queue | None = None) -> None:
        if seed is None:
            seed = int(np.random.SeedSequence().generate_state(1, np.uint64)[0])
        if not 0 <= operator.index(seed) < 2**64:
            raise ValueError(f"a seed is an int from 0 to 2**64 - 1, not {seed}")
        self._seed, self._engine = operator.index(seed), engine_of(device)
        self._draws = itertools.count()
        if not self._engine.rules.has_int64:
            raise UnsupportedError(
                f"random numbers need 64-bit integers, which {self._engine.queue.device.name} "
                "does not have (cles_khr_int64). Draw them with NumPy, and use xp.asarray()."
            )

    def random(self, size: Shape | None = None, dtype: DTypeLike | None = None) -> Array:
        """Uniform in [0, 1)."""
        return self._draw(recipe(_unit, self._real(dtype)), size)

    def uniform(
        self,
        low: Operand = 0.0,
        high: Operand = 1.0,
        size: Shape | None = None,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """Uniform from `low` to `high`, which rounding may reach."""
        return self._draw(recipe(_uniform, self._real(dtype)), size, low, high)

    def standard_normal(self, size: Shape | None = None, dtype: DTypeLike | None = None) -> Array:
        """Normal, with mean 0 and deviation 1. Devices agree to within rounding."""
        return self._draw(recipe(_standard_normal, self._real(dtype)), size)

    def normal(
        self,
        loc: Operand = 0.0,
        scale: Operand = 1.0,
        size: Shape | None = None,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """Normal, with mean `loc` and deviation `scale`."""
        if np.any(np.less(scale, 0)):
            raise ValueError("scale cannot be negative")
        return self._draw(recipe(_normal, self._real(dtype)), size, loc, scale)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Shape | None = None,
        dtype: DTypeLike | None = None,
        endpoint: bool = False,
    ) -> Array:
        """Uniform from `low` up to `high`, which only `endpoint` includes; with one, from 0."""
        element = dtypes.checked(self._engine.rules.integer if dtype is None else dtype)
        if element.kind not in "biu":
            raise TypeError(f"integers() makes integers and bools, not {element}")
        first, last = map(operator.index, (0, low) if high is None else (low, high))
        last -= not endpoint
        least, most = (
            (0, 1) if element.kind == "b" else (np.iinfo(element).min, np.iinfo(element).max)
        )
        if not least <= first <= last <= most:
            raise ValueError(f"there are no {element} from {first} to {last}, or not all of them")
        return self._draw(recipe(_integer, element), size, first % 2**64, last - first)

    def permutation(self, x: int | Array) -> Array:
        """The numbers below `x`, or a copy of an array, in a random order along the first axis."""
        count = operator.index(x) if isinstance(x, int | np.integer) else len(x)
        order = argsort(self.integers(0, 2**64, count, np.uint64))
        return order if isinstance(x, int | np.integer) else take(x, order, 0)

    def shuffle(self, x: Array) -> None:
        """Put an array in a random order along its first axis."""
        x[...] = self.permutation(x)

    def __reduce__(self) -> tuple[Any, ...]:
        draws = next(self._draws)
        self._draws = itertools.count(draws)
        return reduced("Generator", self._engine.queue, self._seed, draws)

    def _real(self, dtype: DTypeLike | None) -> DType:
        element = self._engine.rules.real if dtype is None else dtypes.checked(dtype)
        if element not in (dtypes.FLOAT, dtypes.DOUBLE):
            raise TypeError(f"random reals are float32 or float64, not {element}")
        return element

    def _draw(self, how: Recipe, size: Shape | None, *parameters: Any) -> Array:
        shapes = [np.shape(p) for p in parameters if not isinstance(p, int | float)]
        needed = broadcast_shapes(*shapes)
        shape = needed if size is None else layout(size, None)[0]
        check_shapes(needed, shape)
        counter = (positions(self._engine, shape), next(self._draws), self._seed)
        return apply(how, None, *counter, *parameters)


def default_rng(seed: int | None = None, *, device: Queue | None = None) -> Generator:
    """A new `Generator`."""
    return Generator(seed, device=device)


def _bits(counter: Nodes) -> Nodes:
    words = [cast(UINT64, number) for number in counter]
    halves = [constant(which, np.dtype(np.int32)) for which in (0, 1)]
    return tuple(function("philox", UINT64, UINT64, *words, which) for which in halves)


def _unit(dtype: DType, *counter: Node) -> Node:
    return function("unit", dtype, dtype, _bits(counter)[0])


def _standard_normal(dtype: DType, *counter: Node) -> Node:
    """Box and Muller's."""
    first, second = _bits(counter)
    logarithm = call(np.log, function("above_zero", dtype, dtype, first))
    cosine = function("cos_of_turn", dtype, dtype, function("unit", dtype, dtype, second))
    # The cosine first: a CPU's loop ends at the logarithm, and would make the bits again after it.
    return code(dtype, "{0} * sqrt(-2 * {1})", cosine, logarithm)


def _stretched(value: Node, start: Node, width: Node) -> Node:
    dtype = value.dtype
    return call(np.add, cast(dtype, start), call(np.multiply, cast(dtype, width), value))


def _uniform(dtype: DType, *operands: Node) -> Node:
    low, high = (cast(dtype, bound) for bound in operands[3:])
    return _stretched(_unit(dtype, *operands[:3]), low, call(np.subtract, high, low))


def _normal(dtype: DType, *operands: Node) -> Node:
    return _stretched(_standard_normal(dtype, *operands[:3]), *operands[3:])


def _integer(dtype: DType, *operands: Node) -> Node:
    low, most = (cast(UINT64, bound) for bound in operands[3:])
    above = function("up_to", UINT64, UINT64, *_bits(operands[:3]), most)
    return cast(dtype, call(np.add, low, above))
