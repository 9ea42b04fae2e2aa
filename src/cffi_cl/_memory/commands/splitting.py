"""Cuts commands that are too large for a driver into parts.

NVIDIA's driver counts in 32 bits in fills, in rectangles and in copies between images. Every driver
is given the parts, because a few more calls for each GiB cost next to nothing.
"""

from __future__ import annotations

import itertools
import math

MOST_BYTES = 1 << 30
"""In one part. It is a power of two, so that a cut never falls inside a pattern or a pixel."""
REACH = 1 << 31
"""The first offset or pitch that a signed 32-bit number cannot hold."""


def spans(start: int, nbytes: int) -> list[tuple[int, int]]:
    """The start and the length of each part of a range."""
    if 0 < nbytes <= MOST_BYTES:
        return [(start, nbytes)]
    return [(start + at, min(MOST_BYTES, nbytes - at)) for at in range(0, nbytes, MOST_BYTES)]


def boxes(origin: list[int], size: list[int], itemsize: int) -> list[tuple[list[int], list[int]]]:
    """The origin and the size of each part of a box, x first."""
    if math.prod(size) * itemsize <= MOST_BYTES:
        return [(origin, size)] if all(size) else []
    cuts, room = [], MOST_BYTES // itemsize
    for start, extent in zip(origin, size, strict=True):
        step = min(room, extent)
        cuts.append([(start + at, min(step, extent - at)) for at in range(0, extent, step)])
        room //= step
    return [([at for at, _ in part], [n for _, n in part]) for part in itertools.product(*cuts)]
