"""Matrix products of each kind of shape, and the tiles that they are cut into."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cffi_cl.array as xp
from array_support import (
    assert_agree,
    both,
    both_patterns,
    data,
    dtypes,
    examples,
    needs_dtype,
    pairs,
    queue_of,
)
from cffi_cl.array._compiler import product_plans
from cffi_cl.array._compiler.product_tiles import Tiling, _choices, tiling_for
from cffi_cl.array._core.dtypes import Rules
from cffi_cl.array._core.tuning import Tuning
from support import driver

SHAPES = {
    "a long inner axis": ((12, 1100), (1100, 44)),
    "a batch of those": ((2, 5, 1027), (1027, 3)),
    "tall": ((1500, 12), (12, 10)),
    "wide": ((2, 2), (2, 2500)),
    "a batch of rows": ((9, 8, 1, 20), (20, 24)),
    "a batch of columns": ((24, 20), (9, 8, 20, 1)),
    "many small ones": ((70, 8, 8), (70, 8, 8)),
    "many tiny ones": ((300, 3, 3), (300, 3, 3)),
    "three broadcast axes": ((2, 1, 2, 9, 7), (3, 1, 7, 60)),
    "a vector on the left": ((260,), (260, 256)),
    "a vector on the right": ((2, 130, 256), (256,)),
}


def product(_, a, b):
    return a @ b


@both_patterns
@pytest.mark.parametrize("name", SHAPES)
def test_each_kind_of_shape(kind, name):
    hosts = [data("f4", shape, seed) for seed, shape in enumerate(SHAPES[name])]
    assert_agree(product, *(both(queue_of(kind), host) for host in hosts))


@both_patterns
@examples(2 if driver() == "Oclgrind" else 8)
@given(st.data())
def test_each_kind_of_shape_over_dtypes_and_strides(kind, draw):
    shapes, dtype = draw.draw(st.sampled_from(list(SHAPES.values()))), draw.draw(dtypes)
    assert_agree(product, *(draw.draw(pairs(queue_of(kind), dtype, shape)) for shape in shapes))


def gpu_queue():
    return next(q for q in map(queue_of, ("own", "other")) if q.device.kind != "cpu")


@pytest.mark.parametrize(
    ("dtype", "choice"), [("f4", 1), ("f4", 2), ("f4", 3), ("f8", 3), ("c8", 2), ("c16", 1)]
)
def test_the_tiles_of_large_products(dtype, choice, monkeypatch):
    def chosen(_, tuning, itemsize, *__):
        tiles = _choices(itemsize, tuning.group, tuning.local_bytes, 128, 128, 128)
        return Tiling(tiles[: choice + 1][-1], 32)

    needs_dtype(dtype)
    monkeypatch.setattr(product_plans, "tiling_for", chosen)
    a, b = (both(gpu_queue(), data(dtype, shape)) for shape in ((132, 40), (36, 72)))
    # Rows of whole vectors; rows that start between vectors; rows that end between them.
    assert_agree(lambda _, a, b: [a[:, :36] @ b, a[:, 1:37] @ b], a, b)
    assert_agree(lambda _, a, b: a[:, :36] @ b[:, :71], a, b)
    a[1]._engine.plans.clear()


def test_an_infinity_reaches_only_its_own_sums():
    a, b = np.ones((9, 1030), "f4"), np.ones((1030, 70), "f4")
    a[8, 1029] = b[1029, 69] = np.inf
    for kind in ("own", "other"):
        assert_agree(product, both(queue_of(kind), a), both(queue_of(kind), b))


def test_a_split_product_gives_the_same_bits_each_time():
    x = xp.asarray(np.random.default_rng(0).random((3000, 8), "f4"), device=gpu_queue())
    assert len({(x.T @ x).get().tobytes() for _ in range(3)}) == 1


@pytest.mark.parametrize(("group", "local_bytes"), [(256, 32768), (64, 16384), (16, 1024)])
def test_every_tile_fits_its_device(group, local_bytes):
    device = SimpleNamespace(max_compute_units=20, host_unified_memory=False)
    tuning = Tuning(False, False, group, local_bytes, 128, Rules())
    sides = [2, 5, 16, 33, 100, 5000]
    for itemsize, *extents in itertools.product([4, 8, 16], [1, 999], sides, sides, sides):
        tile, span, _ = tiling_for(device, tuning, itemsize, *extents)
        assert tile.group <= min(group, tile.height * tile.width)
        assert tile.depth * ((tile.height + tile.width) * itemsize + 32) <= local_bytes
        assert min(tile[:3]) >= 16 // itemsize
        assert span >= extents[2] or span % tile.depth == 0
