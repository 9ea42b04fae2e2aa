"""Arrays pickle by value, programs and kernels by source, and devices by identity."""

import json
import pickle
import shutil
import struct
import zlib

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl._runtime.wrapper import token_of
from support import ROOT, needs, script

SCALE = "kernel void scale(global float *x) { x[get_global_id(0)] *= GAIN; }"


def elsewhere(things, code, tmp_path, **variables):
    """Run code in a new process, with the unpickled things as its variables."""
    (tmp_path / "things").write_bytes(pytest.importorskip("cloudpickle").dumps(things))
    start = "import pickle, cffi_cl as cl, cffi_cl.array as xp\n"
    start += f"globals().update(pickle.load(open({str(tmp_path / 'things')!r}, 'rb')))\n"
    return script(start + code, **variables).stdout.strip()


def test_in_one_process_everything_comes_back_to_its_own_context(queue):
    kernel = cl.Program(queue.context, SCALE, defines={"GAIN": 3})["scale"]
    x = xp.asarray(np.arange(6, dtype=np.float32), device=queue)[::-2]
    things = (queue.device.platform, queue.device, queue.context, queue, kernel, x)
    *same, scale, copy = pickle.loads(pickle.dumps(things))
    assert same == list(things[:4])
    scale(queue, copy, global_size=3)
    assert (copy.tolist(), x.tolist()) == ([15, 9, 3], [5, 3, 1])


def test_wrappers_from_queries_come_back_to_the_objects_that_they_stood_for(queue):
    program = cl.Program(queue.context, SCALE, defines={"GAIN": 3})
    other = queue.new_ref()
    x = xp.ones(3, np.float32, device=other)
    sent = pickle.dumps(
        [program["scale"].program, queue.context.new_ref(), queue.enqueue_marker().command_queue, x]
    )
    arrived, context, same, copy = pickle.loads(sent)
    assert (arrived.context, context, same) == (queue.context, queue.context, queue)
    arrived["scale"](queue, copy, global_size=3)
    assert (copy + x).tolist() == [4, 4, 4]


def test_a_closed_context_is_not_taken_for_a_new_one_at_its_address(queue):
    closed, sent = [], []
    for _ in range(5):
        with cl.Context(queue.device) as context:
            assert all(pickle.loads(earlier) != context for earlier in sent)
            sent.append(pickle.dumps(context))
            closed.append(context)


def test_in_another_process_they_are_rebuilt_and_work_together(queue, tmp_path):
    folder = tmp_path / "my kernels"
    (folder / "deep").mkdir(parents=True)
    (folder / "k.cl").write_text(f'#include "deep/a.h"\n{SCALE}')
    (folder / "deep/a.h").write_text('#include "../../gain.h"\n')
    (tmp_path / "gain.h").write_text("#define GAIN (SHIFT + 1)\n")
    program = cl.Program.from_file(queue.context, folder / "k.cl", defines={"SHIFT": 2})
    shutil.rmtree(folder)
    (tmp_path / "gain.h").unlink()

    rng = xp.random.default_rng(3, device=queue)
    rng.random(1, np.float32)
    things = {
        "device": queue.device,
        "scale": program["scale"],
        "x": xp.asarray(np.ones((2, 2), np.float32), device=queue),
        "rng": rng,
        "highest": xp.ReductionKernel("max(a, b)", neutral="0", dtype=np.float32),
        "fused": xp.fuse(lambda a: a.__iadd__(1).get().sum()),
    }
    code = """
again = pickle.loads(pickle.dumps(scale))
for kernel in (scale, again):
    kernel(x.device, x, global_size=4)
assert device == cl.select_device() and x.device is xp.default_device()
print(highest(x), fused(x), rng.random(dtype="f4"))"""
    assert elsewhere(things, code, tmp_path) == f"9.0 40.0 {rng.random(dtype='f4')}"


