"""Rows for making objects, and for buffers, images and shared memory."""

import io

import numpy as np
import pyopencl as peer

import cffi_cl as cl
from benchmarks.features.both import RW, Both, Rows
from cffi_cl import raw


def objects(both: Both) -> Rows:
    context, peer_context, host = both.context, both.peer_context, np.ones(751, np.float32)
    (x, peer_x), flags = both.buffers(4096), peer.mem_flags
    devices = peer_context.devices
    yield (
        "make: the list of devices",
        cl.devices,
        lambda: [p.get_devices() for p in peer.get_platforms()],
    )
    yield "make: a context", lambda: cl.Context(both.queue.device), lambda: peer.Context(devices)
    yield "make: a queue", lambda: cl.Queue(context), lambda: peer.CommandQueue(peer_context)
    yield (
        "make: a buffer",
        lambda: cl.Buffer(context, 751, np.float32),
        lambda: peer.Buffer(peer_context, RW, 3004),
    )
    yield (
        "make: a copy of 3 kB",
        lambda: cl.Buffer.copy_of(context, host),
        lambda: peer.Buffer(peer_context, flags.COPY_HOST_PTR, hostbuf=host),
    )
    yield (
        "make: a wrap",
        lambda: cl.Buffer.wrap(context, host),
        lambda: peer.Buffer(peer_context, flags.USE_HOST_PTR, hostbuf=host),
    )
    yield "make: a sub-buffer", lambda: x.sub_buffer(1024, 751), lambda: peer_x[4096:7100]
    kernel = both.program["one"]
    yield "make: a kernel by name", lambda: both.program["one"], lambda: both.peer_program.one
    yield (
        "make: a bound launch",
        lambda: kernel.bind(x, global_size=64),
        lambda: peer.Kernel(both.peer_program, "one").set_args(peer_x),
    )


def buffers(both: Both, size: str, count: int) -> Rows:
    queue, peer_queue, copy = both.queue, both.peer_queue, peer.enqueue_copy
    (x, peer_x), (y, peer_y) = both.buffers(count), both.buffers(count)
    host, two = np.ones(count, np.float32), np.float32(2)
    yield (
        f"fill {size}",
        lambda: x.fill(queue, 2),
        lambda: peer.enqueue_fill_buffer(peer_queue, peer_x, two, 0, host.nbytes),
    )
    yield f"copy {size}", lambda: x.copy_to(queue, y), lambda: copy(peer_queue, peer_y, peer_x)
    assert (y.read(queue) == 2).all()
    yield f"write {size}", lambda: x.write(queue, host), lambda: copy(peer_queue, peer_x, host)
    assert (x.read(queue) == 1).all()
    yield f"read {size}", lambda: x.read(queue, host), lambda: copy(peer_queue, host, peer_x)
    host[:] = 3
    yield (
        f"enqueue_write {size}, wait",
        lambda: x.enqueue_write(queue, host).wait(),
        lambda: copy(peer_queue, peer_x, host, is_blocking=False).wait(),
    )
    assert (x.read(queue) == 3).all()
    yield (
        f"enqueue_read {size}, wait",
        lambda: x.enqueue_read(queue, host).wait(),
        lambda: copy(peer_queue, host, peer_x, is_blocking=False).wait(),
    )
    assert (host == 3).all()

    def map_it() -> None:
        with x.map(queue) as view:
            view[0] = 2

    def peer_map() -> None:
        access = peer.map_flags.READ | peer.map_flags.WRITE
        view, _ = peer.enqueue_map_buffer(peer_queue, peer_x, access, 0, count, np.float32)
        with view.base:
            view[0] = 2

    yield f"map {size}", map_it, peer_map
    assert x.read(queue, count=2).tolist() == [2, 3]

    def save() -> None:
        with x.open(queue) as stream:
            np.lib.format.write_array(stream, host[:-32])

    def peer_save() -> None:
        np.lib.format.write_array(stream := io.BytesIO(), host[:-32])
        copy(peer_queue, peer_x, stream.getbuffer())

    yield f"stream {size}", save, peer_save
    with x.open(queue) as stream:
        assert np.array_equal(np.lib.format.read_array(stream), host[:-32])
    side = int(count**0.5)
    grid, part = (
        x.sub_buffer(0, side * side).reshape(side, side),
        np.ones((side - 2, side - 3), "f4"),
    )
    rectangle = {
        "buffer_origin": (4, 1),
        "host_origin": (0, 0),
        "region": (part.strides[0], len(part)),
        "buffer_pitches": (4 * side,),
    }
    yield (
        f"read a rectangle of {size}",
        lambda: grid[1:-1, 1:-2].read(queue, part),
        lambda: copy(peer_queue, part, peer_x, **rectangle),
    )
    assert np.array_equal(grid[1:-1, 1:-2].read(queue), grid.read(queue)[1:-1, 1:-2])


