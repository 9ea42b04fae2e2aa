"""Commands of 2^31 bytes and of more than 2^32, where a driver's 32-bit arithmetic would show.

Each case runs in a process of its own with a time limit, on a device with enough memory of its
own. With CFFI_CL_TEST_EDGE=65536 in place of 2^31 they run anywhere, to debug the cases themselves.
"""

import contextlib
import math

import numpy as np

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl.enums import MemFlags
from large_trials import EDGE, MARKS, PERIOD, between, large, marked, marks, raw
from support import needs, supported

PAST = 2 * EDGE + 3 * 4096
SIZES = {"2^31": EDGE, "past 2^32": PAST}


# Buffers


@large(SIZES)
def test_fills(trial, n):
    buffer = cl.Buffer(trial.context, n + 8192, np.uint8).view(None)
    for size in (1, 2, 4, 8, 16, 32, 64, 128, 256, 3):
        start, count = 4096 * (size > 1), n - n % size
        trial.stamp(buffer, "MARK(i)")
        buffer.fill(trial.queue, bytes(range(size)), start=start, count=count)
        expected = between(start, count, f"(i - {start}) % {size}", "MARK(i)")
        trial.on_device(f"a pattern of {size}", buffer, expected)
    trial.stamp(buffer, "MARK(i)")
    with cl.Recording(trial.queue) as recording:
        buffer.fill(recording, 7, start=1, count=n)
    recording(trial.queue)
    trial.on_device("a recorded fill", buffer, between(1, n, 7, "MARK(i)"))


@large(SIZES)
def test_copies(trial, n):
    source, dest = trial.buffer(n + 8, "MARK(i)"), trial.buffer(n + 8)
    source.copy_to(trial.queue, dest, count=n)
    trial.on_device("an aligned copy", dest, between(0, n, "MARK(i)"))
    trial.stamp(dest, "0")
    source.copy_to(trial.queue, dest, source_start=3, dest_start=5, count=n)
    trial.on_device("an unaligned copy", dest, between(5, n, "MARK(i - 2)"))
    dest.close()
    trial.queue.finish()
    source.copy_to(trial.queue, source, dest_start=5, count=n)
    trial.on_device("an overlapping copy", source, between(5, n, "MARK(i - 5)", "MARK(i)"))


@large({"2^31": EDGE - 512, "2^32": 2 * EDGE - 512, "past 2^32": 2 * EDGE + 4096})
def test_small_commands_at_large_offsets(trial, at):
    queue, buffer = trial.queue, trial.buffer(PAST, "MARK(i)")
    trial.on_host("read", buffer.read(queue, start=at, count=1024), shift=at)
    buffer.copy_to(queue, small := trial.buffer(1024), source_start=at, count=1024)
    trial.on_host("copy from", small.read(queue), shift=at)
    with buffer.map(queue, "r", start=at, count=1024) as view:
        trial.on_host("map", view, shift=at)
    with buffer.open(queue) as stream:
        stream.seek(at)
        trial.on_host("stream", np.frombuffer(stream.read(1024), np.uint8), shift=at)
    small.fill(queue, 7)
    sevens, part = np.full(1024, 7, np.uint8), buffer.sub_buffer(at, 1024)
    overlapping = buffer.sub_buffer(at, 2048)
    for what, command in {
        "fill": lambda: buffer.fill(queue, 7, start=at, count=1024),
        "write": lambda: buffer.write(queue, sevens, start=at),
        "copy to": lambda: small.copy_to(queue, buffer, dest_start=at, count=1024),
        "region write": lambda: buffer[at : at + 1024].write(queue, sevens),
        "region fill": lambda: buffer[at : at + 1024].fill(queue, 7),
        "sub-buffer fill": lambda: part.fill(queue, 7),
        "sub-buffer write": lambda: part.write(queue, sevens),
        "sub-buffer launch": lambda: trial.stamp(part, "7"),
        "overlapping sub-buffer fill": lambda: overlapping.fill(queue, 7, count=1024),
    }.items():
        trial.stamp(buffer, "MARK(i)")
        command()
        trial.on_device(what, buffer, between(at, 1024, 7, "MARK(i)"))


