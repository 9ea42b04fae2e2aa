"""NumPy's own functions and ufuncs on these arrays, their keywords, and the default queue."""

import asyncio
import inspect
import io
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import REAL, assert_same, both, data, queue_of, quietly
from cffi_cl.array._object import numpy_protocols

pytestmark = pytest.mark.filterwarnings("error::cffi_cl.array.HostFallbackWarning")

CALLS = """
m.where(n > 0)
m.where(n > 0, a, 2)
m.sort(a, axis=0)
m.concatenate([a, n], axis=1, dtype="f4")
m.stack([a, a], axis=-1, out=m.zeros_like(a, shape=(3, 4, 2)))
m.clip(a, a_min=-1, a_max=1)
m.ravel(a.T, order="F")
m.ravel(a.T, "K")
m.diagonal(a.reshape(3, 2, 2), 0, 2, 0)
m.sum(n, axis=1, where=a > 0, initial=5)
m.prod(n, where=[True, False, True, False])
m.max(a, axis=0, where=a < 1, initial=-9)
m.amin(n[:0], initial=3)
m.all(n > -4, axis=1, where=a > 0)
m.mean(n, axis=1, where=a > -4)
m.std(a, axis=0, ddof=1, where=n > -8)
m.add.outer(n[0], n)
m.add.reduce(n, axis=(0, 1), dtype="i2", keepdims=True)
m.bitwise_and.reduce(n.astype("u1"), axis=1)
m.logical_xor.reduce(n > 0)
m.fmax.reduce(a, axis=1)
m.bitwise_xor.accumulate(n, axis=1)
m.maximum.accumulate(a)
m.add(n, 1, dtype="f4")
m.floor_divide(a, 2, dtype="i4", casting="unsafe")
m.multiply(a, 3, out=n.copy(), casting="unsafe")
m.negative(n, out=(n.copy(),), where=a > 0)
m.divmod(n, 3)
m.modf(a)
(m.add.at(c := n.copy(), ([0, 0, 2], [1, 1, 3]), 5), c)[1]
(m.maximum.at(c := a[0].copy(), n[0] % 4, a[1]), c)[1]
a.flat[::5]
(c := n.copy()).T.flat.__setitem__(slice(None, None, 5), 7) or c
setattr(c := n.copy(), "shape", (2, -1)) or c
a.flatten("F")
m.meshgrid(a[0], a[:, 0], sparse=True)
m.linspace(a[0], a[1], 3, axis=1)
""".strip().splitlines()


@pytest.mark.parametrize("text", CALLS)
def test_numpys_spelling_and_ours_give_numpys_result_on_the_device(text):
    (a, our_a), (n, our_n) = (both(queue_of("own"), data(t, (3, 4), 3)) for t in (REAL, "i4"))
    expected = quietly(eval, text, {"m": np, "a": a, "n": n})
    for module in (np, xp):
        assert_same(eval(text, {"m": module, "a": our_a, "n": our_n}), expected, 4, 1)


def test_a_function_takes_its_positional_arguments_as_numpys_does():
    """`np.f(a, 1, 2)` hands them on by position, so a different order would go unnoticed."""
    renamed = {("clip", "min"), ("clip", "max"), ("arange", "start"), ("reshape", "shape")}
    compared = 0
    spaces = [
        (xp, np),
        *((vars(xp)[n], getattr(np, n)) for n in ("fft", "linalg") if n in vars(xp)),
    ]
    for ours, numpys in spaces:
        for name in dir(ours):
            function, theirs = getattr(ours, name), getattr(numpys, name, None)
            if not (inspect.isfunction(function) and hasattr(theirs, "_implementation")):
                continue
            try:
                signatures = [inspect.signature(f).parameters.values() for f in (function, theirs)]
            except ValueError:
                continue
            for own, other in list(zip(*signatures, strict=False))[1:]:
                if own.kind is own.POSITIONAL_OR_KEYWORD and other.kind is own.kind:
                    assert own.name == other.name or (name, own.name) in renamed, name
                    compared += 1
    assert compared > 100


