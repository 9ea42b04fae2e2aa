"""Checks see through typedefs, macros and structs, in programs from source and from binaries."""

import numpy as np
import pytest

import cffi_cl as cl
from support import Forward, floats, kernels_for, needs, shared_between_tests

BODY = cl.struct_dtype(
    "Body", [("tag", "char"), ("at", "float3"), ("mass", "double", 2), ("id", "int")]
)
SOURCE = (
    cl.struct_declaration(BODY)
    + """
#define out 1
#define COUNT unsigned short
typedef REAL real;
typedef real4_t quad;
typedef global const real *input;
enum mode { OFF, ON };
struct pair { int first; float second; };
kernel void scale(global real *y, input x, real a, COUNT n, enum mode m, quad q) {
    *y = a * *x + n + m + q.w;
}
kernel void weigh(global Body *bodies, Body extra) { bodies[1].mass[1] += extra.at.z + extra.id; }
kernel void pairs(global struct pair *p) { p->second = p->first; }
"""
)


@shared_between_tests
def build(context, route):
    program = cl.Program(context, SOURCE, defines={"REAL": "float", "real4_t": "float4"})
    return program if route == "source" else cl.Program.from_binaries(context, program.binaries)


@pytest.fixture(params=["source", "binaries"])
def program(request, context):
    return build(context, request.param)


def test_typedefs_and_macros(queue, program):
    y, x = floats(queue.context, 0), floats(queue.context, 3)
    good = [y, x, 2, 10, 1, (0, 0, 0, 100)]
    program["scale"](queue, *good, global_size=1)
    assert y.read(queue).tolist() == [117]
    doubles = cl.Buffer(queue.context, 1, np.float64)
    for index, value, error in [
        (0, doubles, TypeError),
        (1, doubles, TypeError),
        (3, 65536, OverflowError),
        (4, 0.5, TypeError),
    ]:
        with pytest.raises(error, match=f"scale\\(\\) argument {index + 1}"):
            program["scale"](queue, *good[:index], value, *good[index + 1 :], global_size=1)


def test_structs_by_pointer_and_by_value(queue, program):
    bodies = np.zeros(2, BODY)
    buffer = cl.Buffer.copy_of(queue.context, bodies)
    extra = bodies[0]
    extra["at"][2] = 0.5
    for number in (1, 2):
        extra["id"] = number  # The same object each time, with other bytes.
        program["weigh"](queue, buffer, extra, global_size=1)
    assert buffer.read(queue)["mass"].tolist() == [[0, 0], [0, 4]]

    packed = np.zeros(2, [("tag", "i1"), ("at", "f4", 4), ("mass", "f8", 2), ("id", "i4")])
    for arguments in [(cl.Buffer.copy_of(queue.context, packed), extra), (buffer, packed[0])]:
        with pytest.raises(TypeError, match="37 bytes each, and the struct has 64"):
            program["weigh"](queue, *arguments, global_size=1)
    with pytest.raises(TypeError, match="one record"):
        program["weigh"](queue, buffer, (1, 2), global_size=1)


def test_a_record_of_the_right_size_must_have_the_right_fields(queue, program):
    right = cl.Buffer.copy_of(queue.context, np.array([(3, 0)], [("a", "i4"), ("b", "f4")]))
    program["pairs"](queue, right, global_size=1)
    assert right.read(queue).tolist() == [(3, 3)]
    for dtype in ([("b", "f4"), ("a", "i4")], [("a", "i2"), ("c", "i2"), ("b", "f4")], "f8"):
        with pytest.raises(TypeError, match="the struct has a 4-byte integer at byte 0"):
            program["pairs"](queue, right.view(dtype), global_size=1)


def test_odd_types_do_not_spoil_the_others(queue):
    source = """typedef float real; struct hidden; typedef union { float f; int i; } either;
        kernel void f(global struct hidden *h, global either *e, real a) { e->f = a; }"""
    out = cl.Buffer(queue.context, 1, [("i", "i4")])
    cl.Program(queue.context, source)["f"](queue, out, out, 2, global_size=1)
    assert out.view(np.float32).read(queue).tolist() == [2]


def test_the_compiler_is_asked_only_when_a_signature_needs_it(monkeypatch):
    monkeypatch.setenv("CFFI_CL_CACHE_DIR", "off")
    api = Forward()
    kernels_for(api.queue().context)
    assert api.counts["clBuildProgram"] == 1


def test_with_no_signature_a_width_is_never_guessed(queue):
    bare = build(queue.context, "source").unchecked_binaries
    needs(all(bare), "binaries")
    scale = cl.Program.from_unchecked_binaries(queue.context, bare)["scale"]
    y, rest = floats(queue.context, 3), (np.uint16(1), np.int32(0), np.zeros(4, np.float32))
    with pytest.raises(TypeError, match="NumPy scalar"):
        scale(queue, y, y, 2.0, *rest, global_size=1)
    scale(queue, y, y, np.float32(2), *rest, global_size=1)
    assert y.read(queue).tolist() == [7]
