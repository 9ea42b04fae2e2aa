"""Sub-devices together with other features. PoCL knows them only in places."""

import gc

import numpy as np
import pytest

import cffi_cl as cl
from support import floats, isolated, keep_busy, kernels_for, supported


def parts():
    return supported(cl.select_device().partition, equally=1)[:2]


@isolated
def test_they_last_as_long_as_anything_of_their_context():
    for _ in range(4):
        queue = cl.Queue(cl.Context(parts()))
        event = keep_busy(queue, kernels_for(queue.context), 0.02)
        del queue
        gc.collect()
        others = [np.ones(n) for n in range(50, 300)]  # To reuse what has been freed.
        event.wait()
        assert event.done
        del event, others


@isolated
def test_programs_pass_through_handles_and_binaries():
    context = cl.Context(parts())
    queue, program = cl.Queue(context, context.devices[-1]), kernels_for(context)
    adopted = cl.Program.from_int_ptr(program.int_ptr)
    assert adopted.context.devices == context.devices
    x = floats(context, 1)
    for copy in (adopted, cl.Program.from_unchecked_binaries(context, program.unchecked_binaries)):
        copy["add"](queue, x, np.float32(1), global_size=1)
    assert x.read(queue).tolist() == [3]


@isolated
def test_image_commands_and_nesting_work_or_are_refused():
    part = parts()[0]
    queue = cl.Queue(device=part)
    image = cl.Image(queue.context, (2, 2))
    if "weak_sub_devices" not in part.quirks:
        image.fill(queue, 3)
        assert image.read(queue).tolist() == [[3, 3], [3, 3]]
        return
    with cl.Recording(queue) as recording:
        for attempt in (
            lambda: image.read(queue),
            lambda: image.fill(queue, 3),
            lambda: image.fill(recording, 3),
            lambda: part.partition(equally=1),
        ):
            with pytest.raises(cl.UnsupportedError, match="sub-device"):
                attempt()
