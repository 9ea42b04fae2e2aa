"""Large commands are cut up. Here the limits are small, and a driver refuses what is over them."""

import math
import random

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl import raw
from cffi_cl._memory import region
from cffi_cl._memory.commands import splitting
from support import Discrete, Forward, needs, supported

MOST, REACH = 128, 256


def is_fit_rectangle(first, second, size, row, pitch, other_row, other_pitch):
    numbers = [*first[0:3], *second[0:3], row, other_row, pitch // row, other_pitch // other_row]
    return max(numbers) < REACH and math.prod(size[0:3]) <= MOST


class Narrow(Forward):
    rules = {
        "clEnqueueFillBuffer": lambda a: a[5] <= MOST and a[4] + a[5] <= REACH,
        "clEnqueueSVMMemFill": lambda a: a[4] <= MOST,
        "clEnqueueFillImage": lambda a: math.prod(a[4][0:3]) * 4 <= MOST,
        "clEnqueueCopyImage": lambda a: False,
        "clEnqueueCopyBufferRect": lambda a: is_fit_rectangle(*a[3:10]),
        "clEnqueueReadBufferRect": lambda a: is_fit_rectangle(*a[3:10]),
        "clEnqueueWriteBufferRect": lambda a: is_fit_rectangle(*a[3:10]),
    }

    def call(self, name, *arguments):
        if name in self.rules and not self.rules[name](arguments):
            return raw.CL_INVALID_VALUE
        return super().call(name, *arguments)


@pytest.fixture
def queue(monkeypatch):
    monkeypatch.setattr(splitting, "MOST_BYTES", MOST)
    monkeypatch.setattr(splitting, "REACH", REACH)
    region._few_rectangles.cache_clear()
    with Narrow().queue() as queue:
        yield queue
        queue.finish()
    region._few_rectangles.cache_clear()


def noise(shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@pytest.mark.parametrize("size", [1, 2, 3, 16, 128, 200, 256])
def test_fills(queue, size):
    pattern = noise(size)
    for start in (0, 1, 128, REACH - 1, REACH, 1000):
        for count in (size, 3 * size, 200_000 // size * size):
            host = noise(start + count + 9)
            buffer = cl.Buffer.copy_of(queue.context, host).view(None)
            buffer.fill(queue, pattern.tobytes(), start=start, count=count)
            host[start : start + count] = np.tile(pattern, count // size)
            assert np.array_equal(buffer.read(queue), host), (start, count)


def test_a_pattern_beyond_reach_is_refused(queue):
    with pytest.raises(ValueError, match="use write"):
        cl.Buffer(queue.context, 600).fill(queue, noise(300).tobytes())


def test_a_recorded_fill_keeps_its_seed(queue):
    buffer = cl.Buffer(queue.context, 1000, np.int32)
    with cl.Recording(queue) as recording:
        buffer.fill(recording, 7, start=500)
        buffer.fill(recording, 8, count=500)
    for _ in range(2):
        buffer.fill(queue, 0, start=500)
        recording(queue)
        assert buffer.read(queue).tolist() == [8] * 500 + [7] * 500


def test_a_fill_of_shared_memory(queue):
    shared = supported(cl.svm_empty, queue.context, 1000, np.int32)
    shared[:] = 0
    cl.enqueue_svm_fill(queue, shared[:999], 7).wait()
    assert shared.tolist() == [7] * 999 + [0]


@pytest.mark.parametrize("shape", [(70,), (5, 70), (20, 9), (7, 5, 6), (3, 9, 8)])
def test_fills_of_images(queue, shape):
    host = np.zeros(shape, np.float32)
    image = supported(cl.Image.copy_of, queue.context, host, dimensions=len(shape))
    image.fill(queue, 7, region=(part := (np.s_[1:-1],) * len(shape)))
    host[part] = 7
    assert np.array_equal(image.read(queue), host)


def test_a_fill_of_an_image_over_a_buffer(queue):
    buffer = cl.Buffer.copy_of(queue.context, np.zeros(300, np.float32))
    supported(cl.Image.from_buffer, buffer).fill(queue, 7, region=np.s_[100:-1])
    assert buffer.read(queue).tolist() == [0] * 100 + [7] * 199 + [0]


def test_a_copy_between_arrays_of_images(queue):
    host = noise((5, 6, 7, 4))
    source = supported(cl.Image.copy_of, queue.context, host, array=True)
    source.copy_to(queue, dest := cl.Image(queue.context, host.shape, host.dtype, array=True))
    assert np.array_equal(dest.read(queue), host)


@pytest.mark.parametrize(
    "shape", [(999,), (3, 700), (40, 50), (900, 2), (600, 2, 2), (3, 300, 2), (4, 3, 300), (9,) * 4]
)
def test_rectangles(queue, shape):
    rng, host = random.Random(0), noise(shape)
    buffer = cl.Buffer.copy_of(queue.context, host)
    for turn in range(25):
        starts = [rng.randrange(n) for n in shape]
        index = tuple(
            slice(start, rng.randint(start + 1, n), rng.choice([1, 1, 2]))
            for start, n in zip(starts, shape, strict=True)
        )
        assert np.array_equal(buffer[index].read(queue), host[index]), index
        other = cl.Buffer.copy_of(queue.context, expected := np.zeros_like(host))
        buffer[index].copy_to(queue, other[index])
        expected[index] = host[index]
        assert np.array_equal(other.read(queue), expected), index
        host[index] = turn
        buffer[index].fill(queue, turn)
        assert np.array_equal(buffer.read(queue), host), index
        host[index] = noise(host[index].shape)
        buffer[index].write(queue, host[index])
        assert np.array_equal(buffer.read(queue), host), index


def test_rows_that_are_far_apart_on_the_host(queue):
    host = np.zeros((3, 700), np.uint8)
    cl.Buffer.copy_of(queue.context, noise((3, 5)))[...].read(queue, host[:, :5])
    assert np.array_equal(host[:, :5], noise((3, 5)))
    assert not host[:, 5:].any()


class CountsInInts(Discrete):
    """Like NVIDIA's driver, as far as the library can tell. It notes launches, and runs none."""

    extra_quirks = frozenset(["int_launch_sizes", "narrow_global_size"])

    def clEnqueueNDRangeKernel(self, queue, kernel, dimensions, offsets, sizes, groups, *waiting):
        self.groups = list(groups[0:dimensions]) if groups else None
        return self.inner.clEnqueueMarkerWithWaitList(queue, *waiting)


def test_launches_whose_ids_would_be_wrong_are_refused():
    queue = (driver := CountsInInts()).queue()
    needs(queue.device.address_bits == 64, "64-bit addresses")
    kernel = cl.Program(queue.context, "kernel void idle(int unused) {}")["idle"]
    for size, group, offset in [
        (2**31, 1, None),
        (2**31 + 11, None, None),  # A prime.
        ((1, 2**31 + 1), None, None),
        ((1, 1, 2), None, (0, 0, 2**31 - 1)),
        (1, None, 2**31),
    ]:
        with pytest.raises(cl.UnsupportedError, match=r"end at 2\^31"):
            kernel(queue, 0, global_size=size, local_size=group, global_offset=offset)
    kernel(queue, 0, global_size=(3**21, 2))
    assert driver.groups[0] >= 81
    kernel(queue, 0, global_size=(2**31 - 1, 2**31), global_offset=(5, 0))
    assert driver.groups is None


def test_the_global_size_that_nvidias_compiler_is_given():
    class Compiles(Discrete):
        extra_quirks = CountsInInts.extra_quirks

    queue = Compiles().queue()
    source = """kernel void sizes(global ulong *out) {
        #ifdef get_global_size
        int axis = 0;
        out[0] = get_global_size(axis++);
        out[1] = get_global_size(axis++);
        out[2] = get_global_size(axis++);
        #endif
    }"""
    out = cl.Buffer.copy_of(queue.context, np.zeros(3, np.uint64))
    cl.Program(queue.context, source)["sizes"](queue, out, global_size=(6, 4), local_size=(2, 1))
    assert out.read(queue).tolist() == [6, 4, 1]
