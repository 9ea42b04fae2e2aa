"""Every public feature beside PyOpenCL's way of doing the same, sorted by ratio at the end."""

import io
import itertools
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyopencl as peer
import pyopencl.array
import pyopencl.clmath
import pyopencl.clrandom
import pyopencl.cltypes
import pyopencl.elementwise
import pyopencl.reduction
import pyopencl.tools

import cffi_cl as cl
import cffi_cl.array as xp
from benchmarks.harness import OURS, PEER, Bench, repeated
from cffi_cl import raw

Action = Callable[[], object]
Rows = Iterator[tuple[str, Action, Action]]

BODY = cl.struct_dtype("Body", {"mass": "float", "kind": "int"})
SOURCE = f"""{cl.struct_declaration(BODY)}
kernel void one(global float *x) {{}}
kernel void twenty({", ".join(f"global float *x{k}, float a{k}" for k in range(10))}) {{}}
kernel void vector(global float *x, float4 a) {{}}
kernel void record(global float *x, Body a) {{}}
kernel void scratch(global float *x, local float *a) {{}}
"""
SIZES = {"3 kB": 751, "30 MB": 7_500_011}
RW = peer.mem_flags.READ_WRITE


class Both:
    """The same program and buffers in each library."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.queue, self.context = bench.queue, bench.context
        self.peer_queue, self.peer_context = bench.peer_queue, bench.peer_context
        self.program = cl.Program(self.context, SOURCE)
        self.peer_program = peer.Program(self.peer_context, SOURCE).build()
        self.pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(self.peer_queue))

    def buffers(self, *shape: int) -> tuple[cl.Buffer, Any]:
        host = np.ones(shape, np.float32)
        theirs = peer.Buffer(self.peer_context, peer.mem_flags.COPY_HOST_PTR, hostbuf=host)
        return cl.Buffer.copy_of(self.context, host), theirs

    def kernels(self, name: str, dtypes: list[Any]) -> tuple[cl.Kernel, Any]:
        """PyOpenCL's at its best, with `set_scalar_arg_dtypes`."""
        theirs = peer.Kernel(self.peer_program, name)
        theirs.set_scalar_arg_dtypes(dtypes)
        return self.program[name], theirs

    def arrays(self, host: np.ndarray) -> tuple[xp.Array, Any]:
        theirs = pyopencl.array.to_device(self.peer_queue, host, allocator=self.pool)
        return xp.asarray(host, device=self.queue), theirs


def run(bench: Bench) -> None:
    both, first = Both(bench), len(bench.rows)
    sections = [_raw, _launches, _events, _objects, _images, _shared, _builds, _processes]
    rows = [section(both) for section in sections]
    rows += [section(both, *size) for section in (_memory, _arrays) for size in SIZES.items()]
    for name, ours, theirs in itertools.chain(*rows):
        finishes = (bench.queue.finish, bench.peer_queue.finish)
        bench.compare(
            name, {OURS: repeated(ours, finishes[0]), PEER: repeated(theirs, finishes[1])}
        )
    print("\nBelow 1x, worst first")
    for row in sorted(bench.rows[first:], key=lambda row: row.ratio(PEER)):
        if row.ratio(PEER) < 1:
            print(row)


def _raw(both: Both) -> Rows:
    null, (queue, peer_queue) = raw.ffi.NULL, (both.queue, both.peer_queue)
    # Handles of PyOpenCL's, so that ours are not marked as lent, which slows other rows.
    (_, x), (_, kernel) = both.buffers(64), both.kernels("one", [None])
    context, own_queue, own_kernel, memory = (
        raw.ffi.cast("void *", o.int_ptr) for o in (both.peer_context, peer_queue, kernel, x)
    )
    argument, size = raw.ffi.new("cl_mem *", memory), raw.ffi.new("size_t[]", [64])
    device, units = queue.device.handle, raw.ffi.new("cl_uint *")
    query, peer_device = raw.CL_DEVICE_MAX_COMPUTE_UNITS, peer_queue.device
    yield (
        "raw: clGetDeviceInfo",
        lambda: raw.clGetDeviceInfo(device, query, 4, units, null),
        lambda: peer_device.get_info(query),
    )
    yield (
        "raw: clSetKernelArg",
        lambda: raw.clSetKernelArg(own_kernel, 0, 8, argument),
        lambda: kernel.set_arg(0, x),
    )
    kernel.set_arg(0, x)
    launches = itertools.count()

    def launch() -> None:
        raw.clEnqueueNDRangeKernel(own_queue, own_kernel, 1, null, size, null, 0, null, null)
        if not next(launches) % 1024:
            raw.clFinish(own_queue)

    yield (
        "raw: clEnqueueNDRangeKernel",
        launch,
        lambda: peer.enqueue_nd_range_kernel(peer_queue, kernel, (64,), None),
    )
    yield (
        "raw: clCreateBuffer, release",
        lambda: raw.clReleaseMemObject(raw.clCreateBuffer(context, RW, 3004, null, null)),
        lambda: peer.Buffer(both.peer_context, RW, 3004),
    )


