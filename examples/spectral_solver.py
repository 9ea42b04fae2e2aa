"""Two-dimensional turbulence by a pseudo-spectral method, whose steps never leave the device.

It solves the Navier-Stokes equations for the vorticity on a periodic square. The one text runs on
NumPy's arrays and on the device's.

Usage: python spectral_solver.py [points along a side] [steps]
"""

import math
import sys
import time
from typing import Any, NamedTuple

import numpy as np

import cffi_cl.array as xp

VISCOSITY = 1e-3


class Waves(NamedTuple):
    """Factors for each wave of a real field's spectrum."""

    to_fields: Any
    """From the vorticity to the velocity's two components and the vorticity's two slopes."""
    kept: Any
    """Zero for the shortest third of the waves, which products would alias."""
    decay: Any
    """What viscosity leaves after half a step."""


def waves_for(module: Any, n: int, dt: float) -> Waves:
    kx = module.fft.rfftfreq(n, 1 / n).astype(np.float32)
    ky = module.fft.fftfreq(n, 1 / n).astype(np.float32)[:, None]
    squared = kx * kx + ky * ky
    stream = 1 / module.maximum(squared, 1)
    to_fields = 1j * module.stack(module.broadcast_arrays(ky * stream, -kx * stream, kx, ky))
    return Waves(to_fields, squared < (n / 3) ** 2, module.exp(-VISCOSITY * dt / 2 * squared))


def step(spectrum: Any, waves: Waves, dt: float) -> Any:
    """The midpoint rule for the advection. Viscosity is integrated exactly."""
    fft = spectrum.__array_namespace__().fft

    def advection(state: Any) -> Any:
        u, v, slope_x, slope_y = fft.irfft2(waves.to_fields * state)
        return fft.rfft2(u * slope_x + v * slope_y) * waves.kept

    middle = waves.decay * (spectrum - dt / 2 * advection(spectrum))
    return waves.decay * (waves.decay * spectrum - dt * advection(middle))


def solve(module: Any, start: np.ndarray, steps: int) -> np.ndarray:
    """The vorticity after some steps."""
    dt = 1 / len(start)
    spectrum, waves = module.fft.rfft2(module.asarray(start)), waves_for(module, len(start), dt)
    advance = xp.fuse(step) if module is xp else step
    began = time.perf_counter()
    for _ in range(steps):
        spectrum = advance(spectrum, waves, dt)
    vorticity = np.asarray(module.fft.irfft2(spectrum))
    print(f"{module.__name__}: {steps} steps in {time.perf_counter() - began:.2f} s")
    return vorticity


def main(n: int = 64, steps: int = 50) -> None:
    x = np.linspace(0, 2 * math.pi, n, endpoint=False, dtype=np.float32)
    y = x[:, None]
    start = 3 * np.sin(2 * y) + np.cos(x + y) + np.sin(3 * x) * np.cos(y)
    ours, expected = solve(xp, start, steps), solve(np, start, steps)
    assert np.abs(expected - start).max() > 0.1
    np.testing.assert_allclose(ours, expected, atol=1e-3)
    print("the vorticity matches NumPy's")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]))
