import os

import numpy as np
import pytest

import cffi_cl as cl
from support import Discrete, needs, needs_asynchrony, script

START = """
import os, signal, sys, time, numpy as np, cffi_cl as cl, support
queue = cl.Queue()
context, kernels = queue.context, support.kernels_for(queue.context)
x = cl.Buffer.copy_of(context, np.ones(1 << 20, np.float32))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_gets_fork_error_and_leaves_the_parent_alone():
    script(
        START
        + """
from cffi_cl import raw
launch = kernels["add"].bind(x, 1, global_size=1)
with cl.Recording(queue) as recording:
    launch(recording)
wrapped = cl.Buffer.wrap(context, np.ones(4, np.float32))
uses = [
    lambda: launch(queue), lambda: kernels["add"](queue, x, 1, global_size=1),
    lambda: recording(queue), lambda: x.fill(queue, 9, start=1), lambda: wrapped.read(queue),
    lambda: raw.clFinish(queue.handle), lambda: cl.Buffer(context, 4), cl.Queue, queue.finish,
]
for use in uses:
    use()
if not (child := os.fork()):
    for use in uses:
        try:
            use()
            os._exit(5)
        except cl.ForkError as error:
            assert "spawn" in str(error)
    del x, wrapped, launch, recording, uses, use, queue, kernels, context
    sys.exit(0)
assert os.waitpid(child, 0)[1] == 0
assert x.read(queue)[:2].tolist() == [4, 9]
""",
        CFFI_CL_CACHE_DIR="off",  # A driver's compiler has exit handlers of its own.
    )


def test_signal_handlers_still_fire():
    script(
        """
import os, signal
names = "SIGUSR1 SIGUSR2 SIGTERM SIGHUP SIGINT SIGBREAK".split()
fired, numbers = [], [getattr(signal, name) for name in names if hasattr(signal, name)]
for number in numbers:
    signal.signal(number, lambda number, frame: fired.append(number))
"""
        + START
        + """
kernels["add"](queue, x, 1, global_size=3)
queue.finish()
for number in numbers * 2:
    signal.raise_signal(number)
assert fired == numbers * 2, fired
""",
        CFFI_CL_CACHE_DIR="off",
    )


def test_a_kernels_division_by_zero_is_survived(device):
    needs(device.platform.name != "Oclgrind", "native division")
    script(
        START
        + """
divide = cl.Program(context, "kernel void f(global int *x, int n) { *x /= n; }")["f"]
divide(queue, x.view(np.int32), 0, global_size=1)
queue.finish()
"""
    )


def test_printf_has_appeared_when_the_queue_is_finished():
    printed = script(
        START
        + r"""
cl.Program(context, 'kernel void f() { printf("from the kernel\\n"); }')["f"](queue, global_size=1)
queue.finish()
os.write(1, b"from the host\n")
"""
    ).stdout
    assert printed == "from the kernel\nfrom the host\n"


def test_the_librarys_threads_have_names():
    needs_asynchrony()
    code = """
support.keep_busy(queue, kernels, 0.1).add_done_callback(print)
queue.finish()
import threading
print(*sorted({thread.name.split()[0] for thread in threading.enumerate()}), file=sys.stderr)"""
    assert script(START + code).stderr.split() == ["MainThread", "cffi_cl"]


def test_the_logger_tells_of_builds_cache_misses_and_hidden_copies(caplog):
    caplog.set_level("DEBUG", "cffi_cl")
    queue = Discrete().queue()
    cl.Program(queue.context, f"kernel void f(global int *x) {{ *x = {os.getpid()}; }}")
    cl.Buffer.wrap(queue.context, np.zeros(4)).enqueue_read(queue, np.zeros(8)[::2]).wait()
    for words in ("built <source> in", "is not in the cache", "wrapped array", "packed"):
        assert words in caplog.text
