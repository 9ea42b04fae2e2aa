"""Counter-based random numbers: the same for a seed on every device, but not NumPy's streams.

An element is a function of the seed, the number of the draw and its place in C order. In a fused
function the numbers are made where they are used, and take no memory.
"""

from __future__ import annotations

import itertools
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from cffi_cl._memory.host.dtypes import DType
from cffi_cl._memory.host.ndarrays import Shape, layout
from cffi_cl._pickled import reduced
from cffi_cl._runtime.queue import Queue
from cffi_cl.array import _variates
from cffi_cl.array._compiler.evaluation import operand, positions
from cffi_cl.array._compiler.expression import Recipe, recipe
from cffi_cl.array._compiler.planning import check_shapes
from cffi_cl.array._core import dtypes
from cffi_cl.array._core.engine import engine_of
from cffi_cl.array._core.layout import Ints, broadcast_shapes
from cffi_cl.array._functions.conversion import asarray
from cffi_cl.array._functions.creation import full
from cffi_cl.array._functions.data_types import result_type
from cffi_cl.array._functions.elementwise import (
    Operand,
    add,
    apply,
    divide,
    exp,
    expm1,
    log,
    multiply,
    power,
    sqrt,
    tan,
    where,
)
from cffi_cl.array._functions.indexing import take
from cffi_cl.array._functions.manipulation import stack
from cffi_cl.array._functions.sorting import argsort, searchsorted
from cffi_cl.array._object.array_object import Array
from cffi_cl.errors import UnsupportedError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = ["Generator", "default_rng"]

