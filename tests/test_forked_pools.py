"""What is sent to a forked pool gives the caller `ForkError`, and never a hang."""

import os

import pytest

from support import script

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")

START = """
import concurrent.futures, functools, multiprocessing, operator, pickle
import numpy as np, cffi_cl as cl, cffi_cl.array as xp

fork = multiprocessing.get_context("fork")
queue = xp.default_device()
x, rng = xp.ones(4, "f4"), xp.random.default_rng(1)
program = cl.Program(queue.context, "kernel void k(global float *x) { x[0] = 2; }")
highest = xp.ReductionKernel("max(a, b)", neutral="0", dtype=np.float32)

def refused(wait):
    try:
        result = wait(20)
    except cl.ForkError as error:
        assert "spawn" in str(error)
    else:
        raise AssertionError(result)

def same(thing): return thing
def nested(things): return float(things["a"][0].sum())
def is_array(thing): return isinstance(thing, xp.Array)
def keep(thing): globals()["kept"] = thing
def use_kept(): return kept.get()
def doubled(x): return (2 * x).get()
def launch(kernel): kernel(queue, x, global_size=1)
"""
TASKS = """
tasks = [
    (doubled, x), (len, x), (float, x[0]), (np.asarray, x), (np.sin, x), (np.sum, x), (str, x),
    (xp.sum, x), (is_array, x), (operator.add, np.ones(4), x), (operator.eq, x, x), (x.get,),
    (nested, {"a": (x,), "b": {queue, queue.device}, program: 1}),
    (rng.random, 2), (operator.getitem, program, "k"), (launch, program["k"]),
    (functools.partial(program["k"], queue, global_size=1), x), (highest, x),
    (highest, np.ones(2, "f4")), (queue.finish,), (cl.Buffer, queue.context, 4),
    (cl.Context, queue.device), (queue.device.platform.unload_compiler,),
]
"""


@pytest.mark.parametrize("earlier", ["", "pickle.loads(pickle.dumps(tasks))"])
def test_every_kind_raises_in_the_caller_and_the_pool_goes_on(earlier):
    script(
        f"""{START}{TASKS}{earlier}
with fork.Pool(1) as pool:
    for function, *arguments in tasks:
        refused(pool.apply_async(function, arguments).get)
    refused(pool.map_async(doubled, [x, x]).get)
    assert pool.apply_async(same, [x]).get(20).tolist() == [1] * 4
with concurrent.futures.ProcessPoolExecutor(1, fork) as executor:
    for task in tasks:
        refused(executor.submit(*task).result)
assert doubled(x).tolist() == [2] * 4
"""
    )


def test_what_an_initializer_keeps_or_uses():
    script(
        f"""{START}
with fork.Pool(1, keep, [x]) as pool:
    refused(pool.apply_async(use_kept).get)
    assert pool.apply_async(same, [3]).get(20) == 3
for start in ((doubled, [x]), (cl.Queue, [])):
    with fork.Pool(1, *start) as pool:
        refused(pool.apply_async(same, [3]).get)
        refused(pool.map_async(same, [3, 4]).get)
        pool.close()
        pool.join()
with concurrent.futures.ProcessPoolExecutor(1, fork, keep, [x]) as executor:
    refused(executor.submit(use_kept).result)
"""
    )
