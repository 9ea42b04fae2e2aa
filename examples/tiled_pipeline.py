"""Blur a picture and find its edges tile by tile, overlapping transfers with kernels.

Usage: python tiled_pipeline.py [side of the picture]
"""

import itertools
import sys
import time

import numpy as np
from numpy.typing import NDArray

import cffi_cl as cl

Picture = NDArray[np.float32]
HALO = 2  # each of the two filters takes one pixel from every side
SLOTS = 3  # one tile going up, one being filtered, one coming down
SOURCE = """
    #define HERE (get_global_id(1) * pitch + get_global_id(0))
    #define AT(y, x) in[HERE + (y) * pitch + (x)]
    #define ROW(y) (AT(y, 0) + 2 * AT(y, 1) + AT(y, 2))
    #define COLUMN(x) (AT(0, x) + 2 * AT(1, x) + AT(2, x))

    kernel void blur(global float *out, global const float *in, int pitch) {
        out[HERE] = (ROW(0) + 2 * ROW(1) + ROW(2)) / 16;
    }
    kernel void edges(global float *out, global const float *in, int pitch) {
        float dx = COLUMN(2) - COLUMN(0), dy = ROW(2) - ROW(0);
        out[HERE] = sqrt(dx * dx + dy * dy);
    }"""


class Slot:
    """The memory of one tile in flight. Its host side is contiguous, so needs no staging."""

    def __init__(self, context: cl.Context, side: int) -> None:
        shape = (side + 2 * HALO, side + 2 * HALO)
        self.host = cl.pinned_empty(context, shape, np.float32)
        self.tile = cl.Buffer(context, shape, np.float32)
        self.blurred = cl.Buffer(context, shape, np.float32)
        self.pending: tuple[cl.Event, Picture] | None = None

    def collect(self) -> None:
        """Wait for the tile in flight, if there is one, and put it in its place."""
        if self.pending:
            received, target = self.pending
            received.wait()
            target[:] = self.host[: target.shape[0], : target.shape[1]]
            self.pending = None


def filter_tiles(program: cl.Program, padded: Picture, result: Picture, side: int) -> None:
    """Fill `result` from `padded`, which is larger by the halo on every side."""
    blur, edges, pitch = program["blur"], program["edges"], side + 2 * HALO
    upload, compute, download = (cl.Queue(program.context) for _ in range(3))
    slots = [Slot(program.context, side) for _ in range(SLOTS)]
    corners = itertools.product(*(range(0, length, side) for length in result.shape))
    for (y, x), slot in zip(corners, itertools.cycle(slots)):
        slot.collect()
        target = result[y : y + side, x : x + side]
        h, w = target.shape  # tiles at the bottom and on the right may be smaller
        slot.host[: h + 2 * HALO, : w + 2 * HALO] = padded[y : y + pitch, x : x + pitch]
        sent = slot.tile.enqueue_write(upload, slot.host)
        blur(compute, slot.blurred, slot.tile, pitch, global_size=(w + 2, h + 2), wait_for=[sent])
        done = edges.enqueue(compute, slot.tile, slot.blurred, pitch, global_size=(w, h))
        slot.pending = slot.tile.enqueue_read(download, slot.host, wait_for=[done]), target
        download.flush()  # start it now, while the host packs the next tile
    for slot in slots:
        slot.collect()


def filter_with_numpy(padded: Picture) -> Picture:
    def smooth(a: Picture) -> Picture:
        return a[:-2] + 2 * a[1:-1] + a[2:]

    blurred = smooth(smooth(padded).T).T / np.float32(16)
    dx, dy = smooth(blurred[:, 2:] - blurred[:, :-2]), smooth((blurred[2:] - blurred[:-2]).T).T
    return np.sqrt(dx * dx + dy * dy)


def main(size: int = 150) -> None:
    program = cl.Program(cl.Context(), SOURCE)
    picture = np.random.default_rng(0).random((size, size), np.float32)
    padded, result = np.pad(picture, HALO, mode="edge"), np.empty_like(picture)
    side = min(1024, size // 4 + 1)

    start = time.perf_counter()
    filter_tiles(program, padded, result, side)
    middle = time.perf_counter()
    expected = filter_with_numpy(padded)
    print(f"tiles {middle - start:.3f} s, NumPy {time.perf_counter() - middle:.3f} s")
    np.testing.assert_allclose(result, expected, atol=1e-5)
    print(f"{size} x {size} pixels in tiles of {side}: matches NumPy")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
