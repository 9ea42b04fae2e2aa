"""Any order of creating, using and dropping buffers agrees with a NumPy model."""

import gc

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

import cffi_cl as cl
from support import driver, on_both_kinds

picks = st.integers(0, 99)
has_buffers = precondition(lambda self: self.pairs)


class Machine(RuleBasedStateMachine):
    def __init__(self, context, kernels):
        super().__init__()
        self.context, self.kernels = context, kernels
        self.queue = cl.Queue(context)
        self.unit = context.devices[0].mem_base_addr_align // 32
        self.pairs = []
        self.hosts = []
        self.gate = None
        self.stale_views = []

    def pick(self, index):
        return self.pairs[index % len(self.pairs)]

    def numbers(self, units):
        return np.arange(units * self.unit, dtype=np.float32) + len(self.pairs)

    @rule(units=st.integers(0, 3))
    def create(self, units):
        model = self.numbers(units)
        self.pairs.append((cl.Buffer.copy_of(self.context, model), model))

    @rule(units=st.integers(0, 3), keep=st.booleans())
    def wrap(self, units, keep):
        host, model = self.numbers(units), self.numbers(units)
        self.pairs.append((cl.Buffer.wrap(self.context, host), model))
        self.hosts += [(host, model)] * keep

    @has_buffers
    @rule(index=picks, start=st.integers(0, 2), count=st.integers(0, 200))
    def slice(self, index, start, count):
        buffer, model = self.pick(index)
        start = min(start, model.size // self.unit) * self.unit
        part = model[start : start + count]
        self.pairs.append((buffer.sub_buffer(start, part.size), part))

    @has_buffers
    @rule(index=picks, bound=st.booleans())
    def launch(self, index, bound):
        buffer, model = self.pick(index)
        if bound:
            self.kernels["add"].bind(buffer, 1, global_size=model.size)(self.queue)
        else:
            self.kernels["add"](self.queue, buffer, 1, global_size=model.size)
        model += 1

    @has_buffers
    @rule(index=picks, other=picks)
    def copy(self, index, other):
        (source, theirs), (dest, ours) = self.pick(index), self.pick(other)
        count = min(theirs.size, ours.size)
        source.copy_to(self.queue, dest, dest_start=ours.size - count, count=count)
        ours[ours.size - count :] = theirs[:count]

    @has_buffers
    @rule(index=picks, value=picks)
    def map(self, index, value):
        self.open_gate()
        buffer, model = self.pick(index)
        with buffer.map(self.queue) as view:
            np.testing.assert_array_equal(view, model)
            view[::3] = model[::3] = value
        self.stale_views.append(view)

    @precondition(lambda self: not self.gate and driver() != "Oclgrind")
    @rule()
    def close_gate(self):
        self.gate = cl.UserEvent(self.context)
        self.queue.enqueue_barrier(wait_for=[self.gate])

    @rule()
    def open_gate(self):
        if self.gate:
            self.gate.complete()
        self.gate = None

    @has_buffers
    @rule(index=picks, close=st.booleans())
    def drop(self, index, close):
        buffer, _ = self.pairs.pop(index % len(self.pairs))
        if close:
            buffer.close()

    @rule()
    def collect(self):
        gc.collect(0)

    def teardown(self):
        self.open_gate()
        self.queue.finish(timeout=30)
        for buffer, model in self.pairs:
            np.testing.assert_array_equal(buffer.read(self.queue), model)
        for host, model in self.hosts:
            np.testing.assert_array_equal(host, model)
        self.pairs.clear()
        assert all(np.isfinite(view).all() for view in self.stale_views)


@on_both_kinds
def test_buffers_agree_with_numpy(context, kernels):
    run_state_machine_as_test(
        lambda: Machine(context, kernels), settings=settings(stateful_step_count=40)
    )
