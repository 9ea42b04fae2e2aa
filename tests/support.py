"""What the tests share: kernels, stand-ins for what no driver here offers, and subprocesses."""

import collections
import contextlib
import functools
import inspect
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
import timeit
from pathlib import Path

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl import proxy, raw
from cffi_cl._driver import quirks

ROOT = Path(__file__).parent.parent
KERNELS = Path(__file__).with_name("kernels.cl")
CACHES = []
DRIVERS_NOTICE = re.compile(r"(?m)^=== Rusticl warning: .* ===\n")
"""Mesa 26.3 prints this in every process that loads it."""
NVIDIAS = frozenset(
    name
    for name, quirk in quirks.TABLE.items()
    if quirks.NVIDIA in quirk.drivers and quirk.kind == "workaround"
)

on_both_kinds = pytest.mark.parametrize("context", ["own", "discrete", "integrated"], indirect=True)


class Forward(proxy.FaultInjector):
    """The selected device's driver, with its calls counted."""

    extra_quirks = cured_quirks = frozenset()

    def __init__(self):
        device = cl.select_device()
        super().__init__(device.platform.api)
        self.index = device.platform.devices().index(device)
        self.counts = collections.Counter()

    def call(self, name, *arguments):
        self.counts[name] += 1
        return super().call(name, *arguments)

    def queue(self, **options):
        device = cl.platforms(self)[0].devices()[self.index]
        device.quirks = (device.quirks | self.extra_quirks) - self.cured_quirks
        return cl.Queue(device=device, **options)


class Discrete(Forward):
    """Describes the device as a GPU with memory of its own, so that the library copies."""

    answers = {raw.CL_DEVICE_TYPE: raw.CL_DEVICE_TYPE_GPU, raw.CL_DEVICE_HOST_UNIFIED_MEMORY: 0}

    def clGetDeviceInfo(self, device, query, size, value, size_out):
        status = self.inner.clGetDeviceInfo(device, query, size, value, size_out)
        if value and query in self.answers:
            raw.ffi.memmove(value, self.answers[query].to_bytes(size, sys.byteorder), size)
        return status


class Integrated(Discrete):
    """Describes the device as a GPU that reaches the host's memory."""

    answers = Discrete.answers | {raw.CL_DEVICE_HOST_UNIFIED_MEMORY: 1}


class LikeNvidia(Discrete):
    """Notes each sub-buffer that is made while the driver still has one that overlaps it."""

    extra_quirks = NVIDIAS

    def __init__(self):
        super().__init__()
        self.live, self.overlaps = {}, []

    def call(self, name, *arguments):
        result = super().call(name, *arguments)
        if name == "clCreateSubBuffer":
            ours = range(arguments[3].origin, arguments[3].origin + arguments[3].size)
            for parent, theirs, _ in list(self.live.values()):
                meet = theirs.start < ours.stop and ours.start < theirs.stop
                self.overlaps += [ours] * (parent == arguments[0] and meet and ours != theirs)
            self.live[result] = [arguments[0], ours, 1]
        elif name.endswith("MemObject") and (entry := self.live.get(arguments[0])):
            entry[2] += 1 if "Retain" in name else -1
            if not entry[2]:
                del self.live[arguments[0]]
        return result


class Watching(Forward):
    """Tracks which blocks are mapped, in the order of the calls. CPU drivers do not care."""

    def __init__(self):
        super().__init__()
        self.mapped, self.used, self.faults = set(), None, []

    def call(self, name, *arguments):
        if name == "clEnqueueSVMMap":
            self.faults += ["mapped twice"] * (arguments[3] in self.mapped)
            self.mapped.add(arguments[3])
        elif name == "clEnqueueSVMUnmap":
            self.faults += ["unmapped twice"] * (arguments[1] not in self.mapped)
            self.mapped.discard(arguments[1])
        elif name == "clEnqueueNDRangeKernel":
            self.faults += ["used while mapped"] * (self.used in self.mapped)
        return super().call(name, *arguments)