def images(both: Both) -> Rows:
    queue, peer_queue, context, peer_context = (
        both.queue,
        both.peer_queue,
        both.context,
        both.peer_context,
    )
    clamp, nearest = peer.addressing_mode.CLAMP, peer.filter_mode.NEAREST
    yield (
        "make: a sampler",
        lambda: cl.Sampler(context),
        lambda: peer.Sampler(peer_context, False, clamp, nearest),
    )
    for shape in ((27, 29, 4), (2161, 3001, 4)):
        host, size = np.ones(shape, np.uint8), f"{shape[1]} x {shape[0]}"
        ours, theirs = (
            cl.Image.copy_of(context, host),
            peer.image_from_array(peer_context, host, 4, "w"),
        )
        where = {"origin": (0, 0), "region": shape[1::-1]}
        yield (
            f"image: make {size}",
            lambda host=host: cl.Image.copy_of(context, host),
            lambda host=host: peer.image_from_array(peer_context, host, 4),
        )
        host[:] = 2
        yield (
            f"image: write {size}",
            lambda i=ours, host=host: i.write(queue, host),
            lambda i=theirs, host=host, w=where: peer.enqueue_copy(peer_queue, i, host, **w),
        )
        assert (ours.read(queue) == 2).all()
        yield (
            f"image: read {size}",
            lambda i=ours, host=host: i.read(queue, host),
            lambda i=theirs, host=host, w=where: peer.enqueue_copy(peer_queue, host, i, **w),
        )


def shared(both: Both) -> Rows:
    queue, peer_queue = both.queue, both.peer_queue
    is_fine = queue.device.svm_capabilities & raw.CL_DEVICE_SVM_FINE_GRAIN_BUFFER
    allocate = peer.fsvm_empty if is_fine else peer.csvm_empty
    yield (
        "SVM: make",
        lambda: cl.svm_empty(both.context, 751, np.float32),
        lambda: allocate(both.peer_context, 751, np.float32),
    )
    x, peer_x = (
        cl.svm_empty(both.context, 751, np.float32),
        peer.SVM(allocate(both.peer_context, 751, np.float32)),
    )
    kernel, peer_kernel = both.kernels("one", [None])

    def round_trip() -> object:
        kernel(queue, x, global_size=64)
        queue.finish()
        return x[0]

    def peer_round_trip() -> object:
        peer_kernel(peer_queue, (64,), None, peer_x)
        if is_fine:
            return peer_queue.finish(), peer_x.mem[0]
        with peer_x.map_rw(peer_queue) as view:
            return view[0]

    yield "SVM: launch, then use on the host", round_trip, peer_round_trip
    assert x[0] == 7
    yield (
        "SVM: launch",
        lambda: kernel(queue, x, global_size=64),
        lambda: peer_kernel(peer_queue, (64,), None, peer_x),
    )
    large = cl.svm_empty(both.context, 5_000_011, np.float32)
    peer_large = peer.SVM(allocate(both.peer_context, large.size, np.float32))
    yield (
        "SVM: launch on 20 MB",
        lambda: kernel(queue, large, global_size=64),
        lambda: peer_kernel(peer_queue, (64,), None, peer_large),
    )
    yield (
        "SVM: fill",
        lambda: cl.enqueue_svm_fill(queue, x, 1),
        lambda: peer.enqueue_svm_memfill(peer_queue, peer_x, np.float32(1)),
    )
    assert (x == 1).all()
