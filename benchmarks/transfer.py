"""Transfers of ordinary NumPy arrays, from 4 kB to 1 GiB."""

import numpy as np
import pyopencl as peer

import cffi_cl as cl
from benchmarks import floor
from benchmarks.harness import FLOOR, OURS, PEER, PEER_BEST, Bench, Contender, repeated
from cffi_cl import raw

SIZES = (4096, 100_003, 1 << 20, 5_000_011, 32 << 20, 123_456_789, 512 << 20, 1 << 30)
TARGET_SIZE = 512 << 20


def run(bench: Bench) -> None:
    for nbytes in SIZES:
        if nbytes <= bench.context.max_mem_alloc_size:
            _one_size(bench, nbytes)
    _strided(bench)
    if bench.device.shares_host_memory:
        for nbytes in (4096, 512 << 20):
            _zero_copy(bench, nbytes)


def _label(nbytes: int) -> str:
    return f"{nbytes >> 20} MiB" if nbytes % (1 << 20) == 0 else f"{nbytes:,} B"


def _one_size(bench: Bench, nbytes: int) -> None:
    queue, peer_queue, cupy = bench.queue, bench.peer_queue, bench.cupy
    data = np.frombuffer(np.random.default_rng(0).bytes(nbytes), np.uint8).copy()
    ours = cl.Buffer(bench.context, nbytes, np.uint8)
    theirs = peer.Buffer(bench.peer_context, peer.mem_flags.READ_WRITE, nbytes)
    on_cupy = cupy and cupy.asarray(data)
    reused = np.zeros_like(data)
    targets = {PEER: 4, "CuPy": 4} if bench.is_gpu and nbytes == TARGET_SIZE else {}

    def in_c(function: str, array: np.ndarray) -> Contender | None:
        def transfers(count: int) -> None:
            handles = [raw.ffi.cast("void *", o.int_ptr) for o in (peer_queue, theirs)]
            transfer = bench.device.platform.api.function(function)
            pointer = raw.ffi.from_buffer(array)
            raw.check(floor.load().transfers(transfer, *handles, pointer, nbytes, count))

        return transfers if floor.load() else None

    def cupy_run(action: object) -> Contender | None:
        return cupy and repeated(action, cupy.cuda.Device().synchronize)

    contenders = {
        OURS: repeated(lambda: ours.write(queue, data), queue.finish),
        PEER: repeated(lambda: peer.enqueue_copy(peer_queue, theirs, data), peer_queue.finish),
        "CuPy": cupy_run(lambda: on_cupy.set(data)),
        FLOOR: in_c("clEnqueueWriteBuffer", data),
    }
    bench.compare(f"write {_label(nbytes)}", contenders, targets)
    contenders = {
        OURS: repeated(lambda: ours.read(queue)),
        PEER: repeated(lambda: peer.enqueue_copy(peer_queue, np.empty_like(data), theirs)),
        PEER_BEST: repeated(lambda: peer.enqueue_copy(peer_queue, reused, theirs)),
        "CuPy": cupy_run(lambda: on_cupy.get()),
        FLOOR: in_c("clEnqueueReadBuffer", reused),
    }
    bench.compare(f"read {_label(nbytes)} into a new array", contenders, targets)
    assert np.array_equal(ours.read(queue), data)

    def peer_copy_of() -> None:
        buffer = peer.Buffer(bench.peer_context, peer.mem_flags.COPY_HOST_PTR, hostbuf=data)
        # NVIDIA keeps the data on the host until a command needs it.
        peer.enqueue_copy(peer_queue, theirs, buffer, byte_count=1).wait()

    def copy_of() -> None:
        cl.Buffer.copy_of(bench.context, data).enqueue_copy_to(queue, ours, count=1).wait()

    contenders = {
        OURS: repeated(copy_of),
        PEER: repeated(peer_copy_of),
        "CuPy": cupy_run(lambda: cupy.asarray(data)),
    }
    bench.compare(
        f"copy_of {_label(nbytes)}, and a first use", contenders, {PEER: 4} if targets else {}
    )
    if cupy:
        cupy.get_default_pinned_memory_pool().free_all_blocks()


def _strided(bench: Bench) -> None:
    view = np.random.default_rng(0).random((6001, 9000), np.float32)[:, 7:-4:2]
    ours = cl.Buffer(bench.context, view.shape, view.dtype)
    theirs = peer.Buffer(bench.peer_context, peer.mem_flags.READ_WRITE, view.nbytes)
    contenders = {
        OURS: repeated(lambda: ours.write(bench.queue, view), bench.queue.finish),
        PEER: repeated(lambda: peer.enqueue_copy(bench.peer_queue, theirs, view.copy())),
    }
    bench.compare(f"write a strided view of {_label(view.nbytes)}", contenders)
    assert np.array_equal(ours.read(bench.queue), view)


def _zero_copy(bench: Bench, nbytes: int) -> None:
    data = np.ones(nbytes, np.uint8)
    flags = peer.mem_flags.USE_HOST_PTR
    contenders = {
        OURS: repeated(lambda: cl.Buffer.wrap(bench.context, data)),
        PEER: repeated(lambda: peer.Buffer(bench.peer_context, flags, hostbuf=data)),
    }
    bench.compare(f"wrap {_label(nbytes)}", contenders)
    ours = cl.Buffer.copy_of(bench.context, data)
    theirs = peer.Buffer(bench.peer_context, peer.mem_flags.COPY_HOST_PTR, hostbuf=data)

    def map_it() -> None:
        with ours.map(bench.queue) as view:
            view[0] = 2

    def peer_map() -> None:
        access = peer.map_flags.READ | peer.map_flags.WRITE
        view, _ = peer.enqueue_map_buffer(bench.peer_queue, theirs, access, 0, nbytes, np.uint8)
        with view.base:
            view[0] = 2

    contenders = {
        OURS: repeated(map_it, bench.queue.finish),
        PEER: repeated(peer_map, bench.peer_queue.finish),
    }
    bench.compare(f"map {_label(nbytes)}", contenders)
