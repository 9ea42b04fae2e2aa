import fractions
import gc
import inspect
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cffi_cl as cl
from cffi_cl import raw
from support import Forward, driver, floats, isolated, kernels_for, needs, needs_asynchrony


@pytest.fixture(params=["call", "enqueue", "bind", "record"])
def launch(request, queue):
    """Each way to launch. The first two go twice: the whole way, and then the fast one."""

    def run(kernel, /, *arguments, **sizes):
        if request.param == "bind":
            kernel.bind(*arguments, **sizes)(queue)
        elif request.param == "record":
            with cl.Recording(queue) as recording:
                kernel(recording, *arguments, **sizes)
            recording(queue)
        else:
            (kernel if request.param == "call" else kernel.enqueue)(queue, *arguments, **sizes)

    return run


def test_any_real_number_is_a_float(queue, kernels, launch):
    out, x = floats(queue.context, 0), floats(queue.context, 1)
    values = [
        2.0,
        2,
        np.int32(2),
        np.float64(2),
        np.array(2.0),
        fractions.Fraction(2),
        np.float16(2),
    ]
    for index, value in enumerate(values * 2):
        x.fill(queue, index)
        launch(kernels["scale"], out, x, value, global_size=1)
        assert out.read(queue).tolist() == [2 * index]


def test_integers_are_exact_or_refused(queue, kernels, launch):
    out = cl.Buffer(queue.context, 4, np.int64)
    good = [-(2**31), np.uint64(2**32 - 1), np.True_, 2**64 - 1]
    for index, value, error, message in [
        (0, 2.5, TypeError, r"ints\(\) argument 2, `int i`, got a float"),
        (0, np.float32(3), TypeError, "got a float32"),
        (0, "3", TypeError, "got a str"),
        (0, 2**31, OverflowError, "got 2147483648, and int holds -2147483648 to 2147483647"),
        (1, -1, OverflowError, "`uint u`, got -1"),
        (2, np.int64(128), OverflowError, "char holds"),
        (3, out, TypeError, "got a Buffer, but takes a value"),
        (3, np.arange(2), TypeError, "not one number"),
    ]:
        launch(kernels["ints"], out, *good, global_size=1)
        assert out.read(queue).tolist() == [-(2**31), 2**32 - 1, 1, 2**63 - 1]
        with pytest.raises(error, match=message):
            launch(kernels["ints"], out, *good[:index], value, *good[index + 1 :], global_size=1)


def test_pointers_take_only_memory_of_their_type(queue, kernels, launch):
    context = queue.context
    out, closed = floats(context, 0), floats(context, 0)
    doubles = cl.Buffer(context, 1, np.float64)
    launch(kernels["scale"], out, closed, 1, global_size=1)
    closed.close()
    for value, error, message in [
        (closed, cl.ClosedError, "argument 2, `global const float \\*x`, got a closed Buffer"),
        (
            doubles,
            TypeError,
            r"scale\(\) argument 2, `global const float \*x`, got a buffer of float64",
        ),
        (
            out.view(np.int32),
            TypeError,
            r"astype\(np.float32\), or declare the parameter as `int \*`",
        ),
        (0, TypeError, "got an int. It takes a Buffer"),
        (None, TypeError, "cl.NULL"),
        (np.ones(1, np.float32), TypeError, "Buffer.wrap"),
        (cl.LocalMemory(4), TypeError, "got a LocalMemory"),
        (floats(cl.Context(), 1), ValueError, "another context"),
    ]:
        with pytest.raises(error, match=message):
            launch(kernels["scale"], out, value, 1, global_size=1)
    for value, error in [(1e39, OverflowError), (1j, TypeError), (np.complex64(1), TypeError)]:
        with pytest.raises(error):
            launch(kernels["scale"], out, out, value, global_size=1)
    for arguments in [(out, out), (out, out, 1, 1)]:
        with pytest.raises(TypeError, match=r"takes 3 .*scale\(global float \*out, global const"):
            launch(kernels["scale"], *arguments, global_size=1)
    for suitable in (cl.Buffer.copy_of(context, np.complex64(3)), floats(context, 3).view(None)):
        launch(kernels["scale"], out, suitable, 2, global_size=1)
        assert out.read(queue).tolist() == [6]
    answer = out.view(np.int32)
    for pointer, expected in [(cl.NULL, 1), (doubles, 0), (cl.NULL, 1)]:
        launch(kernels["is_null"], answer, pointer, global_size=1)
        assert answer.read(queue).tolist() == [expected]