@large(SIZES)
def test_sub_buffers(trial, n):
    buffer = trial.buffer(n + 8192, "MARK(i)")
    part = buffer.sub_buffer(4096, n)
    trial.on_device("launch", part, "MARK(i + 4096)")
    part.fill(trial.queue, 7)
    trial.on_device("fill", buffer, between(4096, n, 7, "MARK(i)"))
    trial.stamp(buffer.sub_buffer(0, n), "9")
    trial.on_device("an overlapping one", buffer, between(0, n, 9, between(n, 4096, 7, "MARK(i)")))


def transfer(trial, host, write, read):
    buffer = trial.buffer(host.size + 8)
    write(buffer, trial.queue, marked(host), start=3)
    trial.on_device("write", buffer, between(3, host.size, "MARK(i - 3)"))
    trial.stamp(buffer, "MARK(i)")
    read(buffer, trial.queue, host, start=5, count=host.size)
    trial.queue.finish()
    trial.on_host("read", host, shift=5)


@large(SIZES)
def test_staged_transfers(trial, n):
    transfer(trial, np.empty(n, np.uint8), cl.Buffer.write, cl.Buffer.read)


@large(SIZES)
def test_pageable_transfers(trial, n):
    transfer(trial, np.empty(n, np.uint8), cl.Buffer.enqueue_write, cl.Buffer.enqueue_read)


@large(SIZES)
def test_pinned_transfers(trial, n):
    transfer(trial, cl.pinned_empty(trial.context, n, np.uint8), cl.Buffer.write, cl.Buffer.read)


@large(SIZES)
def test_map_and_stream(trial, n):
    buffer = trial.buffer(n, "MARK(i + 1)")
    with buffer.map(trial.queue) as view:
        trial.on_host("map", view, shift=1)
        marked(view)
    del view
    trial.on_device("unmap", buffer, "MARK(i)")
    with buffer.open(trial.queue) as stream:
        trial.equal("the bytes read", stream.readinto(host := np.empty(n, np.uint8)), n)
        trial.on_host("stream read", host)
        stream.seek(1)
        stream.write(host[:-1])
    trial.on_device("stream write", buffer, "MARK(max(i - 1, 0L))")


@large(SIZES)
def test_copy_of_and_wrap(trial, n):
    host = marks(n)
    for what, flags in (("copy_of", 0), ("copy_of by the driver", MemFlags.HOST_NO_ACCESS)):
        with cl.Buffer.copy_of(trial.context, host, flags=flags) as buffer:
            trial.on_device(what, buffer, "MARK(i)")
    trial.stamp(cl.Buffer.wrap(trial.context, host), "MARK(i + 1) + bytes[i] - MARK(i)")
    trial.queue.finish()
    trial.on_host("wrap", host, shift=1)


# Rectangles

