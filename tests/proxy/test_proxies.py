import collections
import contextlib
import gc
import inspect
import json

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl import proxy, raw
from cffi_cl._generated.needs import NEEDS
from support import Discrete, eventually, floats, isolated, needs, needs_asynchrony, python

SOURCE = "typedef float real; kernel void add(global real *y, real a) { y[get_global_id(0)] += a; }"


def queue_through(implementation):
    name = cl.select_device().name
    devices = [d for p in cl.platforms(implementation) for d in p.devices() if d.name == name]
    return cl.Queue(device=devices[0])


@pytest.mark.any_driver
def test_every_entry_point_is_unsupported_until_overridden_and_is_forwarded():
    class Echo(proxy.Implementation):
        def call(self, name, *arguments):
            seen.append((name, arguments))
            return 0

    for name in NEEDS:
        seen, arguments = [], tuple(range(len(raw.ffi.typeof(f"{name}_pointer").args)))
        with pytest.raises(cl.UnsupportedError, match=name):
            getattr(proxy.Implementation(), name)(*arguments)
        getattr(proxy.Proxy(Echo()), name)(*arguments)
        assert seen == [(name, arguments)]


def test_a_trace_decodes_arguments(device, tmp_path):
    tracer = proxy.Tracer()
    platform = queue_through(tracer).device.platform
    queue = cl.Queue(cl.Context(platform, properties=cl.ContextProperties(platform=platform)))
    cl.Program(queue.context, SOURCE)["add"](queue, floats(queue.context, 1), 2, global_size=(1, 1))
    with pytest.raises(cl.errors.InvalidValue):
        queue.info(7)
    calls = {call.name: call for call in tracer.calls}
    source = "CL_MEM_USE_HOST_PTR" if queue.context._is_integrated else "CL_MEM_COPY_HOST_PTR"
    assert calls["clCreateBuffer"].arguments["flags"] == f"CL_MEM_READ_WRITE | {source}"
    assert f"CL_CONTEXT_PLATFORM={platform.int_ptr:#x}" in str(calls["clCreateContext"])
    assert calls["clEnqueueNDRangeKernel"].arguments["global_work_size"] == "[1, 1]"
    assert (
        calls["clSetKernelArg"].arguments["arg_value"] == f"bytes {np.float32(2).tobytes().hex()}"
    )
    assert calls["clCreateKernel"].arguments["kernel_name"] == "'add'"
    assert "-> CL_INVALID_VALUE" in str(calls["clGetCommandQueueInfo"])
    assert calls["clBuildProgram"].duration > 0
    tracer.save(tmp_path / "t.json")
    assert {span["name"] for span in json.loads((tmp_path / "t.json").read_text())} >= calls.keys()


def test_a_tracer_with_a_file_keeps_nothing(tmp_path):
    with proxy.Tracer(file=tmp_path / "t.txt") as tracer:
        queue_through(tracer).enqueue_marker().wait()
    assert tracer.calls == []
    assert "clWaitForEvents(num_events=1" in (tmp_path / "t.txt").read_text()


@pytest.mark.any_driver
def test_the_trace_command_runs_an_unchanged_program(tmp_path):
    program = tmp_path / "my program.py"
    program.write_text(
        "import sys, cffi_cl as cl\nfrom cffi_cl import raw\nq = cl.Queue()\n"
        "raw.clFinish(q.handle)\nsys.exit(int(sys.argv[1]))"
    )
    result = python("-m", "cffi_cl", "trace", program, "3", check=False)
    assert (result.returncode, result.stderr.count("clFinish(")) == (3, 1)
    python("-m", "cffi_cl", "trace", "-o", tmp_path / "t.json", program, "0")
    assert "clCreateContext" in [
        span["name"] for span in json.loads((tmp_path / "t.json").read_text())
    ]


def test_a_fault_comes_at_the_nth_use():
    faults = proxy.FaultInjector()
    context = queue_through(faults).context
    faults.fail("clCreateBuffer", raw.CL_INVALID_VALUE, after=1)
    cl.Buffer(context, 4)
    with pytest.raises(cl.errors.InvalidValue, match="clCreateBuffer"):
        cl.Buffer(context, 4)
    assert cl.Buffer(context, 4).mem_size == 4
    with pytest.raises(ValueError, match="no OpenCL function"):
        faults.fail("clCreateBufer", -1)


def test_a_leak_has_its_line_and_a_release_too_many_is_stopped():
    checker = proxy.LeakChecker()
    queue = queue_through(checker)
    buffer, line = cl.Buffer(queue.context, 4), inspect.currentframe().f_lineno
    (live,) = [handle for handle in checker.live if handle.ctype == "cl_mem"]
    assert (live.address, live.file, live.line) == (buffer.int_ptr, __file__, line)
    handle = buffer.handle
    buffer.close()
    with pytest.raises(proxy.OverReleaseError, match=f"test_proxies.py:{line}"):
        checker.clReleaseMemObject(handle)
    del queue
    assert checker.live == []