def test_vectors(queue, kernels, launch):
    out, mutable = cl.Buffer(queue.context, 7, np.float32), [4, 5]
    for first in [(1, 2, 3), np.array([1, 2, 3.0]), np.array([1, 2, 3, 0], np.float32)]:
        mutable[1] += 1
        launch(kernels["vectors"], out, first, mutable, 6 + 7j, global_size=1)
        assert out.read(queue).tolist() == [1, 2, 3, *mutable, 6, 7]
    for wrong in [((1, 2), (1, 2)), (1, (1, 2)), ((1, 2, 3), (1, 2.5))]:
        with pytest.raises(TypeError):
            launch(kernels["vectors"], out, *wrong, 0j, global_size=1)
    padded = cl.Buffer.copy_of(queue.context, np.zeros(4, cl.vector_dtype("float3")))
    launch(kernels["triples"], padded, global_size=4)
    assert padded.read(queue)[3, :3].tolist() == [1, 2, 3]
    with pytest.raises(
        ValueError, match=r"\(4, 3\), whose rows have 12 bytes, and a float3 has 16"
    ):
        launch(kernels["triples"], cl.Buffer(queue.context, (4, 3), np.float32), global_size=4)


def test_sizes(queue, kernels, launch):
    out, size = cl.Buffer(queue.context, (2, 4), np.int32), [4, 1]
    launch(kernels["ids"], out, global_size=size)
    size[1] = 2
    launch(kernels["ids"], out, global_size=size, local_size=np.array([2, 1]), global_offset=(1, 5))
    assert out.read(queue).tolist() == [[501, 502, 503, 504], [601, 602, 603, 604]]
    launch(kernels["ids"], out, global_size=4)
    most = queue.device.max_work_group_size
    for sizes, error, message in [
        ({"global_size": -1}, ValueError, "global_size=-1 is negative"),
        ({"global_size": 4.0}, TypeError, "not 4.0"),
        ({"global_size": None}, TypeError, "not None"),
        ({"global_size": (1, 1, 1, 1)}, ValueError, "1 to 3"),
        ({"global_size": 2**64}, OverflowError, "above"),
        (
            {"global_size": 10, "local_size": 4},
            ValueError,
            r"\(4,\) does not divide .*\(10,\).*round_up",
        ),
        ({"global_size": 4, "local_size": 0}, ValueError, "no work-item"),
        ({"global_size": (4, 2), "local_size": 2}, ValueError, "as global_size has"),
        (
            {"global_size": 2 * most, "local_size": 2 * most},
            ValueError,
            f"{2 * most} work-items, above",
        ),
        ({}, TypeError, "global_size"),
    ]:
        with pytest.raises(error, match=message):
            launch(kernels["ids"], out, **sizes)
    assert (cl.round_up(10, 4), cl.round_up((8, 0, 1), (4, 4, 4))) == (12, (8, 0, 4))


def test_local_memory(queue, kernels, launch):
    x = floats(queue.context, 1, 2, 3, 4)
    for group in (2, 4):
        launch(
            kernels["reverse"],
            x,
            cl.LocalMemory(group, np.float32),
            global_size=4,
            local_size=group,
        )
    assert x.read(queue).tolist() == [3, 4, 1, 2]
    limit = queue.device.local_mem_size
    with pytest.raises(ValueError, match=f"{limit + 4} of them .* has {limit}"):
        launch(kernels["reverse"], x, cl.LocalMemory(limit + 4), global_size=4, local_size=4)
    with pytest.raises(TypeError, match="LocalMemory"):
        launch(kernels["reverse"], x, 16, global_size=4, local_size=4)


def test_a_required_group_size_is_the_default(queue):
    source = """__attribute__((reqd_work_group_size(2, 1, 1)))
        kernel void f(global float *x) { *x = get_local_size(0); }"""
    kernel, x = cl.Program(queue.context, source)["f"], floats(queue.context, 0)
    kernel(queue, x, global_size=2)
    assert x.read(queue).tolist() == [2]
    with pytest.raises(ValueError, match="reqd_work_group_size"):
        kernel(queue, x, global_size=4, local_size=4)