_FEW = 2048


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
        return self._draw(recipe(_variates.unit, self._real(dtype)), size)

    def uniform(
        self,
        low: Operand = 0.0,
        high: Operand = 1.0,
        size: Shape | None = None,
        dtype: DTypeLike | None = None,
    ) -> Array:
        """Uniform from `low` to `high`, which rounding may reach."""
        return self._draw(recipe(_variates.uniform, self._real(dtype)), size, low, high)

    def standard_normal(self, size: Shape | None = None, dtype: DTypeLike | None = None) -> Array:
        """Normal, with mean 0 and deviation 1. Devices agree to within rounding."""
        return self._draw(recipe(_variates.standard_normal, self._real(dtype)), size)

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
        return self._draw(
            recipe(_variates.scaled, _variates.standard_normal, self._real(dtype)), size, loc, scale
        )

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
        return self._draw(recipe(_variates.integer, element), size, first % 2**64, last - first)

    def standard_exponential(
        self, size: Shape | None = None, dtype: DTypeLike | None = None
    ) -> Array:
        """Exponential, with mean 1."""
        return self._draw(recipe(_variates.exponential, self._real(dtype)), size)

    def exponential(self, scale: Operand = 1.0, size: Shape | None = None) -> Array:
        """Exponential, with mean `scale`."""
        shape, scale = self._given(size, scale)
        _require(scale >= 0, "scale cannot be negative")
        return multiply(self.standard_exponential(shape), scale)

    def standard_gamma(
        self, shape: Operand, size: Shape | None = None, dtype: DTypeLike | None = None
    ) -> Array:
        """Gamma, with scale 1."""
        extents, shape = self._given(size, shape)
        _require(shape >= 0, "shape cannot be negative")
        return self._gamma(shape, extents, dtype, as_logarithm=False)

    def gamma(self, shape: Operand, scale: Operand = 1.0, size: Shape | None = None) -> Array:
        """Gamma, with mean `shape * scale`."""
        extents, shape, scale = self._given(size, shape, scale)
        _require(scale >= 0, "scale cannot be negative")
        return multiply(self.standard_gamma(shape, extents), scale)

    def _log_gamma(self, shape: Any, size: Shape) -> Array:
        return self._gamma(shape, size, None, as_logarithm=True)

    def _gamma(self, shape: Any, size: Shape, dtype: DTypeLike | None, as_logarithm: bool) -> Array:
        may_be_small = not isinstance(shape, float) or shape < 1
        how = recipe(_variates.gamma, self._real(dtype), as_logarithm, may_be_small)
        return self._draw(how, size, shape)

    def beta(self, a: Operand, b: Operand, size: Shape | None = None) -> Array:
        """Beta, with mean `a / (a + b)`."""
        shape, first, second = self._given(size, a, b)
        _require((first > 0) & (second > 0), "a and b must be positive")
        return 1 / (1 + exp(self._log_gamma(second, shape) - self._log_gamma(first, shape)))

    def dirichlet(self, alpha: Operand, size: Shape | None = None) -> Array:
        """Shares that sum to 1 along a new last axis, with means in proportion to `alpha`."""
        shape, weights = self._vector(size, alpha)
        _require(weights >= 0, "alpha cannot be negative")
        logarithms = self._log_gamma(weights, (*shape, weights.size))
        shares = exp(logarithms - logarithms.max(-1, keepdims=True))
        return shares / shares.sum(-1, keepdims=True)

    def chisquare(self, df: Operand, size: Shape | None = None) -> Array:
        """Chi-squared, with `df` degrees of freedom."""
        shape, freedom = self._given(size, df)
        _require(freedom > 0, "degrees of freedom must be positive")
        return self.gamma(freedom / 2, 2.0, shape)

    def f(self, dfnum: Operand, dfden: Operand, size: Shape | None = None) -> Array:
        """Fisher's ratio of two variances."""
        shape, above, below = self._given(size, dfnum, dfden)
        return divide(self.chisquare(above, shape) / above, self.chisquare(below, shape) / below)

    def standard_t(self, df: Operand, size: Shape | None = None) -> Array:
        """Student's, with `df` degrees of freedom."""
        shape, freedom = self._given(size, df)
        return self.standard_normal(shape) / sqrt(self.chisquare(freedom, shape) / freedom)

    def standard_cauchy(self, size: Shape | None = None) -> Array:
        """Cauchy's, with quartiles at -1 and 1."""
        return tan((self.random(size) - 0.5) * math.pi)

    def lognormal(
        self, mean: Operand = 0.0, sigma: Operand = 1.0, size: Shape | None = None
    ) -> Array:
        """The exponential of a `normal` number."""
        return exp(self.normal(mean, sigma, size))

    def _located(self, standard: Recipe, loc: Operand, scale: Operand, size: Shape | None) -> Array:
        shape, start, width = self._given(size, loc, scale)
        _require(width >= 0, "scale cannot be negative")
        return self._draw(recipe(_variates.scaled, standard, self._real(None)), shape, start, width)

    def laplace(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Shape | None = None) -> Array:
        """Exponential, to either side of `loc`."""
        return self._located(_variates.laplace, loc, scale, size)

    def logistic(
        self, loc: Operand = 0.0, scale: Operand = 1.0, size: Shape | None = None
    ) -> Array:
        """Logistic, with mean `loc`."""
        return self._located(_variates.logistic, loc, scale, size)

    def gumbel(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Shape | None = None) -> Array:
        """Gumbel's for maxima, with mode `loc`."""
        return self._located(_variates.gumbel, loc, scale, size)

    def rayleigh(self, scale: Operand = 1.0, size: Shape | None = None) -> Array:
        """Rayleigh's, with mode `scale`."""
        return self._located(_variates.rayleigh, 0.0, scale, size)

    def _exponential_over(self, a: Operand, size: Shape | None) -> Array:
        shape, rate = self._given(size, a)
        _require(rate > 0, "a must be positive")
        return divide(self.standard_exponential(shape), rate)

    def pareto(self, a: Operand, size: Shape | None = None) -> Array:
        """Pareto's of the second kind, which starts at 0."""
        return expm1(self._exponential_over(a, size))

    def power(self, a: Operand, size: Shape | None = None) -> Array:
        """From 0 to 1, with a density in proportion to `x ** (a - 1)`."""
        return exp(-self._exponential_over(a, size))

    def weibull(self, a: Operand, size: Shape | None = None) -> Array:
        """Weibull's, with scale 1 and a positive shape `a`."""
        shape, exponent = self._given(size, a)
        _require(exponent > 0, "a must be positive")
        return power(self.standard_exponential(shape), 1 / exponent)

    def triangular(
        self, left: Operand, mode: Operand, right: Operand, size: Shape | None = None
    ) -> Array:
        """With a density that rises in a line from `left` to `mode`, and falls to `right`."""
        shape, low, peak, high = self._given(size, left, mode, right)
        _require((low <= peak) & (peak <= high) & (low < high), "left, mode and right must rise")
        place = self.random(shape) * (high - low)
        rising = low + sqrt(place * (peak - low))
        return where(place < peak - low, rising, high - sqrt((high - low - place) * (high - peak)))

    def geometric(self, p: Operand, size: Shape | None = None) -> Array:
        """The number of trials up to and with the first success."""
        shape, chance = self._given(size, p)
        _require((chance > 0) & (chance <= 1), "p must be above 0, and at most 1")
        return self._draw(recipe(_variates.geometric, self._real(None)), shape, chance)

    def poisson(self, lam: Operand = 1.0, size: Shape | None = None) -> Array:
        """Counts with mean `lam`."""
        shape, mean = self._given(size, lam)
        _require((mean >= 0) & (mean < 2.0**62), "lam must be from 0 to 2**62")
        return self._draw(recipe(_variates.poisson, self._real(None)), shape, mean)

    def binomial(self, n: Operand, p: Operand, size: Shape | None = None) -> Array:
        """The number of successes in `n` trials."""
        trials: Any = operand(int(n) if isinstance(n, float) else n, self._engine)
        _, chance = self._given(size, p)
        if result_type(trials).kind not in "biu":
            raise TypeError("n must be integers")
        _require((chance >= 0) & (chance <= 1), "p must be from 0 to 1")
        _require(trials >= 0, "n cannot be negative")
        return self._draw(recipe(_variates.binomial, self._real(None)), size, trials, chance)

    def negative_binomial(self, n: Operand, p: Operand, size: Shape | None = None) -> Array:
        """The number of failures before `n` successes; it waits."""
        shape, count, chance = self._given(size, n, p)
        _require((count > 0) & (chance > 0) & (chance <= 1), "n and p must be above 0, p at most 1")
        return self.poisson(self.gamma(count, (1 - chance) / chance, shape))

    def multinomial(self, n: int, pvals: Operand, size: Shape | None = None) -> Array:
        """How many of `n` trials have each outcome, along a new last axis."""
        shape, chances = self._vector(size, pvals, on_host=True)
        if not (chances.min() >= 0 and chances.max() <= 1 and chances[:-1].sum() <= 1 + 1e-6):
            raise ValueError("pvals must be from 0 to 1, and sum to no more than 1")
        left, rest, counts = full(shape, operator.index(n), device=self._engine.queue), 1.0, []
        _require(n >= 0, "n cannot be negative")
        for chance in chances[:-1].tolist():
            share = chance / rest if chance < rest else 1.0
            counts.append(
                self._draw(recipe(_variates.binomial, self._real(None)), shape, left, share)
            )
            left, rest = left - counts[-1], rest - chance
        return stack([*counts, left], -1)

    def multivariate_normal(self, mean: Operand, cov: Operand, size: Shape | None = None) -> Array:
        """Normal vectors along a new last axis; the host checks `cov`, and factors it."""
        shape, centre = self._vector(size, mean)
        matrix = np.asarray(cov)
        if matrix.shape != centre.shape * 2:
            raise ValueError(f"a mean of shape {centre.shape} cannot have cov of {matrix.shape}")
        variances, axes = np.linalg.eigh(matrix.astype(float))
        factor = axes * np.sqrt(variances.clip(0))
        slack = math.sqrt(np.finfo(np.result_type(matrix, 1.0)).eps) * abs(variances).max()
        _require(abs(factor @ factor.T - matrix) <= slack, "cov must be positive semidefinite")
        spread = self.standard_normal((*shape, centre.size)) @ factor.T.astype(centre.dtype)
        return add(spread, centre)

    def choice(
        self,
        a: Operand,
        size: Shape | None = None,
        replace: bool = True,
        p: Operand | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Array:
        """Some of an array's items along an axis, or of the numbers below `a`; always shuffled."""
        items: Any = operand(a, self._engine)
        count = np.shape(items)[axis] if np.shape(items) else operator.index(items)
        shape = () if size is None else layout(size, None)[0]
        wanted = math.prod(shape)
        if wanted and count < (1 if replace else wanted):
            raise ValueError(f"there are {count} items, too few to choose {wanted}")
        if p is not None:
            places = self._weighted(count, shape, replace, p)
        elif replace:
            places = self.integers(max(count, 1), size=shape)
        else:
            places = self._distinct(count, wanted).reshape(shape)
        return take(items, places, axis) if np.shape(items) else places

    def _distinct(self, count: int, wanted: int) -> Array:
        """Few of many are drawn with repeats, which are then dropped. That waits."""
        while 0 < 8 * wanted < count:
            drawn = self.integers(count, size=2 * wanted)
            # NumPy's functions take either kind of array, and for a few the host is quicker.
            seen: Any = drawn.get() if wanted <= _FEW else drawn
            if len(firsts := np.unique(seen, return_index=True)[1]) >= wanted:
                return asarray(seen[np.sort(firsts)[:wanted]], device=drawn.device)
        return self.permutation(count if wanted else 0)[:wanted].copy()

    def _weighted(self, count: int, shape: Ints, replace: bool, p: Operand) -> Array:
        _, chances = self._vector(None, p)
        given = getattr(p, "dtype", chances.dtype)
        slack = math.sqrt(max(np.finfo(np.result_type(d, 1.0)).eps for d in (given, chances.dtype)))
        _require(chances.size == count, f"p must have a number for each of {count} items")
        is_whole = abs(chances.sum() - 1) <= slack
        _require((chances >= 0) & is_whole, "p must sum to 1, with nothing negative")
        if replace:  # As integers, the sums are exact, and a chance of 0 stays one.
            ends = (chances * 2.0**62).astype(np.int64).cumsum()
            drawn = self._draw(recipe(_variates.integer, ends.dtype), shape, 0, ends[-1] - 1)
            return searchsorted(ends, drawn, "right")
        wanted = math.prod(shape)
        _require((chances > 0).sum() >= wanted, f"fewer than {wanted} items have a chance")
        # The order in which clocks with these rates first ring.
        times = where(chances > 0, log(self.standard_exponential(count)) - log(chances), math.inf)
        return argsort(times)[:wanted].reshape(shape, copy=True)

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

    def _given(self, size: Shape | None, *parameters: Any) -> tuple[Any, ...]:
        """The result's shape, and each parameter as a float or as an array of the default reals."""
        needed = broadcast_shapes(*map(np.shape, parameters))
        shape = needed if size is None else layout(size, None)[0]
        check_shapes(needed, shape)
        return shape, *[float(p) if np.isscalar(p) else self._reals(p) for p in parameters]  # type: ignore[arg-type]

    def _reals(self, values: Operand) -> Array:
        return asarray(values, self._real(None), device=self._engine.queue)

    def _vector(
        self, size: Shape | None, values: Operand, on_host: bool = False
    ) -> tuple[Ints, Any]:
        vector = np.asarray(values, float) if on_host else self._reals(values)
        if vector.ndim != 1 or not vector.size:
            raise ValueError(f"this needs a vector of numbers, not shape {vector.shape}")
        return () if size is None else layout(size, None)[0], vector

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


def _require(holds: Any, message: str) -> None:
    """For parameters on the device, this waits."""
    if not (holds if isinstance(holds, bool) else holds.all()):
        raise ValueError(message)


def __dir__() -> list[str]:
    return __all__
