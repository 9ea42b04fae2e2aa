"""Runs a case of test_large.py in a process of its own, and checks every byte of its memory."""

import functools
import inspect
import os
import time

import numpy as np
import pytest

import cffi_cl as cl
from support import needs, script

EDGE = int(os.environ.get("CFFI_CL_TEST_EDGE", 2**31))
SECONDS = 100

PERIOD = 1_000_003
"""Of the marks. It is prime, so that a byte which is off by a power of two is the wrong one."""
MARKS = (np.arange(PERIOD, dtype=np.uint32) * np.uint32(2654435761) >> 24).astype(np.uint8)
# Few work-items that loop, so that the checks do not lean on large launches.
CHECKS = f"""
#define MARK(i) (uchar)((uint)((ulong)(i) % {PERIOD}) * 2654435761u >> 24)
#define EACH for (long i = get_global_id(0); i < n; i += get_global_size(0))
kernel void stamp(global uchar *bytes, long n) {{ EACH bytes[i] = EXPECTED; }}
kernel void compare(global const uchar *bytes, long n, global long *wrong) {{
    long first = n, count = 0;
    EACH if (bytes[i] != (uchar)(EXPECTED)) first = min(first, i), count++;
    vstore2((long2)(first, count), get_global_id(0), wrong);
}}
"""
ITEMS = min(EDGE // 64, 1 << 18)


class Trial:
    """Makes memory with known bytes and compares every byte. One fault does not hide the next."""

    def __init__(self):
        self.queue = cl.Queue()
        self.context, self.device = self.queue.context, self.queue.device
        self.faults, self.began = 0, time.monotonic()
        self.program = functools.cache(
            lambda expected: cl.Program(self.context, f"#define EXPECTED ({expected})\n{CHECKS}")
        )

    def stamp(self, memory, expected):
        """`expected` is C for the byte at `i`."""
        self.program(expected)["stamp"](self.queue, raw(memory), memory.nbytes, global_size=ITEMS)
        return memory

    def buffer(self, shape, expected="0", dtype=np.uint8):
        return self.stamp(cl.Buffer(self.context, shape, dtype), expected)

    def on_device(self, what, memory, expected):
        wrong = cl.Buffer(self.context, (ITEMS, 2), np.int64)
        compare = self.program(expected)["compare"]
        compare(self.queue, raw(memory), memory.nbytes, wrong, global_size=ITEMS)
        first, count = wrong.read(self.queue).T
        self.expect(what, not count.any(), f"{count.sum()} bytes from {first.min():#x}")

    def on_host(self, what, array, pattern=MARKS, shift=0):
        flat, block = array.reshape(-1).view(np.uint8), np.roll(pattern, -shift)
        block = np.tile(block, -(-PERIOD // block.size))
        parts = ((at, flat[at : at + block.size]) for at in range(0, flat.size, block.size))
        wrong = [at for at, part in parts if not np.array_equal(part, block[: part.size])]
        self.expect(what, not wrong, f"{len(wrong)} blocks from {wrong[:1]}")

    def equal(self, what, found, expected):
        self.expect(what, np.array_equal(found, expected), f"{found}, not {expected}")

    def expect(self, what, is_right, fault):
        verdict = "is right" if is_right else f"is WRONG: {fault}"
        print(f"{time.monotonic() - self.began:.1f} s: {what} {verdict}", flush=True)
        self.faults += not is_right


def raw(memory):
    return memory.view(np.uint8)


def marked(array):
    flat = array.reshape(-1).view(np.uint8)
    for at in range(0, flat.size, PERIOD):
        flat[at : at + PERIOD] = MARKS[: flat.size - at]
    return array


def marks(shape, dtype=np.uint8):
    return marked(np.empty(shape, dtype))


def between(start, count, inside, outside="0"):
    return f"i >= {start} && i < {start + count} ? {inside} : {outside}"


def large(cases):
    """Run a test for each case, in a subprocess. It takes a `Trial` and the case."""

    def decorate(test):
        @functools.wraps(test)
        def in_subprocess(case):
            device = cl.select_device()
            is_roomy = device.global_mem_size >= 16 * EDGE and device.max_mem_alloc_size >= 5 * EDGE
            is_own = EDGE < 2**31 or not device.host_unified_memory
            needs(is_roomy and is_own, "32 GiB of memory of its own")
            result = script(
                f"""
                import faulthandler, runpy
                faulthandler.dump_traceback_later({SECONDS}, exit=True)
                runpy.run_path({inspect.getfile(test)!r})[{test.__name__!r}].run({case!r})""",
                timeout=SECONDS + 10,
                check=False,
            )
            if result.returncode == 77:
                pytest.skip(result.stdout.strip())
            assert result.returncode == 0, result.stdout + result.stderr

        def run(case):
            trial = Trial()
            try:
                test(trial, cases[case])
            except pytest.skip.Exception as reason:
                print(reason)
                raise SystemExit(77) from None
            raise SystemExit(bool(trial.faults))

        in_subprocess.run = run
        in_subprocess.__signature__ = inspect.signature(lambda case: None)
        return pytest.mark.parametrize("case", cases)(in_subprocess)

    return decorate