def test_unchanged_arguments_are_skipped_and_no_event_is_made():
    api = Forward()
    queue = api.queue()
    scale, out, x = (
        kernels_for(queue.context)["scale"],
        floats(queue.context, 0),
        floats(queue.context, 1),
    )
    scale(queue, out, x, 0.0, global_size=1)
    api.counts.clear()
    for value in (0, np.float32(0), -0.0):
        assert scale(queue, out, x, value, global_size=1) is None
    assert api.counts == {"clEnqueueNDRangeKernel": 3, "clSetKernelArg": 1}
    assert np.signbit(out.read(queue)[0])
    for function in ("clSetKernelArg", "clEnqueueNDRangeKernel"):
        api.fail(function, raw.CL_INVALID_KERNEL)
        with pytest.raises(cl.errors.InvalidKernel, match=function):
            scale(queue, out, x, 5, global_size=1)
    scale(queue, out, x, 5, global_size=1)
    assert out.read(queue).tolist() == [5]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(-2, 2), st.booleans())))
def test_any_series_of_launches_agrees_with_numpy(queue, kernels, steps):
    model = [np.array([i, 1], np.float32) for i in range(3)]
    buffers = [cl.Buffer.copy_of(queue.context, array) for array in model]
    for to, source, factor, renew in steps:
        if renew:  # The driver is likely to give the new buffer the old one's address.
            buffers[to].close()
            buffers[to] = cl.Buffer.copy_of(queue.context, model[to])
        kernels["scale"](queue, buffers[to], buffers[source], factor, global_size=2)
        model[to] = model[source] * factor
    np.testing.assert_array_equal([buffer.read(queue) for buffer in buffers], model)


def test_a_bound_launch_owns_its_arguments(queue, kernels):
    out, x = floats(queue.context, 0), floats(queue.context, 3)
    launch = kernels["scale"].bind(out, x, 2, global_size=1)
    temporary = kernels["add"].bind(floats(queue.context, 0), 1, global_size=1)
    x.close()
    gc.collect()
    others = [floats(queue.context, 7) for _ in range(10)]
    kernels["scale"](queue, out, others[0], 5, global_size=1)
    launch(queue)
    temporary.enqueue(queue).wait()
    assert [buffer.read(queue)[0] for buffer in (out, *others)] == [6] + [7] * 10


def test_the_queue_is_checked(queue, kernels):
    x, closed = floats(queue.context, 0), cl.Queue(queue.context)
    kernels["add"](closed, x, 1, global_size=1)
    launch = kernels["add"].bind(x, 1, global_size=1)
    launch(closed)
    closed.close()
    for wrong, error in [
        (closed, cl.ClosedError),
        (cl.Queue(), ValueError),
        (queue.context, TypeError),
    ]:
        with pytest.raises(error):
            kernels["add"](wrong, x, 1, global_size=1)
        with pytest.raises(error):
            launch(wrong)


@isolated
def test_eight_threads_share_a_kernel_and_a_queue(queue, kernels):
    needs_asynchrony()
    sys.setswitchinterval(1e-6)
    results = {}

    def work(number):
        x = floats(queue.context, number)
        outs = [cl.Buffer(queue.context, 1, np.float32) for _ in range(1000)]
        for index, out in enumerate(outs):
            kernels["scale"](queue, out, x, index, global_size=1)
        results[number] = [out.read(queue)[0] for out in outs]

    threads = [threading.Thread(target=work, args=(number,)) for number in range(1, 9)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: [number * i for i in range(1000)] for number in range(1, 9)}


def test_names_are_data(queue):
    source = """kernel void lambda(global int *queue, int global_size, int self, int None, int a0) {
        *queue = global_size + self + None + a0; }
        kernel void close() {}"""
    program, out = cl.Program(queue.context, source), cl.Buffer(queue.context, 1, np.int32)
    for _ in range(2):
        program["lambda"](queue, out, 1, 20, 300, 4000, global_size=1)
        program["close"](queue, global_size=1)
    assert out.read(queue).tolist() == [4321]


