"""NumPy's own routines on a device's arrays, and the sorts and products that use them."""

import gc
import weakref

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import (
    assert_agree,
    assert_same,
    assert_sorts,
    both,
    both_patterns,
    data,
    needs_dtype,
    queue_of,
)
from cffi_cl.array._core.host_routines import is_in_place, run_on_host
from cffi_cl.enums import MemFlags
from support import needs


@pytest.fixture
def shared():
    queue = queue_of("own")
    needs(queue.context.shares_host_memory, "a device that works in the host's memory")
    return queue


@both_patterns
def test_a_routine_sees_pending_work_and_any_strides(kind):
    host, x = both(queue_of(kind), data("f4", (30, 40)))
    quotient, rest = (xp.empty((14, 30), "f4", device=x.device) for _ in range(2))
    run_on_host(np.divmod, [(x + 1).T[::-3], x[:, 3]], [quotient, rest])
    with np.errstate(all="ignore"):
        assert_same([quotient + 0, rest], np.divmod((host + 1).T[::-3], host[:, 3]))
    run_on_host(np.negative, [x], [x])
    assert_same(x, -host)
    run_on_host(np.negative, [x[30:]], [xp.empty((0, 40), "f4", device=x.device)])


@both_patterns
def test_a_routine_may_raise(kind):
    x = xp.zeros((2, 2), "f4", device=queue_of(kind))
    with pytest.raises(np.linalg.LinAlgError):
        run_on_host(lambda a, _: np.linalg.inv(a), [x], [xp.empty_like(x)])
    assert float(x.sum()) == 0


def test_blocks_stay_in_the_pool_and_are_freed_with_it(shared):
    pool = xp.memory_pool(shared)
    x = xp.ones(1000, "f4", device=shared)
    y, seen = xp.empty_like(x), []
    assert is_in_place(x._engine)
    run_on_host(lambda a, b: seen.append(weakref.ref(a.base)), [x], [y])
    assert not any(map(x._engine.is_exposed, (x, y)))
    pool.clear()
    del x, y
    assert pool.idle_bytes == 2 * 4096
    pool.clear()
    gc.collect()
    assert seen[0]() is None


def test_products_take_memory_of_every_origin(shared):
    host = data("f4", (64, 64))
    frozen = host.copy()
    frozen.flags.writeable = False
    twice = cl.Buffer.copy_of(shared.context, np.concat([host * 0, host]))
    hidden = [MemFlags.HOST_NO_ACCESS, MemFlags.HOST_WRITE_ONLY]
    for x in (
        xp.asarray(frozen, device=shared, copy=False),
        xp.asarray(twice.sub_buffer(64 * 64, 64 * 64), device=shared).reshape(64, 64),
        *(
            xp.asarray(cl.Buffer.copy_of(shared.context, host, flags=flag), device=shared)
            for flag in hidden
        ),
    ):
        assert_same(x @ x.T, host @ host.T)


def test_a_product_refuses_memory_that_is_mapped(shared):
    x = xp.ones((64, 64), "f4", device=shared)
    x @ x
    with x.buffer.map(shared), pytest.raises(ValueError, match="mapped"):
        x @ x


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["i2", "u4", "f4", "i8", "f8"])
@pytest.mark.parametrize("shape", [(70_001,), (700, 101)], ids=str)
def test_sorts_on_the_host_are_stable(shared, dtype, shape, descending):
    needs_dtype(dtype)
    host = data(dtype, shape, wide=True)
    host[..., ::3] = data(dtype, shape)[..., ::3]
    if host.dtype.kind == "f":
        host[..., :12] = np.resize([0.0, -0.0, np.inf, -np.nan, -np.inf, np.nan], 12)
    assert_sorts(*both(shared, host), descending=descending)


def test_a_fused_call_runs_a_routine_each_time(shared):
    @xp.fuse
    def work(m, a):
        return m.sort((a + 1) @ a) * 2, m.argsort(a - 1, stable=True)

    for seed in range(3):
        assert_agree(work, both(shared, data("f4", (256, 256), seed)))
