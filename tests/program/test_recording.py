import numpy as np
import pytest

import cffi_cl as cl
from support import floats, isolated, needs_asynchrony, on_both_kinds, scaled


@on_both_kinds
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_replay_gives_what_the_commands_give(queue, kernels, wrapped):
    context, host = queue.context, np.array([1, 2], np.float32)
    x = (cl.Buffer.wrap if wrapped else cl.Buffer.copy_of)(context, host)
    y = cl.Buffer(context, 4, np.float32)
    with cl.Recording(queue) as recording:
        kernels["scale"](recording, x, x, 2, global_size=2)
        y.fill(recording, 7)
        x.copy_to(recording, y, dest_start=1, count=2)
        kernels["scale"](recording, x, floats(context, 0), 0, global_size=0)
        kernels["add"].bind(x, 1, global_size=2)(recording)
        y[::3].copy_to(recording, floats(context, 0, 0))
    assert x.read(queue).tolist() == [1, 2]
    recording(queue)
    recording(queue)
    other = cl.Queue(context)
    recording.enqueue(other, wait_for=[recording.enqueue(queue)]).wait()
    assert (x.read(queue).tolist(), y.read(queue).tolist()) == ([31, 47], [7, 30, 46, 7])


def test_a_command_buffer_is_used_where_its_signatures_are_the_headers(queue, kernels):
    device = queue.device
    versions = device.extensions_with_version if device.opencl_version >= (3, 0) else ()
    version = next((e.version for e in versions if e.name == "cl_khr_command_buffer"), 0)
    x = floats(queue.context, 0)
    with cl.Recording(queue) as recording:
        for _ in range(10):
            kernels["add"](recording, x, 1, global_size=1)
    assert recording.is_native == (version >= cl.Version.of(0, 9, 5))
    for _ in range(scaled(200)):
        recording(queue)
    del recording
    assert x.read(queue).tolist() == [10 * scaled(200)]


@isolated
def test_a_replay_outlives_its_dropped_recording(queue, kernels):
    needs_asynchrony()
    size, gate = 1 << 20, cl.UserEvent(queue.context)
    out = cl.Buffer(queue.context, size, np.float32)
    with cl.Recording(queue) as recording:
        x = cl.Buffer.copy_of(queue.context, np.ones(size, np.float32))
        kernels["scale"](recording, out, x, 3, global_size=size)
    recording(queue, wait_for=[gate])
    del recording, x
    gate.complete()
    assert (out.read(queue) == 3).all()


def test_misuse_is_explained(queue):
    x = floats(queue.context, 0)
    with cl.Recording(queue) as recording:
        with pytest.raises(ValueError, match="after its `with` block"):
            recording(queue)
        with pytest.raises(TypeError, match="must be a Queue, not Recording"):
            x.read(recording)
        with pytest.raises(TypeError, match="give them to the replay"):
            x.fill(recording, 1, wait_for=[queue.enqueue_marker()])
    with pytest.raises(ValueError, match="has ended"):
        x.fill(recording, 1)
    recording.enqueue(queue).wait()


def test_a_recording_whose_block_raised_is_not_replayed(queue):
    x = cl.Buffer(queue.context, 1, np.float32)
    with pytest.raises(TypeError), cl.Recording(queue) as step:
        x.fill(step, 1)
        x.fill(step, "2")
    with pytest.raises(ValueError, match="block raised"):
        step(queue)
