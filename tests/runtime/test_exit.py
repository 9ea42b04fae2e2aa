"""A normal exit loses nothing. After Ctrl-C or an uncaught exception it is prompt."""

import sys

import numpy as np
import pytest

from support import needs, needs_asynchrony, script

START = """
import atexit, os, signal, sys, threading, time, numpy as np, cffi_cl as cl, support
signal.signal(signal.SIGINT, signal.default_int_handler)
queue = cl.Queue()
context, kernels = queue.context, support.kernels_for(queue.context)
x = cl.Buffer.copy_of(context, np.ones(1 << 20, np.float32))
def ctrl_c_soon():
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    timer.daemon = True
    timer.start()
"""
MANY = "for _ in range(50): "
BRIEF = {
    "copies": MANY + "x.enqueue_read(queue, np.empty(x.size, 'f'))",
    "wrapped": MANY + "x.copy_to(queue, cl.Buffer.wrap(context, np.empty(x.size, 'f')))",
    "gate": "x.enqueue_read(queue, np.empty(x.size, 'f'), wait_for=(g := cl.UserEvent(context)))",
    "first launch": "cl.Program(context, 'kernel void f(global float *x) { *x = sin(*x + %d); }'"
    " % os.getpid())['f'](queue, x, global_size=1)",
}
ENDLESS = {
    "callbacks": MANY + "x.enqueue_fill(queue, 1).add_done_callback(lambda e: time.sleep(999))",
    "long kernel": "support.keep_busy(queue, kernels, 600)",
    "dropped queue": "support.keep_busy(cl.Queue(context), kernels, 600)",
}
# C's `puts` as an exit handler of another library.
C_HANDLER = """
import ctypes
libc = ctypes.CDLL(None)
libc.strdup.restype = ctypes.c_void_p
libc["__cxa_atexit"](libc.puts, ctypes.c_void_p(libc.strdup(b"handler")), None)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs glibc")


def run(*lines):
    needs_asynchrony()
    return script("\n".join([START, *lines]), timeout=60, check=False)


@pytest.mark.parametrize("pending", BRIEF)
def test_a_normal_exit_keeps_status_and_output(pending):
    result = run(BRIEF[pending], "print('bye')", "sys.exit(3)")
    assert (result.returncode, result.stdout, result.stderr) == (3, "bye\n", "")


@pytest.mark.parametrize("pending", BRIEF | ENDLESS)
def test_an_uncaught_exception_exits_promptly(pending):
    result = run((BRIEF | ENDLESS)[pending], "print('bye')", "1 / 0")
    assert (result.returncode, result.stdout) == (1, "bye\n"), result.stderr
    assert "Exception" not in result.stderr


@pytest.mark.parametrize("pending", ENDLESS)
def test_the_wait_at_exit_gives_way_to_ctrl_c(pending):
    result = run(ENDLESS[pending], "ctrl_c_soon()", "sys.exit(3)")
    assert result.returncode == 3, result.stderr
    assert "Exception" not in result.stderr


def test_a_program_that_catches_ctrl_c_does_not_wait_again():
    wait = "try: queue.finish()\nexcept KeyboardInterrupt: print('bye')"
    result = run(ENDLESS["long kernel"], "ctrl_c_soon()", wait)
    assert (result.returncode, result.stdout) == (0, "bye\n"), result.stderr
    assert "still running" in result.stderr


@on_linux
def test_c_exit_handlers_are_skipped_only_in_a_prompt_exit_that_says_so():
    for ending in ["support.keep_busy(queue, kernels, 0.5)", "1 / 0"]:
        result = run(C_HANDLER, ending)
        assert (result.stdout, "cffi_cl:" in result.stderr) == ("handler\n", False)
    result = run(C_HANDLER, ENDLESS["long kernel"], "1 / 0")
    assert (result.stdout == "") == ("exit handlers" in result.stderr)


WRITERS = {
    "kernel": "write()",
    "ahead of a gate": "write(); x.fill(queue, 0, wait_for=(gate := cl.UserEvent(context)))",
    "strided read": "x.fill(queue, 2); slow(); x.enqueue_read(queue, file[::2], count=2)",
    "callback": "slow().add_done_callback(lambda _: (time.sleep(0.4), file.fill(2)))",
    "released by a callback": "gate = cl.UserEvent(context); e = slow(); "
    "e.add_done_callback(lambda _: gate.complete()); queue.enqueue_barrier(wait_for=gate); write()",
    "thread": "threading.Thread(target=lambda: (time.sleep(0.2), write())).start()",
    "atexit": "atexit.register(write)",
    "dropped context": "write(); del queue, context, kernels, x",
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_normal_exit_waits_for_what_writes_a_file(writer, tmp_path):
    result = run(
        f"file = np.memmap({str(tmp_path / 'out')!r}, 'f4', 'w+', shape=4)",
        "def slow(): return support.keep_busy(queue, kernels, 0.5)",
        "def write(): slow(); cl.Buffer.wrap(context, file).fill(queue, 2)",
        WRITERS[writer],
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert np.fromfile(tmp_path / "out", "f4")[0] == 2


@pytest.mark.parametrize("is_first", [True, False])
def test_an_atexit_handler_may_await(is_first):
    needs_asynchrony()
    handler = """
import asyncio, atexit
async def last():
    await support.keep_busy(queue, kernels, 0.2)
    print("awaited")
atexit.register(lambda: asyncio.run(last()))
"""
    assert script(handler + START if is_first else START + handler).stdout == "awaited\n"


@pytest.mark.parametrize("delay", [0.05, 0.2, 0.4])
def test_daemon_threads_may_be_building_and_launching(delay):
    result = run(
        "def build():",
        "    while True:",
        "        text = 'kernel void f(global float *x) { *x = %d; }' % time.time_ns()",
        "        cl.Program(context, text)['f'](queue, x, global_size=1)",
        "for _ in range(2): threading.Thread(target=build, daemon=True).start()",
        f"time.sleep({delay})",
    )
    assert result.returncode == 0, result.stderr
    assert "cffi_cl:" not in result.stderr


def test_exit_waits_for_native_kernels_beside_a_held_queue_and_tells_of_their_errors(device):
    needs(device.shares_host_memory, "native kernels")
    result = run(
        "held, gate = cl.Queue(context), cl.UserEvent(context)",
        "held.enqueue_marker(wait_for=gate)",
        "for n in range(6): cl.enqueue_native(queue, lambda: (time.sleep(0.1), print(end='.')))",
        "cl.enqueue_native(queue, lambda: 1 / 0)",
    )
    assert (result.returncode, result.stdout) == (0, "." * 6), result.stderr
    assert "nothing waited for a command that failed: ZeroDivisionError" in result.stderr


def test_a_prompt_exit_survives_dropped_buffers_on_an_integrated_gpu():
    result = run(
        "queue = support.Integrated().queue()",
        "spin = support.kernels_for(queue.context)['spin']",
        "for _ in range(3000): spin(queue, cl.Buffer(queue.context, 4, 'f'), 10**5, global_size=1)",
        "1 / 0",
    )
    assert result.returncode == 1, result.stderr