ROWS = 2 * EDGE // 4096
RECTANGLES = {
    "one row of 2^31": ((EDGE + 8,), np.s_[3:-5,]),
    "one row past 2^32": ((PAST,), np.s_[3:-5,]),
    "rows of 2^31": ((2, EDGE + 8), np.s_[:, 3:-5]),
    "huge rows past 2^32": ((2, PAST), np.s_[:, 3:-5]),
    "2^31 in all": ((ROWS // 2 + 2, 4104), np.s_[1:-1, 3:-5]),
    "past 2^32 in all": ((ROWS + 5, 4104), np.s_[1:-1, 3:-5]),
    "slices past 2^32 in all": ((ROWS // 64 + 5, 66, 4104), np.s_[1:-1, 1:-1, 3:-5]),
    "2^31 rows": ((EDGE + 1, 2), np.s_[:-1, :1]),
    "huge count of rows": ((PAST, 2), np.s_[:-1, :1]),
    "many slices": ((PAST // 64, 4, 16), np.s_[:-1, 1:, 1:]),
    "row pitch below 2^31": ((3, EDGE - 8), np.s_[:, 3:100]),
    "row pitch of 2^31": ((3, EDGE), np.s_[:, 3:100]),
    "row pitch past 2^32": ((2, PAST), np.s_[:, :100]),
    "slice pitch of 2^31": ((3, ROWS // 2, 4096), np.s_[:, 1:4, 3:100]),
    "slice pitch past 2^32": ((2, ROWS + 1, 4096), np.s_[:, :4, :100]),
    "origin past 2^32": ((ROWS + 9, 4096), np.s_[-5:-1, 3:100]),
    "origin past 2^32 rows": ((PAST, 2), np.s_[-500:-1, :1]),
    "origin past 2^32 rows, in slices": ((PAST // 8, 4, 2), np.s_[-500:-1, 1:, :1]),
    "origin past 2^31 slices": ((PAST // 2, 2, 2), np.s_[-1:, :, :1]),
    "origin past 2^31 in a row": ((3, EDGE + 4096), np.s_[:2, -100:-3]),
}


@large(RECTANGLES)
def test_rectangles(trial, case):
    shape, index = case
    inside, place = "1", "0"
    for axis, part in enumerate(index):
        taken = range(shape[axis])[part]
        at = f"(i / {math.prod(shape[axis + 1 :])}L % {shape[axis]}L - {taken.start}L)"
        inside += f" && {at} >= 0 && {at} < {len(taken)}L"
        place = f"({place} * {len(taken)}L + {at})"
    queue, buffer = trial.queue, trial.buffer(shape)
    region = buffer[index]
    region.fill(queue, 7)
    trial.on_device("fill", buffer, f"{inside} ? 7 : 0")
    packed, expected = trial.buffer(region.shape, "MARK(i)"), f"{inside} ? MARK({place}) : 0"
    packed[...].copy_to(queue, region)
    trial.on_device("copy to", buffer, expected)
    trial.stamp(buffer, expected)
    region.copy_to(queue, trial.stamp(packed, "0"))
    trial.on_device("copy from", packed, "MARK(i)")
    packed.close()
    if math.prod(region.shape[:-1]) > max(EDGE // 8, 1 << 20):
        return  # To or from the host, so many rows are too slow to try.
    trial.on_host("read", host := region.read(queue))
    trial.stamp(buffer, "0")
    region.write(queue, marked(host))
    trial.on_device("write", buffer, expected)


@large(SIZES)
def test_rectangles_of_a_host_array(trial, n):
    host = np.zeros((2, n), np.uint8)[:, :100]
    buffer = trial.buffer(host.shape, "MARK(i)")
    buffer[...].read(trial.queue, host)
    trial.on_host("read", host.copy())
    trial.stamp(buffer, "0")[...].write(trial.queue, host)
    trial.on_device("write", buffer, "MARK(i)")


# Shared memory


def coarse(trial, n):
    return supported(cl.svm_empty, trial.context, n, np.uint8, fine=False)


@large(SIZES)
def test_svm_fills_and_launches(trial, n):
    shared = marked(coarse(trial, n + 128))
    trial.on_device("the host's writes", shared, "MARK(i)")
    for size in (1, 8):
        pattern = np.arange(1, size + 1, dtype=np.uint8)
        cl.enqueue_svm_fill(trial.queue, shared[:n].reshape(-1, size), pattern).wait()
        trial.on_host(f"a pattern of {size}", shared[:n], pattern)
        trial.on_host("what follows it", shared[n:], shift=n)
    trial.stamp(shared, "MARK(i + 1)")
    trial.queue.finish()
    trial.on_host("a kernel's writes", shared, shift=1)


@large(SIZES)
def test_svm_copies(trial, n):
    first, second, host = coarse(trial, n), coarse(trial, n), marks(n)
    cl.svm_copy(trial.queue, first, host)
    trial.on_host("from the host", first)
    cl.svm_copy(trial.queue, second, trial.stamp(first, "MARK(i + 1)"))
    trial.on_host("between two", second, shift=1)
    cl.svm_copy(trial.queue, host, first)
    trial.on_host("to the host", host, shift=1)


# Images

SIDE = math.isqrt(EDGE // 8)
IMAGES = {
    "2D of 2^31": ((SIDE // 2, SIDE, 4), np.uint32, {}),
    "2D past 2^32": ((SIDE + 3, SIDE, 4), np.uint32, {}),
    "3D of 2^31 pixels": ((8, SIDE, SIDE, 1), np.uint8, {}),
    "3D past 2^32 pixels": ((17, SIDE, SIDE, 1), np.uint8, {}),
    "layers past 2^32": ((17, SIDE // 2, SIDE // 2, 4), np.uint8, {"array": True}),
}


@large(IMAGES)
def test_images(trial, case):
    shape, dtype, options = case
    queue = trial.queue
    image = supported(cl.Image, trial.context, shape, dtype, normalized=False, **options)
    buffer = trial.buffer(image.shape, "0", dtype)
    image.write(queue, host := marks(image.shape, dtype))
    image.copy_to(queue, buffer)
    trial.on_device("write, and copy to a buffer", buffer, "MARK(i)")
    trial.on_host("write, and read", image.read(queue, host))
    image.copy_from(queue, trial.stamp(buffer, "MARK(i + 1)"))
    buffer.close()
    trial.on_host("copy from a buffer", image.read(queue, host), shift=1)
    other = cl.Image(trial.context, shape, dtype, normalized=False, **options)
    image.copy_to(queue, other)
    image.fill(queue, 7)
    trial.on_host("fill", image.read(queue, host), raw(np.array([7], dtype)))
    trial.on_host("copy", other.read(queue, host), shift=1)
    last = other.read(queue, region=np.s_[-1:])
    trial.on_host("read of the end", last, shift=1 + host.nbytes - last.nbytes)
    other.fill(queue, 9, region=np.s_[:1])
    other.copy_to(queue, image, region=np.s_[:1], dest_region=np.s_[-1:])
    trial.on_host(
        "copy to the end", image.read(queue, region=np.s_[-1:]), raw(np.array([9], dtype))
    )
    other.copy_to(queue, end := trial.buffer(last.shape, "0", dtype), region=np.s_[-1:])
    trial.on_device("copy of the end", end, f"MARK(i + {1 + host.nbytes - last.nbytes})")
    image.close()
    other.close()
    with cl.Image.copy_of(trial.context, marked(host), normalized=False, **options) as made:
        trial.on_host("copy_of", made.read(queue, host))


@large(SIZES)
def test_images_over_buffers(trial, n):
    needs(n // 16 <= trial.device.image_max_buffer_size, "so long an image over a buffer")
    buffer = trial.buffer((n // 16, 4), "MARK(i)", np.uint32)
    image = supported(cl.Image.from_buffer, buffer, dimensions=1)
    trial.on_host("read", host := image.read(trial.queue))
    image.fill(trial.queue, 7)
    trial.on_device("fill", buffer, "i % 4 ? 0 : 7")
    image.write(trial.queue, marked(host))
    trial.on_device("write", buffer, "MARK(i)")


# Launches

COUNT = """
kernel void count(global uchar *seen, ulong4 sizes, ulong offset) {
    ulong i = (get_global_id(2) * sizes.y + get_global_id(1)) * sizes.x + get_global_id(0) - offset;
    ulong each[] = {sizes.x, sizes.y, sizes.z};
    uchar faults = 0;
    for (int k = 0; k < 3; k++) {
        ulong by_group = get_group_id(k) * get_local_size(k) + get_local_id(k);
        faults |= 2 * (get_global_size(k) != each[k]) | 4 * (get_global_offset(0) != offset)
            | 8 * (by_group + (k ? 0 : offset) != get_global_id(k));
    }
    if (i < sizes.w) seen[i] += 1 + faults;
}
"""
LAUNCHES = {
    "2^31": [((EDGE,), None, 0), ((EDGE,), (256,), 0), ((EDGE + 1,), None, 0)],
    "past 2^32": [((PAST,), None, 0), ((PAST,), (256,), 0), ((2 * EDGE,), (256,), 0)],
    "grids": [((4096, ROWS + 3), None, 0), ((64, 64, ROWS + 3), (64, 4, 1), 0)],
    "long grids": [((1, EDGE), (1, 256), 0), ((1, 1, EDGE), (1, 1, 64), 0), ((EDGE, 2), None, 0)],
    "offsets": [((4096,), (256,), EDGE - 256), ((PAST,), None, EDGE - 1024)],
}
BEYOND_INTS = {
    "2^31 groups": [((EDGE + 1,), (1,), 0)],
    "a tall grid": [((1, PAST), (1, 256), 0)],
    "an offset of 2^31": [((4096,), None, EDGE)],
    "an offset past 2^32": [((4096,), None, PAST)],
}


def launch(trial, case):
    count = cl.Program(trial.context, COUNT)["count"]
    for size, group, offset in case:
        seen = trial.buffer(math.prod(size))
        sizes = {"global_size": size, "local_size": group, "global_offset": offset or None}
        count(trial.queue, seen, (*(*size, 1, 1)[:3], seen.size), offset, **sizes)
        trial.on_device(sizes, seen, "1")


@large(LAUNCHES)
def test_launches(trial, case):
    launch(trial, case)


@large(BEYOND_INTS)
def test_launches_that_are_right_or_refused(trial, case):
    with contextlib.suppress(cl.UnsupportedError):
        launch(trial, case)


# Arrays


def array_of(trial, shape, expected):
    return trial.stamp(xp.empty(shape, np.uint8, device=trial.queue), expected)


COUNTS = {"2^31": EDGE, "past 2^31": EDGE + 4099, "past 2^32": PAST + 3}


@large(COUNTS)
def test_elementwise_arrays(trial, n):
    trial.on_device("zeros", xp.zeros(n, np.uint8, device=trial.queue), "0")
    trial.on_device("full", xp.full(n, 7, np.uint8, device=trial.queue), "7")
    a = array_of(trial, n, "MARK(i)")
    trial.on_device("a + 1", a + 1, "MARK(i) + 1")
    trial.on_device("reversal", a[::-1].copy(), f"MARK({n - 1} - i)")
    trial.on_host("get", a.get())
    places = np.array([0, EDGE - 1, n - 2, n - 1])
    trial.equal("a gather", a[xp.asarray(places, device=a.device)].get(), MARKS[places % PERIOD])
    trial.equal("an element", int(a[n - 1]), MARKS[(n - 1) % PERIOD])
    trial.on_host("a slice", (a[-100:] + 0).get(), shift=n - 100)
    trial.on_device("rows of 3", a[: n - n % 3].reshape(-1, 3)[:, :2] + 0, "MARK(i + i / 2)")
    half = n // 2
    transposed = a[: 2 * half].reshape(2, half).T.copy()
    trial.on_device("a transpose", transposed, f"MARK(i / 2 + i % 2 * {half})")
    a[xp.asarray(places[-1:], device=a.device)] = 7
    trial.on_device("a scatter", a, between(n - 1, 1, 7, "MARK(i)"))


@large(COUNTS)
def test_folds_of_arrays(trial, n):
    a = array_of(trial, n, between(n - 2, 1, 3, 1))
    trial.equal("sum", int(a.sum()), n + 2)
    trial.equal("argmax", int(a.argmax()), n - 2)
    trial.equal("count_nonzero", int(xp.count_nonzero(a)), n)
    trial.on_device("cumsum", xp.cumsum(a, dtype=np.uint8), f"i + 1 + 2 * (i >= {n - 2})")
    trial.equal("flatnonzero", xp.flatnonzero(a > 1).get(), [n - 2])
    by_row = a[:, None].max(axis=1)
    trial.on_device("a result for each element", by_row, between(n - 2, 1, 3, 1))
    del by_row
    trial.on_device("sort", xp.sort(a), between(n - 1, 1, 3, 1))