def test_programs_that_were_linked_or_loaded(queue, tmp_path):
    context = queue.context
    parts = [
        cl.Program.compile(
            context,
            '#include "g.h"\n' + SCALE,
            headers={"g.h": "float gain(void);"},
            defines={"GAIN": "gain()"},
        ),
        cl.Program.compile(context, "float gain(void) { return 2; }"),
    ]
    saved = cl.Program(context, SCALE, defines={"GAIN": 5}).binaries
    programs = [cl.Program.link(context, parts), cl.Program.from_binaries(context, saved)]
    code = """
x = xp.ones(1, "f4")
for program in programs:
    program["scale"](x.device, x, global_size=1)
print(x)"""
    assert elsewhere({"programs": programs}, code, tmp_path) == "[10.]"


def test_a_missing_device_is_an_error_and_data_arrives_all_the_same(queue):
    name, token = queue.device.name.encode(), token_of(queue.context._state.wrappers)
    moved = [
        pickle.dumps(thing).replace(name, b"?" * len(name)).replace(token, bytes(16))
        for thing in (queue.device, xp.asarray([1, 2], device=queue))
    ]
    with pytest.raises(cl.errors.DeviceNotFound, match=r"of the device .*\?\?\?.* here there are"):
        pickle.loads(moved[0])
    assert pickle.loads(moved[1]).tolist() == [1, 2]


def test_what_cannot_travel_says_so_and_errors_can(queue):
    with pytest.raises(TypeError, match="Buffer lives in one process"):
        pickle.dumps(cl.Buffer(queue.context, 4))
    with pytest.raises(cl.BuildError) as caught:
        cl.Program(queue.context, "mistake")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (str(error), error.log, error.code) == (str(caught.value), caught.value.log, -11)


def test_a_pickle_in_format_1_opens():
    stored = pickle.loads((ROOT / "tests/format1.pickle").read_bytes())
    x = stored["array"]
    stored["kernel"](x.device, x, global_size=3)
    assert x.tolist() == [0, 2, 4]
    assert stored["scan"](stored["elementwise"](x)).tolist() == [1, 4, 9]
    assert int(stored["generator"].integers(1000)) == stored["next"]


FORMAT_1_SOURCE = """
typedef struct { float a; int b; } S;
kernel void k(global S *s, S t, global const float *c) { s[0] = t; s[0].a += *c; }"""
FORMAT_1_ABOUT = """{"binaries": [%s], "executable": true, "options": [], "ragged": false,
"log": "", "signatures": [["k", [
["s", "global S *s", "pointer", ["", 1, 8, 4, [[0, 4, true], [4, 4, false]], false], "rw", ""],
["t", "S t", "value", ["", 1, 8, 4, [[0, 4, true], [4, 4, false]], false], "rw", ""],
["c", "global const float *c", "pointer", ["float", 1, 4, 4, [], false], "r", ""]]]]}"""


def test_a_saved_program_in_format_1_opens(queue):
    """As 0.1.0 wrote it, around a binary of this driver's."""
    context, device = queue.context, queue.device
    (binary,) = cl.Program(context, FORMAT_1_SOURCE).unchecked_binaries
    needs(binary, "binaries")
    about = (FORMAT_1_ABOUT % json.dumps([device.platform.name, device.name, len(binary)])).encode()
    rest = struct.pack("<Q", len(about)) + about + binary
    saved = struct.pack("<8sIIQ", b"\x89CLPROG\n", 1, zlib.crc32(rest), len(rest)) + rest
    kernel = cl.Program.from_binaries(context, saved)["k"]
    records, one = cl.Buffer(context, 1, "f4,i4"), cl.Buffer.copy_of(context, np.float32([1]))
    kernel(queue, records, (1.5, 2), one, global_size=1)
    assert records.read(queue).tolist() == [(2.5, 2)]
    with pytest.raises(TypeError):
        kernel(queue, cl.Buffer(context, 1, "i4,f4"), (1.5, 2), one, global_size=1)