def scenario(queue):
    context = queue.context
    add = cl.Program(context, SOURCE)["add"]
    host = np.zeros((2, 256), np.float32)
    wrapped, x = cl.Buffer.wrap(context, host), cl.Buffer.copy_of(context, host)
    other, gate = cl.Queue(context), cl.UserEvent(context)
    try:
        event = add.enqueue(other, wrapped, 1, global_size=512, wait_for=[gate])
    finally:
        gate.complete()
    wrapped.copy_to(queue, x, wait_for=[event])
    with cl.Recording(queue) as recording:
        add(recording, x.sub_buffer(0, 4), 1, global_size=4)
    recording(queue)
    with x.map(queue) as view:
        view[0, 1] += 1
    x[1:, :2].write(queue, np.full((1, 2), 7, np.float32))
    image = cl.Image(context, (2, 64, 4))
    with queue.profile():
        image.copy_from(queue, x.reshape(2, 64, 4))
    if queue.device.opencl_version >= (2, 0):
        add(queue, cl.svm_empty(context, 4, np.float32, fine=False), 1, global_size=4)
    assert image.read(queue)[:, 0, :2].tolist() == [[2, 3], [7, 7]]


def sweep(inner):
    needs_asynchrony()
    faults = proxy.FaultInjector(inner)
    checker = proxy.LeakChecker(faults)
    tracer = proxy.Tracer(checker)
    for _ in range(2):  # The second time, what is read once has been.
        tracer.calls.clear()
        scenario(queue_through(tracer))
    counts = collections.Counter(call.name for call in tracer.calls)
    raised = 0
    for name, count in counts.items():
        # A release that fails is a leak by definition. Polling makes any number of queries.
        for after in range(min(count, 40) * (not name.startswith(("clRelease", "clSVMFree")))):
            queue = queue_through(tracer)
            faults.fail(name, raw.CL_INVALID_OPERATION, after=after)
            try:
                scenario(queue)
            except cl.Error:
                raised += 1
            faults.clear()
            gc.collect(0)
            try:
                queue.finish(timeout=20)
            except cl.Error as error:
                assert "dropped before it was set" in str(error), (name, after)
            x = floats(queue.context, 1)
            x.fill(queue, 2)
            assert x.read(queue).tolist() == [2], (name, after)
            del queue, x
            with contextlib.suppress(AssertionError):  # The poller fails dropped user events.
                eventually(lambda: not checker.live, seconds=5)
            assert list(map(str, checker.live)) == [], (name, after)
            tracer.calls.clear()
    assert raised > 50


@isolated
def test_any_call_may_fail_without_a_leak_or_a_wreck():
    sweep(cl.select_device().platform.api)


@isolated
def test_any_call_may_fail_on_a_discrete_device():
    sweep(Discrete())


@pytest.mark.any_driver
def test_the_plugin_gives_fixtures_and_finds_leaks(tmp_path):
    needs(cl.devices(), "a driver")
    (tmp_path / "test_mine.py").write_text("""
import cffi_cl as cl
KEPT = []
def test_tidy(cl_queue, cl_device):
    assert cl.Buffer(cl_queue.context, 4).context.devices == (cl_device,)
def test_untidy(cl_queue):
    KEPT.append(cl.Buffer(cl_queue.context, 4))
""")
    command = ["-m", "pytest", "-p", "cffi_cl.pytest_plugin"]
    assert f"{2 * len(cl.devices())} passed" in python(*command, cwd=tmp_path).stdout
    report = python(
        *command, "--cl-leak-check", "--cl-device=0:0", cwd=tmp_path, check=False
    ).stdout
    assert "2 passed, 1 error" in report
    assert f"from clCreateBuffer at {tmp_path / 'test_mine.py'}:7" in report


@pytest.mark.any_driver
def test_the_plugin_gives_way_to_a_projects_own_option_and_fixture(tmp_path):
    (tmp_path / "conftest.py").write_text("""
import pytest
def pytest_addoption(parser):
    parser.addoption("--cl-device", type=int, default=0)
@pytest.fixture
def cl_device(request):
    return request.config.getoption("cl_device")
""")
    (tmp_path / "test_mine.py").write_text("def test_mine(cl_device): assert cl_device == 7")
    command = ["-m", "pytest", "-v", "-p", "cffi_cl.pytest_plugin", "--cl-device", "7"]
    assert "test_mine PASSED" in python(*command, cwd=tmp_path).stdout