def test_what_needs_no_element_copies_none():
    a = xp.zeros((4, 4), "c8", device=queue_of("own"))
    facts = np.shape(a), np.ndim(a), np.size(a, 1), np.iscomplexobj(a), np.sum(a=a).shape
    assert facts == ((4, 4), 2, 4, True, ())
    pairs = [(a, a[1:]), (a[:, :2], a[:, 2:]), (a, a + 1), (a, a[0, 0]), (a.real, a.imag)]
    assert [np.shares_memory(*pair) for pair in pairs] == [True] + [False] * 4
    assert np.may_share_memory(a[:, :2], a[:, 2:])
    assert (a.flags.c_contiguous, a.T.flags["F_CONTIGUOUS"], a[::2].flags.c_contiguous) == (1, 1, 0)
    assert xp.ones((2, 3), "i1", "F", device=a.device).strides == (1, 2)
    assert np.arange(3, like=a).device == xp.ndarray(2, "i1", device=a.device).device == a.device


def test_a_function_that_is_lacking_runs_on_the_host_and_warns_once(monkeypatch):
    monkeypatch.setattr(numpy_protocols, "_warned", set())
    a = xp.asarray([[1, 0], [1, 1]], "u1", device=queue_of("own"))
    with pytest.warns(xp.HostFallbackWarning) as caught:
        results = [np.packbits(a), np.packbits(a), np.subtract.reduce(a), np.var(a, mean=0)]
    assert [result.tolist() for result in results] == [[176], [176], [0, 255], 0.75]
    names = ["numpy.packbits", "numpy.subtract.reduce", "numpy.var with mean"]
    assert [str(w.message).split("has no ")[1].split(",")[0] for w in caught] == names
    assert {w.filename for w in caught} == {__file__}
    np.save(file := io.BytesIO(), a)
    assert np.load(io.BytesIO(file.getvalue())).tolist() == a.tolist()


def test_no_write_through_numpy_is_lost():
    a, host = xp.zeros((2, 3), "i4", device=queue_of("own")), np.zeros(3, "i4")
    np.ravel(a)[0] = 1
    with warnings.catch_warnings(action="ignore"):
        np.rollaxis(a, 1)[2] = 2
        np.add.reduceat(a[0], [0, 1], out=a[1, :2])
        with pytest.raises(TypeError, match="gives a view"):
            np.rollaxis(a[:, ::2], 1)
        with pytest.raises(ValueError, match="read-only"):
            np.apply_along_axis(lambda row: row.fill(0), 1, a)
    with pytest.raises(TypeError, match="as_strided"):
        as_strided(a[:, ::2], (2,), (8,))
    np.copyto(host, a[1])
    assert (a.tolist(), host.tolist()) == ([[1, 0, 2], [1, 2, 2]], [1, 2, 2])
    assert np.sum(a, axis=0, out=host) is host
    assert host.tolist() == [2, 2, 4]


def test_numbers_and_lists():
    a = xp.asarray([0, 2], "i4", device=queue_of("own"))
    assert [7, 8] * a.max() == a.max() * [7, 8] == [7, 8, 7, 8]
    assert ([7, 8] * a).tolist() == [0, 16]
    rows = xp.array([[a[1], 5], a], ndmin=3)
    assert (rows.tolist(), rows.device, rows.item(0, 0, 1), rows.item(3)) == (
        [[[2, 5], [0, 2]]],
        a.device,
        5,
        2,
    )
    assert pickle.loads(pickle.dumps(xp.add)) is xp.add
    assert isinstance(xp.sin, xp.ufunc)


def test_the_default_queue_is_chosen_for_a_block_a_task_or_the_process():
    usual, first, second = xp.default_device(), cl.Queue(), cl.Queue()
    made = xp.fuse(lambda: xp.zeros(2, "i4") + 1)

    async def task(queue):
        with xp.using(queue):
            await asyncio.sleep(0)
            return made().device

    async def tasks():
        return await asyncio.gather(task(first), task(second))

    assert [made().device, *asyncio.run(tasks()), made().device] == [usual, first, second, usual]
    try:
        xp.set_default_device(first)
        with xp.using(second), ThreadPoolExecutor(1) as thread:
            assert (xp.ones(1).device, thread.submit(xp.default_device).result()) == (second, first)
    finally:
        xp.set_default_device(None)
    assert xp.default_device() == usual
    with pytest.raises(TypeError, match="Queue"), xp.using(first.device):
        pass