def shared_between_tests(function):
    """Cache what is slow to make. The leak check empties these caches after each test."""
    CACHES.append(functools.cache(function))
    return CACHES[-1]


def kernels_for(context):
    return cl.Program.from_file(context, KERNELS)


def driver():
    return cl.select_device().platform.name


def scaled(size):
    """Oclgrind interprets kernels, a thousand times slower than others run them."""
    return size // 16 | 1 if driver() == "Oclgrind" else size


def logs_warnings():
    return driver() != "rusticl"


def needs(condition, feature):
    """Skip for a feature that the device lacks."""
    if not condition:
        pytest.skip(f"the device lacks {feature}")


def supported(make, *arguments, **options):
    try:
        return make(*arguments, **options)
    except cl.UnsupportedError as error:
        needs(False, str(error).partition("support ")[2])


def needs_system(*systems, feature):
    """Skip for a feature that only these values of `sys.platform` have."""
    if sys.platform not in systems:
        pytest.skip(f"this system lacks {feature}")


def needs_asynchrony():
    needs(driver() != "Oclgrind", "asynchronous commands: it runs them inside clFlush")


def needs_pyopencl():
    """It has a loader of its own, which does not know the [cpu] extra."""
    try:
        import pyopencl
    except ImportError:  # On Windows, also where the system has no loader.
        needs_tool(False, "PyOpenCL")
    with contextlib.suppress(pyopencl.Error):
        if driver() in [platform.name for platform in pyopencl.get_platforms()]:
            return
    pytest.skip("PyOpenCL does not see this driver")


def needs_tool(found, what):
    """Skip for a missing tool or input, except in CI, which installs them all."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


def tool(name):
    needs_tool(shutil.which(name), name)
    return name


def floats(context, *values):
    return cl.Buffer.copy_of(context, np.array(values, np.float32))


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def keep_busy(queue, kernels, seconds):
    """Enqueue a kernel that runs for about that long."""
    out = cl.Buffer(queue.context, 1, np.float32)
    trial = kernels["spin"].bind(out, 2_000_000, global_size=1)
    fastest = min(timeit.repeat(lambda: trial.enqueue(queue).wait(), number=1, repeat=5))
    rounds = int(2_000_000 * seconds / fastest)
    return kernels["spin"].enqueue(queue, out, rounds, global_size=1)


def python(*arguments, timeout=60, cwd=None, check=True, **variables):
    path = os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")]).rstrip(
        os.pathsep
    )
    environment = {**os.environ, "PYTHONPATH": path, **variables}
    environment = {name: str(value) for name, value in environment.items() if value is not None}
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, cwd=cwd, env=environment
    )
    result.stderr = DRIVERS_NOTICE.sub("", result.stderr)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def script(code, **options):
    return python("-c", textwrap.dedent(code), **options)


def isolated(test):
    """Run a test in a process of its own, with a time limit, where failing is a crash or a hang.

    It may take `queue` and `kernels`. It must also exit cleanly, with nothing ignored.
    """

    @functools.wraps(test)
    def in_subprocess():
        result = script(
            f"""
            import runpy, support
            test = runpy.run_path({inspect.getfile(test)!r})[{test.__name__!r}].test
            support.call_with_fixtures(test)""",
            timeout=110,
            check=False,
        )
        if result.returncode == 77:
            pytest.skip(result.stdout.strip())
        assert result.returncode == 0, result.stdout + result.stderr
        assert "Exception ignored" not in result.stderr

    in_subprocess.test = test
    in_subprocess.__signature__ = inspect.Signature()
    return pytest.mark.isolated(in_subprocess)


def call_with_fixtures(test):
    names = inspect.signature(test).parameters
    queue = cl.Queue() if names else None
    try:
        test(**{n: queue if n == "queue" else kernels_for(queue.context) for n in names})
    except pytest.skip.Exception as reason:
        print(reason)
        sys.exit(77)


HIDDEN_DRIVERS = {"CFFI_CL_LIBRARY": "/nonexistent/libOpenCL.so"}
