"""Notebooks, PyOpenCL, and the host's data from other libraries."""

import array
import mmap
import pydoc

import numpy as np
import PIL.Image
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from support import isolated, needs_pyopencl

DOUBLE = "kernel void twice(global float *x) { x[get_global_id(0)] *= GAIN; }"


@isolated
def test_a_cell_defines_its_kernels():
    pytest.importorskip("IPython")
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.utils.capture import capture_output

    shell = InteractiveShell.instance()

    def cell(text):
        with capture_output() as output:
            shell.run_cell(text)
        return output.stdout + output.stderr

    cell("%load_ext cffi_cl\nimport cffi_cl as cl, cffi_cl.array as xp")
    assert "twice(global float *x)" in cell(f'%%opencl -D "GAIN=(1 + 1)" -cl-std=CL1.2\n{DOUBLE}')
    cell("x = xp.ones(2, 'f4'); twice(queue, x, global_size=2); other = cl.Queue()")
    assert shell.user_ns["x"].tolist() == [2, 2]
    cell(f"%%opencl --queue other --program kept -DGAIN=3\n{DOUBLE}")
    assert shell.user_ns["kept"]["twice"].context == shell.user_ns["other"].context
    for text, cause in (
        (f"%%opencl\n{DOUBLE}", ":2:"),
        ("%%opencl --queue x\n;", "not a cl.Queue"),
    ):
        message = cell(text)
        assert (cause in message, "Traceback" in message) == (True, False), message


def test_help_and_reprs_say_what_an_object_is(queue):
    kernel = cl.Program(queue.context, DOUBLE, defines={"GAIN": 2})["twice"]
    assert "kernel void twice(global float *x)" in pydoc.render_doc(kernel)
    buffer = cl.Buffer(queue.context, (2, 3), np.float32)
    with queue.profile() as profile:
        event = kernel.enqueue(queue, buffer, global_size=6)
    for thing, words in (
        (kernel, "twice(global float *x)"),
        (buffer, "float32 (2, 3)"),
        (queue, queue.device.name),
        (event, "COMPLETE"),
        (profile, "twice"),
        (xp.empty((3, 0), np.int8, device=queue), "shape=(3, 0), dtype=int8"),
    ):
        assert words in repr(thing)


@isolated
def test_a_program_moves_over_from_pyopencl_piece_by_piece():
    needs_pyopencl()
    import pyopencl as peer
    import pyopencl.array

    def ours(kind, theirs):
        return kind.from_int_ptr(theirs.int_ptr)

    theirs = ours  # The two libraries spell it alike.
    their_queue = peer.CommandQueue(peer.Context([theirs(peer.Device, cl.select_device())]))
    queue = ours(cl.Queue, their_queue)
    assert theirs(peer.Context, queue.context) == their_queue.context
    assert theirs(peer.Platform, queue.device.platform) == their_queue.device.platform

    their_array = pyopencl.array.to_device(their_queue, np.ones(4, np.float32))
    buffer = ours(cl.Buffer, their_array.data).view(np.float32)
    built = peer.Program(their_queue.context, DOUBLE).build(["-DGAIN=2", "-cl-kernel-arg-info"])
    event = ours(cl.Kernel, built.twice).enqueue(queue, buffer, global_size=4)
    theirs(peer.Event, event).wait()
    assert their_array.get().tolist() == [2] * 4

    x = xp.asarray(buffer, device=queue) + 1
    program = cl.Program(queue.context, DOUBLE, defines={"GAIN": 5})
    their_kernel = theirs(peer.Kernel, program["twice"])
    their_event = their_kernel(their_queue, (4,), None, theirs(peer.Buffer, x.buffer))
    del program, their_array, buffer
    assert x.buffer.read(queue, wait_for=[ours(cl.Event, their_event)]).tolist() == [15] * 4

    image = cl.Image.copy_of(queue.context, np.ones((2, 3, 4), np.float32))
    their_image = theirs(peer.Image, image)
    assert (their_image.shape, ours(cl.Image, their_image).read(queue).sum()) == ((3, 2), 24)


class Tensor:
    """Speaks DLPack and nothing else."""

    def __init__(self, host):
        self.__dlpack__, self.__dlpack_device__ = host.__dlpack__, host.__dlpack_device__


@pytest.mark.parametrize("kind", ["bytes", "array", "mmap", "Pillow", "DLPack"])
def test_the_hosts_data_from_anywhere(queue, kind):
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    memory = mmap.mmap(-1, 24)
    memory[:] = pixels.tobytes()
    host, expected = {
        "bytes": (pixels.tobytes(), pixels.ravel()),
        "array": (array.array("h", [1, -2]), np.array([1, -2], np.int16)),
        "mmap": (memory, pixels.ravel()),
        "Pillow": (PIL.Image.fromarray(pixels), pixels),
        "DLPack": (Tensor(pixels), pixels),
    }[kind]
    buffers = [make(queue.context, host) for make in (cl.Buffer.copy_of, cl.Buffer.wrap)]
    for got in (*(b.read(queue) for b in buffers), xp.asarray(host, device=queue).get()):
        np.testing.assert_array_equal(got, expected, strict=True)