def _launches(both: Both) -> Rows:
    queue, peer_queue = both.queue, both.peer_queue
    ours, theirs = zip(*(both.buffers(64) for _ in range(11)), strict=True)

    def row(name: str, kernel: str, dtypes: list[Any], own: Any, other: Any) -> Any:
        launch, peer_launch = both.kernels(kernel, dtypes)
        own, other = itertools.cycle(own), itertools.cycle(other)
        return (
            f"launch: {name}",
            lambda: launch(queue, *next(own), global_size=64),
            lambda: peer_launch(peer_queue, (64,), None, *next(other)),
        )

    def each(arguments: Callable[[Any, int], Any]) -> list[list[Any]]:
        return [[arguments(buffers, k) for k in (0, 1)] for buffers in (ours, theirs)]

    yield row("1 argument", "one", [None], *each(lambda b, k: [b[k]]))
    twenty = each(lambda b, k: [v for at in range(10) for v in (b[at + k], at + k / 2)])
    yield row("20 arguments", "twenty", [None, np.float32] * 10, *twenty)
    vectors = [[ours[k], (k, 1.5, 2, 3)] for k in (0, 1)]
    made = [[theirs[k], pyopencl.cltypes.make_float4(k, 1.5, 2, 3)] for k in (0, 1)]
    yield row("a vector", "vector", [None, pyopencl.cltypes.float4], vectors, made)
    records = np.array([(1, 2), (3, 4)], BODY)
    yield row("a struct", "record", [None, BODY], *each(lambda b, k: [b[k], records[k]]))
    local = [
        [[b[k], m(64 << k)] for k in (0, 1)]
        for b, m in ((ours, cl.LocalMemory), (theirs, peer.LocalMemory))
    ]
    yield row("local memory", "scratch", [None, None], *local)
    arrays = [both.arrays(np.ones(64, np.float32)) for _ in range(2)]
    launch, peer_launch = both.kernels("one", [None])
    turn = itertools.cycle(arrays)
    yield (
        "launch: an array",
        lambda: launch(queue, next(turn)[0], global_size=64),
        lambda: peer_launch(peer_queue, (64,), None, next(turn)[1].data),
    )
    sizes = itertools.cycle(range(1, 1000))
    yield (
        "launch: a new size each time",
        lambda: launch(queue, ours[0], global_size=(next(sizes) * 8, 1), local_size=(8, 1)),
        lambda: peer_launch(peer_queue, (next(sizes) * 8, 1), (8, 1), theirs[0]),
    )
    yield (
        "launch: a temporary buffer",
        lambda: launch(queue, cl.Buffer(both.context, 751, np.float32), global_size=64),
        lambda: peer_launch(peer_queue, (64,), None, peer.Buffer(both.peer_context, RW, 3004)),
    )


def _events(both: Both) -> Rows:
    queue, peer_queue = both.queue, both.peer_queue
    (x, peer_x), (kernel, peer_kernel) = both.buffers(64), both.kernels("one", [None])

    def launch(events: Any = ()) -> cl.Event:
        return kernel.enqueue(queue, x, global_size=64, wait_for=events)

    def peer_launch(events: Any = None) -> Any:
        return peer_kernel(peer_queue, (64,), None, peer_x, wait_for=events)

    done, peer_done = [launch() for _ in range(3)], [peer_launch() for _ in range(3)]
    yield "event: of a launch", launch, peer_launch
    yield "event: launch and wait", lambda: launch().wait(), lambda: peer_launch().wait()
    yield "event: a wait list of 3", lambda: launch(done), lambda: peer_launch(peer_done)
    yield "event: a marker", queue.enqueue_marker, lambda: peer.enqueue_marker(peer_queue)
    yield "event: wait for a finished one", done[0].wait, peer_done[0].wait
    yield "event: is it done", lambda: done[0].done, lambda: peer_done[0].command_execution_status
    yield (
        "event: a user event, set",
        lambda: cl.UserEvent(both.context).complete(),
        lambda: peer.UserEvent(both.peer_context).set_status(0),
    )
    yield "queue: finish when idle", queue.finish, peer_queue.finish
    yield "queue: flush", queue.flush, peer_queue.flush


