"""An integrated GPU works in the host's arrays, between the maps that the specification demands.

On a CPU driver these tests watch the calls. On a discrete GPU, whose driver keeps a copy of such an
array, a missing map also gives wrong numbers.
"""

import os
import random
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl import proxy
from support import (
    Integrated,
    eventually,
    floats,
    isolated,
    kernels_for,
    needs_asynchrony,
    on_both_kinds,
)


class Mapping(Integrated):
    """Counts each buffer's maps, and notes every command that meets a mapped one."""

    def __init__(self):
        super().__init__()
        self.maps, self.arguments, self.faults = {}, {}, []

    def call(self, name, *arguments):
        result = super().call(name, *arguments)
        used = []
        if name == "clCreateBuffer":
            self.maps[result] = 0
        elif name in ("clEnqueueMapBuffer", "clEnqueueUnmapMemObject"):
            self.maps[arguments[1]] += 1 if "Map" in name else -1
            self.faults += [name] * (self.maps[arguments[1]] not in (0, 1))
        elif name == "clSetKernelArg" and not isinstance(arguments[3], bytes):
            self.arguments[arguments[0]] = arguments[3][0]
        elif name == "clEnqueueNDRangeKernel":
            used = [self.arguments.get(arguments[1])]
        elif name.startswith(("clEnqueueCopy", "clEnqueueFill")):
            used = [a for a in arguments[1:3] if isinstance(a, cl.raw.ffi.CData)]
        self.faults += [f"{name} while mapped" for memory in used if self.maps.get(memory)]
        return result

    def copies(self):
        return [name for name in self.counts if name[9:].startswith(("Read", "Write", "Copy"))]


def test_wrap_and_map_copy_nothing():
    queue = (driver := Mapping()).queue()
    add, host = kernels_for(queue.context)["add"], np.zeros(1000, np.float32)
    assert not queue.device.shares_host_memory
    wrapped, plain = cl.Buffer.wrap(queue.context, host), cl.Buffer.copy_of(queue.context, host)
    assert wrapped.host_ptr == host.ctypes.data
    for round_ in range(1, 4):
        host += 1
        add(queue, wrapped, 1, global_size=1000)
        with plain.map(queue) as view:
            assert view.ctypes.data == plain.host_ptr
            view += 1
        add(queue, plain, 1, global_size=1000)
        with plain.map(queue, "r") as view:
            assert set(view) == set(host) == {2 * round_}
    assert (driver.copies(), driver.faults) == ([], [])


@pytest.mark.parametrize("seed", range(int(os.environ.get("THOROUGH", 1)) * 4))
@pytest.mark.parametrize("out_of_order", [False, True])
def test_any_use_of_wrapped_arrays_agrees_with_numpy(seed, out_of_order):
    rng, queue = random.Random(seed), (driver := Mapping()).queue()
    context, add = queue.context, kernels_for(queue.context)["add"]
    try:
        queues = [queue, cl.Queue(context, out_of_order=out_of_order)]
    except cl.UnsupportedError as error:
        pytest.skip(str(error))
    host, model, plain = np.zeros(600, "f4"), np.zeros(600, "f4"), floats(context, *range(200))
    parts = [slice(0, 200), slice(100, 300), slice(400, 600)]
    wraps, last = [cl.Buffer.wrap(context, host[part]) for part in parts], None
    for step in range(120):
        at, other, action = rng.randrange(3), rng.randrange(3), rng.randrange(7)
        on, wrap, part = rng.choice(queues), wraps[at], parts[at]
        if action < 2:
            last = add.enqueue(
                on, wrap.new_ref() if action else wrap, 1, global_size=200, wait_for=last
            )
            model[part] += 1
        elif action == 2:
            last = wraps[other].enqueue_copy_to(on, wrap, wait_for=last)
            model[part] = model[parts[other]].copy()
        elif action == 3:
            last = plain.enqueue_read(on, host[part], wait_for=last)
            model[part] = range(200)
        elif action == 4:
            last = wrap.enqueue_fill(on, step, count=9, wait_for=last)
            model[part][:9] = step
        elif last:
            last.wait()
            assert_array_equal(host, model)
            host[step] = model[step] = -step
            if action == 5:
                wraps[at] = cl.Buffer.wrap(context, host[part])
    last.wait()
    assert_array_equal(host, model)
    assert not driver.faults


@on_both_kinds
def test_a_read_into_a_wrapped_array_is_seen_by_the_next_command(queue, kernels):
    needs_asynchrony()
    host, gate = np.zeros(4, np.float32), cl.UserEvent(queue.context)
    wrapped = cl.Buffer.wrap(queue.context, host)
    kernels["add"](queue, wrapped, 1, global_size=4, wait_for=[gate])
    floats(queue.context, 100, 100).enqueue_read(queue, host[:2])
    kernels["add"](queue, wrapped, 1, global_size=4)
    gate.complete()
    queue.finish()
    assert host.tolist() == [101, 101, 2, 2]


@isolated
def test_memory_outlives_its_users_and_no_longer():
    checker = proxy.LeakChecker(inner := Integrated())
    queue = cl.Queue(device=cl.platforms(checker)[0].devices()[inner.index])
    size = 1 << 20  # Large enough to be unmapped when freed.
    whole = cl.Buffer.copy_of(queue.context, np.ones(size, np.float32))
    parent = whole.sub_buffer(0, 64).associated_memobject
    with cl.Buffer.copy_of(queue.context, np.full(size, 2, np.float32)).map(queue) as view:
        kept = view[size // 2 :]
    alive = weakref.ref(host := np.zeros(size, np.float32))
    cl.Buffer.wrap(queue.context, host).fill(queue, 3)
    del whole, view, host
    queue.finish()
    litter = [np.full(size, -1, np.float32) for _ in range(4)]
    assert (parent.view("f4").read(queue).sum(), kept[-1], alive()) == (size, 2, None)
    del parent, kept, queue, litter
    eventually(lambda: not checker.live)


def test_arrays_work_there():
    a = xp.arange(1000, dtype=np.float32, device=Integrated().queue())
    assert float((a + a).max()) == 1998
