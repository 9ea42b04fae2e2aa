"""Price a European call by Monte Carlo, in one kernel that never stores its paths.

Usage: python monte_carlo.py [number of paths]
"""

import math
import sys

import numpy as np

import cffi_cl.array as xp

SPOT, STRIKE, RATE, VOLATILITY, YEARS = 100.0, 105.0, 0.03, 0.2, 1.0
DRIFT = (RATE - VOLATILITY**2 / 2) * YEARS
# Python's floats leave float32 arrays as they are; NumPy's scalars would make them float64.
SPREAD = VOLATILITY * math.sqrt(YEARS)
DISCOUNT = math.exp(-RATE * YEARS)


@xp.fuse
def moments(rng: xp.random.Generator, paths: int) -> tuple[xp.Array, xp.Array]:
    """The means of the discounted payoff and of its square."""
    z = rng.standard_normal(paths, dtype=np.float32)
    payoff = DISCOUNT * xp.maximum(SPOT * xp.exp(DRIFT + SPREAD * z) - STRIKE, 0)
    return payoff.mean(), (payoff * payoff).mean()


def black_scholes() -> float:
    """The exact price."""
    low = (np.log(SPOT / STRIKE) + DRIFT) / SPREAD
    exercised, weighted = (math.erfc(-d / math.sqrt(2)) / 2 for d in (low, low + SPREAD))
    return float(SPOT * weighted - STRIKE * DISCOUNT * exercised)


def main(paths: int = 20_000) -> None:
    price, square = map(float, moments(xp.random.default_rng(1), paths))
    error = math.sqrt((square - price**2) / (paths - 1))
    exact = black_scholes()
    print(f"{paths} paths: {price:.4f} +- {error:.4f}; Black-Scholes gives {exact:.4f}")
    assert abs(price - exact) < 4 * error
    print("the price matches NumPy's closed formula within four standard errors")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