def test_arguments_go_by_name(queue, kernels, launch):
    out, x = floats(queue.context, 0), floats(queue.context, 3)
    for a in (1, 2):
        launch(kernels["scale"], a=a, global_size=1, x=x, out=out)
        assert out.read(queue).tolist() == [3 * a]
        launch(kernels["scale"], out, a=-a, x=x, global_size=1)
        assert out.read(queue).tolist() == [-3 * a]
    for named, message in [
        ({"a": 1}, "takes 3 arguments after the queue and got 2: .*Missing: x$"),
        ({"x": x, "a": 1, "b": 2}, r"scale\(\) got an unexpected keyword argument 'b'"),
        ({"x": x, "a1": 1}, "unexpected keyword argument 'a1'"),
        ({"x": x, "a": 1, "out": x}, "multiple values for argument 'out'"),
        ({"x": x, "a": "1"}, "argument 3, `float a`, got a str"),
    ]:
        with pytest.raises(TypeError, match=message):
            launch(kernels["scale"], out, **named, global_size=1)
    with pytest.raises(TypeError, match="Sizes go by name"):
        launch(kernels["scale"], (1,), None, out, x, 1, global_size=1)


def test_a_parameter_may_have_any_name(queue, launch):
    names = "queue self in a0 instance UNSET args named wait_for wait_for_ global_size indirect"
    declared = ", ".join(f"int {name}" for name in names.split())
    stores = "".join(f"extra[{i}] = {name};" for i, name in enumerate(names.split()))
    kernel = cl.Program(queue.context, f"kernel void f(global int *extra, {declared}) {{{stores}}}")
    keywords = [*names.split()[:8], "wait_for__", "wait_for_", "global_size_", "indirect_"]
    out = cl.Buffer(queue.context, 12, np.int32)
    for first in (0, 100):
        named = dict(reversed([*zip(keywords, range(first, first + 12), strict=True)]))
        launch(kernel["f"], **named, extra=out, global_size=1)
        assert out.read(queue).tolist() == [*range(first, first + 12)]


def test_kernel_queries(queue, monkeypatch):
    monkeypatch.setenv("CFFI_CL_CACHE_DIR", "off")
    kernels = kernels_for(queue.context)
    kernel, x = kernels["scale"], floats(queue.context, 0)
    assert (kernel.function_name, kernel.num_args, kernel.program) == ("scale", 3, kernels)
    assert 1 <= kernel.work_group_info().size <= queue.device.max_work_group_size
    assert "global_size" in inspect.signature(kernel).parameters
    assert kernel.argument_info(-1).type_name == "float"
    adopted = cl.Kernel.from_int_ptr(kernel.int_ptr, implementation=queue.device.platform.api)
    assert adopted.signature == kernel.signature
    try:
        assert 64 % kernel.suggested_local_size(queue, x, x, 1, global_size=64)[0] == 0
    except cl.UnsupportedError:
        assert "cl_khr_suggested_local_work_size" not in queue.device.extensions
    needs(queue.device.opencl_version >= (2, 1) and queue.device.max_num_sub_groups, "sub-groups")
    info = kernel.sub_group_info(local_size=32, sub_group_count=1)
    assert info.count_for_ndrange * info.max_sub_group_size_for_ndrange >= 32
    assert len(info.local_size_for_sub_group_count) == 1


@isolated
def test_a_large_private_array_under_the_drivers_own_local_size(queue):
    needs(driver() != "Oclgrind", "the speed for this")
    source = """kernel void pick(global int *x) {
        int table[4096], g = get_global_id(0);
        for (int i = 0; i < 4096; i++) table[i] = i + x[g];
        x[g] = table[(x[g] + g) % 4096];
    }"""
    x = cl.Buffer.copy_of(queue.context, np.zeros(8192, np.int32))
    cl.Program(queue.context, source)["pick"](queue, x, global_size=x.size)
    assert np.array_equal(x.read(queue), np.arange(8192) % 4096)


def test_sizes_may_be_arrays_and_a_bound_launch_keeps_their_values(queue, kernels):
    x, count = floats(queue.context, 0, 0), np.array(1)
    launches = [kernels["add"].bind(x, 1, global_size=size) for size in (count, (count,))]
    count += 1
    for launch in launches:
        launch(queue)
    assert x.read(queue).tolist() == [2, 0]
    assert cl.round_up(np.array([5, 8]), (4, 4)) == (8, 8)