def _objects(both: Both) -> Rows:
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


def _memory(both: Both, size: str, count: int) -> Rows:
    queue, peer_queue, copy = both.queue, both.peer_queue, peer.enqueue_copy
    (x, peer_x), (y, peer_y) = both.buffers(count), both.buffers(count)
    host, one = np.ones(count, np.float32), np.float32(1)
    yield (
        f"fill {size}",
        lambda: x.fill(queue, 1),
        lambda: peer.enqueue_fill_buffer(peer_queue, peer_x, one, 0, host.nbytes),
    )
    yield f"copy {size}", lambda: x.copy_to(queue, y), lambda: copy(peer_queue, peer_y, peer_x)
    yield f"write {size}", lambda: x.write(queue, host), lambda: copy(peer_queue, peer_x, host)
    yield f"read {size}", lambda: x.read(queue, host), lambda: copy(peer_queue, host, peer_x)
    yield (
        f"enqueue_write {size}, wait",
        lambda: x.enqueue_write(queue, host).wait(),
        lambda: copy(peer_queue, peer_x, host, is_blocking=False).wait(),
    )
    yield (
        f"enqueue_read {size}, wait",
        lambda: x.enqueue_read(queue, host).wait(),
        lambda: copy(peer_queue, host, peer_x, is_blocking=False).wait(),
    )

    def map_it() -> None:
        with x.map(queue) as view:
            view[0] = 2

    def peer_map() -> None:
        access = peer.map_flags.READ | peer.map_flags.WRITE
        view, _ = peer.enqueue_map_buffer(peer_queue, peer_x, access, 0, count, np.float32)
        with view.base:
            view[0] = 2

    yield f"map {size}", map_it, peer_map

    def save() -> None:
        with x.open(queue) as stream:
            np.lib.format.write_array(stream, host[:-32])

    def peer_save() -> None:
        np.lib.format.write_array(stream := io.BytesIO(), host[:-32])
        copy(peer_queue, peer_x, stream.getbuffer())

    yield f"stream {size}", save, peer_save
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


def _images(both: Both) -> Rows:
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
        yield (
            f"image: write {size}",
            lambda i=ours, host=host: i.write(queue, host),
            lambda i=theirs, host=host, w=where: peer.enqueue_copy(peer_queue, i, host, **w),
        )
        yield (
            f"image: read {size}",
            lambda i=ours, host=host: i.read(queue, host),
            lambda i=theirs, host=host, w=where: peer.enqueue_copy(peer_queue, host, i, **w),
        )


def _shared(both: Both) -> Rows:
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


def _builds(both: Both) -> Rows:
    context, peer_context = both.context, both.peer_context
    source = "kernel void k(global float *x) { x[get_global_id(0)] *= %r; }"
    (x, peer_x), fresh = both.buffers(64), np.random.default_rng().random

    def use(program: cl.Program) -> None:
        program["k"](both.queue, x, global_size=64)
        both.queue.finish()

    def peer_use(program: Any) -> None:
        program.build().k(both.peer_queue, (64,), None, peer_x).wait()

    for name, text in (("new", lambda: source % fresh()), ("cached", lambda: source % 2)):
        yield (
            f"build and run: {name} source",
            lambda text=text: use(cl.Program(context, text())),
            lambda text=text: peer_use(peer.Program(peer_context, text())),
        )
    saved, bare = (
        cl.Program(context, source % 2).binaries,
        peer.Program(peer_context, source % 2).build().binaries,
    )
    yield (
        "build and run: binaries",
        lambda: use(cl.Program.from_binaries(context, saved)),
        lambda: peer_use(peer.Program(peer_context, peer_context.devices, bare)),
    )


