"""Chooses the tiles in which a matrix product is taken."""

from __future__ import annotations

import functools
from typing import NamedTuple

from cffi_cl._runtime.device import Device
from cffi_cl.array._core.layout import divide_up, power_of_two_from
from cffi_cl.array._core.tuning import Tuning

VECTOR_BYTES = 16

_SIZES = ((32, 32, 256), (32, 64, 128), (64, 64, 128), (128, 128, 256))
"""The height, the width and the work-items of a GPU's tiles."""
_COST = {64: 1.0, 32: 1.04, 16: 1.12, 8: 1.3, 4: 1.6, 2: 2.5, 1: 4.5}
"""The time for one multiplication, by how many sums a work-item has: more share each load."""
_STORE_COST = {False: 8, True: 32}
"""The time to store a sum, by whether a work-item has many."""
_MOST_TILE_BYTES = 64 << 10
_BUSY_ITEMS = 512
"""The work-items that keep one compute unit of a GPU busy."""
_SHORT = 256
"""No part of the inner axis is shorter, and an axis of less than four parts stays whole."""


class Tile(NamedTuple):
    """What one work-group computes."""

    height: int
    width: int
    depth: int
    """How much of the inner axis it takes at a time."""
    group: int = 1

    @property
    def each(self) -> int:
        """The sums of one work-item."""
        return self.height * self.width // self.group

    def has_many_sums(self, itemsize: int) -> bool:
        """Then the kernel spares registers, and stores no vectors."""
        return self.each * itemsize >= 256


class Tiling(NamedTuple):
    tile: Tile
    span: int
    """How much of the inner axis one group takes. Groups share it if the tiles are too few."""
    is_small: bool = False
    """Whether the launch is most of the time, so that no kernel is worth building for it."""


def tiling_for(
    device: Device, tuning: Tuning, itemsize: int, count: int, rows: int, inner: int, columns: int
) -> Tiling:
    """For `count` products of `rows` x `inner` with `inner` x `columns`."""
    units = device.max_compute_units

    def tiles(tile: Tile) -> int:
        return count * divide_up(rows, tile.height) * divide_up(columns, tile.width)

    def span(tile: Tile) -> int:
        busy = units * (4 if tuning.is_cpu else _BUSY_ITEMS / tile.group)
        parts = min(int(busy / tiles(tile) + 0.25), inner // _SHORT) if inner >= 4 * _SHORT else 1
        return divide_up(inner, max(parts, 1) * tile.depth) * tile.depth

    def time(tile: Tile) -> float:
        length = min(span(tile), inner)
        # The quarter is for the waits of a group that has a compute unit to itself.
        turns = divide_up(tiles(tile) * divide_up(inner, length), units) + 0.25
        per_sum = length * _COST[tile.each] + _STORE_COST[tile.has_many_sums(itemsize)]
        return turns * tile.height * tile.width * per_sum

    if tuning.is_cpu:
        register = max(device.native_vector_width_float * 4, VECTOR_BYTES)
        best = Tile(192, 2 * min(register // itemsize, 16), 256)
        return Tiling(best, span(best))
    limits = (itemsize, tuning.group, tuning.local_bytes)
    best = _choices(*limits, 128, 128, 128)[0]
    if inner <= _SHORT and tiles(best) <= units:
        return Tiling(best, inner, is_small=True)
    sides = [min(max(power_of_two_from(side), 4), 128) for side in (rows, inner, columns)]
    registers = 256 if device.host_unified_memory else 512  # In bytes. Integrated GPUs have fewer.
    best = min([t for t in _choices(*limits, *sides) if t.each * itemsize <= registers], key=time)
    return Tiling(best, span(best))


@functools.cache
def _choices(
    itemsize: int, most_items: int, local_bytes: int, rows: int, inner: int, columns: int
) -> list[Tile]:
    """Each size, cut down to the matrices and to the device's limits. The smallest is first."""
    found = []
    for full_height, full_width, group in _SIZES:
        height, width = min(full_height, rows), min(full_width, columns)
        if (height, width) != (full_height, full_width):
            group = min(group, max(64, height * width // 16), height * width)
        while True:
            line = (height + width) * itemsize + 2 * VECTOR_BYTES
            fits = group <= most_items and 4 * line < local_bytes
            if fits and height * width * itemsize <= _MOST_TILE_BYTES:
                break
            height, width = (height // 2, width) if height > width else (height, width // 2)
            group = max(group // 2, 1)
        # A work-item loads about 128 bytes at a time, and its unrolled loop stays short.
        by_loads = max(128 * group // (height + width), 64) // itemsize
        by_loop = 512 * group // (height * width)
        depth = min(by_loads, by_loop, 32, inner, (local_bytes - 1) // line)
        found.append(Tile(height, width, 1 << depth.bit_length() - 1, group))
    return list(dict.fromkeys(found))
