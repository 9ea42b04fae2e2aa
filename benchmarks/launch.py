"""The cost of a launch: five arguments, 256 work-items."""

import timeit

import numpy as np
import pyopencl as peer

import cffi_cl as cl
from benchmarks import floor
from benchmarks.harness import FLOOR, OURS, PEER, PEER_BEST, Bench, Contender, repeated
from cffi_cl import raw

SOURCE = """
kernel void blend(global float *out, global const float *x, global const float *y, float a, int n) {
    int i = get_global_id(0);
    if (i < n) out[i] = a * x[i] + y[i];
}"""
ITEMS = 256


def run(bench: Bench) -> None:
    queue, peer_queue = bench.queue, bench.peer_queue
    data = np.arange(ITEMS, dtype=np.float32)
    ours = [cl.Buffer.copy_of(bench.context, data) for _ in range(6)]
    out, x, y = ours[:3]
    kernel = cl.Program(bench.context, SOURCE)["blend"]
    flags = peer.mem_flags.COPY_HOST_PTR
    theirs = [peer.Buffer(bench.peer_context, flags, hostbuf=data) for _ in range(6)]
    p_out, p_x, p_y = theirs[:3]
    program = peer.Program(bench.peer_context, SOURCE).build()
    usual, best, fixed = (peer.Kernel(program, "blend") for _ in range(3))
    best.set_scalar_arg_dtypes([None, None, None, np.float32, np.int32])
    fixed.set_args(p_out, p_x, p_y, np.float32(2), np.int32(ITEMS))

    def one_changes(count: int) -> None:
        for i in range(count):
            kernel(queue, out, x, y, i * 0.5, ITEMS, global_size=ITEMS)
        queue.finish()

    def peer_usual(count: int) -> None:
        for i in range(count):
            usual(peer_queue, (ITEMS,), None, p_out, p_x, p_y, np.float32(i * 0.5), np.int32(ITEMS))
        peer_queue.finish()

    def peer_best(count: int) -> None:
        for i in range(count):
            best(peer_queue, (ITEMS,), None, p_out, p_x, p_y, i * 0.5, ITEMS)
        peer_queue.finish()

    def in_c(changes: bool, times: int = 1) -> Contender | None:
        def launches(count: int) -> None:
            handles = [raw.ffi.cast("void *", o.int_ptr) for o in (peer_queue, fixed)]
            set_arg = (
                bench.device.platform.api.function("clSetKernelArg") if changes else raw.ffi.NULL
            )
            enqueue = bench.device.platform.api.function("clEnqueueNDRangeKernel")
            raw.check(floor.load().launches(set_arg, enqueue, *handles, ITEMS, count * times))
            peer_queue.finish()

        return launches if floor.load() else None

    rivals = {PEER: peer_usual, PEER_BEST: peer_best, FLOOR: in_c(True)}
    targets = {PEER: 4, PEER_BEST: 1.1 if bench.is_gpu else 0.8}
    bench.compare("kernel(...), one scalar changes", {OURS: one_changes, **rivals}, targets)
    one_changes(5)
    np.testing.assert_array_equal(out.read(queue), 3 * data)

    launch = kernel.bind(out, x, y, 4.0, ITEMS, global_size=ITEMS)

    def bound(count: int) -> None:
        for _ in range(count):
            launch(queue)
        queue.finish()

    targets = {PEER: 4, PEER_BEST: 1.3 if bench.is_gpu else 1.0}
    bench.compare("launch(queue)", {OURS: bound, **rivals, FLOOR: in_c(False)}, targets)
    np.testing.assert_array_equal(out.read(queue), 5 * data)

    def all_change(count: int) -> None:
        for i in range(count):
            k = i & 1
            a, b, c = ours[k], ours[2 + k], ours[4 + k]
            kernel(queue, a, b, c, i * 0.5, ITEMS - k, global_size=(ITEMS >> k,))
        queue.finish()

    def peer_all_change(count: int) -> None:
        for i in range(count):
            k = i & 1
            a, b, c = theirs[k], theirs[2 + k], theirs[4 + k]
            usual(
                peer_queue, (ITEMS >> k,), None, a, b, c, np.float32(i * 0.5), np.int32(ITEMS - k)
            )
        peer_queue.finish()

    contenders = {OURS: all_change, PEER: peer_all_change}
    bench.compare("kernel(...), every argument and the size change", contenders, {PEER: 2.5})

    x.write(queue, data)
    with cl.Recording(queue) as recording:
        for i in range(100):
            kernel(recording, out, x, y, i, ITEMS, global_size=ITEMS)
    contenders = {
        OURS: repeated(lambda: recording(queue), queue.finish),
        PEER_BEST: lambda count: peer_best(100 * count),
        FLOOR: in_c(False, 100),
    }
    bench.compare("replay of 100 launches", contenders, {FLOOR: 1 / (1.3 if bench.is_gpu else 1.8)})
    np.testing.assert_array_equal(out.read(queue), 100 * data)

    def peer_event() -> peer.Event:
        return usual(peer_queue, (ITEMS,), None, p_out, p_x, p_y, np.float32(2), np.int32(ITEMS))

    def peer_best_event() -> peer.Event:
        return best(peer_queue, (ITEMS,), None, p_out, p_x, p_y, 2.0, ITEMS)

    def event() -> cl.Event:
        return kernel.enqueue(queue, out, x, y, 2.0, ITEMS, global_size=ITEMS)

    contenders = {
        OURS: repeated(event, queue.finish),
        PEER: repeated(peer_event, peer_queue.finish),
        PEER_BEST: repeated(peer_best_event, peer_queue.finish),
    }
    bench.compare("kernel.enqueue(...)", contenders)
    contenders = {
        OURS: repeated(lambda: event().wait()),
        PEER: repeated(lambda: peer_event().wait()),
        PEER_BEST: repeated(lambda: peer_best_event().wait()),
    }
    bench.compare("kernel.enqueue(...).wait()", contenders)

    page, result = np.arange(1024, dtype=np.float32), np.empty(1024, np.float32)
    source, dest = (cl.Buffer.copy_of(bench.context, page) for _ in range(2))
    p_source, p_dest = (peer.Buffer(bench.peer_context, flags, hostbuf=page) for _ in range(2))

    def round_trip() -> None:
        source.write(queue, page)
        kernel(queue, dest, source, source, 2.0, 1024, global_size=1024)
        dest.read(queue, result)

    def peer_round_trip(launcher: peer.Kernel, a: object, n: object) -> None:
        peer.enqueue_copy(peer_queue, p_source, page)
        launcher(peer_queue, (1024,), None, p_dest, p_source, p_source, a, n)
        peer.enqueue_copy(peer_queue, result, p_dest)

    contenders = {
        OURS: repeated(round_trip),
        PEER: repeated(lambda: peer_round_trip(usual, np.float32(2), np.int32(1024))),
        PEER_BEST: repeated(lambda: peer_round_trip(best, 2.0, 1024)),
    }
    bench.compare("write 4 kB, launch, read", contenders, {PEER: 1.5} if bench.is_gpu else {})
    np.testing.assert_array_equal(dest.read(queue), 3 * page)

    def reads(device: object) -> Contender:
        # Twenty to a turn, or the loop would cost as much as the read.
        timer = timeit.Timer("device.max_compute_units;" * 20, globals={"device": device})
        return lambda count: timer.timeit(count) / 20

    contenders = {OURS: reads(bench.device), PEER: reads(bench.peer_context.devices[0])}
    bench.compare("a fixed device property, again", contenders, {PEER: 2})