def _processes(both: Both) -> Rows:
    def python(*arguments: str) -> Action:
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    listing = (
        "import pyopencl as p; print([d.name for f in p.get_platforms() for d in f.get_devices()])"
    )
    yield "process: cffi-cl info", python("-m", "cffi_cl", "info"), python("-c", listing)
    name = both.queue.device.name
    first = f"""
import numpy as np, pyopencl as p, pyopencl.array as xp
d = [d for f in p.get_platforms() for d in f.get_devices() if d.name == {name!r}]
context = p.Context(d[:1])
a = xp.to_device(p.CommandQueue(context), np.ones(9, "f4")); xp.sum(a + a).get()"""
    ours = """
import numpy as np, cffi_cl.array as xp
a = xp.asarray(np.ones(9, "f4")); xp.sum(a + a).get()"""
    yield "process: a first array result", python("-c", ours), python("-c", first)


def _arrays(both: Both, size: str, count: int) -> Rows:
    queue, peer_queue, module = both.queue, both.peer_queue, pyopencl.array
    host = np.random.default_rng(0).random(count, np.float32)
    (a, peer_a), (b, peer_b) = both.arrays(host), both.arrays(host)
    index, peer_index = both.arrays(np.argsort(host).astype(np.int32))
    floats = {"x": np.float32, "y": np.float32}
    snippet = xp.ElementwiseKernel("y = y * 0.5f + x", inputs=floats, outputs={"y": np.float32})
    peer_snippet = pyopencl.elementwise.ElementwiseKernel(
        both.peer_context, "float *x, float *y", "y[i] = y[i] * 0.5f + x[i]"
    )
    fold = xp.ReductionKernel("a + b", neutral="0", dtype=np.float32, inputs=floats, term="x * y")
    peer_fold = pyopencl.reduction.ReductionKernel(
        both.peer_context, np.float32, "0", "a + b", "x[i] * y[i]", "float *x, float *y"
    )
    rng = xp.random.default_rng(0, device=queue)
    peer_rng = pyopencl.clrandom.PhiloxGenerator(both.peer_context, seed=0)
    pooled = {"allocator": both.pool}
    rows: dict[str, tuple[Action, Action]] = {
        "asarray": (
            lambda: xp.asarray(host, device=queue),
            lambda: module.to_device(peer_queue, host, **pooled),
        ),
        "get": (a.get, peer_a.get),
        "zeros": (
            lambda: xp.zeros(count, "f4", device=queue),
            lambda: module.zeros(peer_queue, count, "f4", **pooled),
        ),
        "arange": (
            lambda: xp.arange(count, dtype="i4", device=queue),
            lambda: module.arange(peer_queue, count, dtype="i4", **pooled),
        ),
        "a slice": (lambda: a[3:-3], lambda: peer_a[3:-3]),
        "reshape": (lambda: a.reshape(1, -1), lambda: peer_a.reshape(1, -1)),
        "copy": (a.copy, peer_a.copy),
        "astype": (lambda: a.astype("i4"), lambda: peer_a.astype("i4")),
        "+=": (lambda: b.__iadd__(a), lambda: peer_b.__iadd__(peer_a)),
        "where": (
            lambda: xp.where(a > 0.5, a, b),
            lambda: module.if_positive(peer_a > 0.5, peer_a, peer_b),
        ),
        "exp": (lambda: xp.exp(a), lambda: pyopencl.clmath.exp(peer_a)),
        "float(max)": (lambda: float(a.max()), lambda: float(module.max(peer_a).get())),
        "dot": (lambda: a @ b, lambda: module.dot(peer_a, peer_b)),
        "take": (lambda: xp.take(a, index), lambda: module.take(peer_a, peer_index)),
        "concat": (lambda: xp.concat([a, b]), lambda: module.concatenate([peer_a, peer_b])),
        "uniform": (
            lambda: rng.random(count, "f4"),
            lambda: peer_rng.fill_uniform(module.empty_like(peer_a)),
        ),
        "normal": (
            lambda: rng.standard_normal(count, "f4"),
            lambda: peer_rng.fill_normal(module.empty_like(peer_a)),
        ),
        "own elementwise": (lambda: snippet(a, b, out=b), lambda: peer_snippet(peer_a, peer_b)),
        "own reduction": (lambda: fold(a, b), lambda: peer_fold(peer_a, peer_b)),
    }
    for name, actions in rows.items():
        yield f"array: {name}, {size}", *actions
