"""Checks see through typedefs, macros and structs, in programs from source and from binaries."""

import numpy as np
import pytest

import cffi_cl as cl
from support import Forward, driver, floats, kernels_for, needs, shared_between_tests

MASS = ("double", 2) if cl.select_device().double_fp_config else ("float", 4)
BODY = cl.struct_dtype("Body", [("tag", "char"), ("at", "float3"), ("mass", *MASS), ("id", "int")])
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
    assert buffer.read(queue)["mass"][:, :2].tolist() == [[0, 0], [0, 4]]

    packed = np.zeros(2, [("tag", "i1"), ("at", "f4", 4), ("mass", "f8", 2), ("id", "i4")])
    for arguments in [(cl.Buffer.copy_of(queue.context, packed), extra), (buffer, packed[0])]:
        with pytest.raises(TypeError, match="37 bytes each, and the struct has 64"):
            program["weigh"](queue, *arguments, global_size=1)
    # Oclgrind does not show where the fields of a padded struct lie.
    reason = "unknown fields" if driver() == "Oclgrind" else "got 2 numbers, and the struct has"
    with pytest.raises(TypeError, match=reason):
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


PUT = "kernel void put(global real *x) { *x = 2; }"
HIDDEN = {
    "a macro named as a type": f"#define half 0.5f\ntypedef float real; {PUT}",
    "a redefined type": f"#define double float\n#define bool int\ntypedef double real; {PUT}",
    "the probe's own types": f"#define ulong uint\n#define uchar int\ntypedef float real; {PUT}",
    "a pointer to rows": "kernel void put(global float (*x)[1]) { x[0][0] = 2; }",
    "a kernel that is written twice": f"typedef float real;\n#ifdef A\n{PUT}\n#else\n{PUT}\n#endif",
    "a kernel from a macro": f"typedef float real;\n#define K(n) {PUT.replace('put', 'n')}\nK(put)",
}


@pytest.mark.parametrize("how", HIDDEN)
def test_types_are_checked_however_the_source_hides_them(queue, how):
    context, x = queue.context, floats(queue.context, 0)
    if "kernel" in how:
        parts = [cl.Program.compile(context, text) for text in (HIDDEN[how], "void other() {}")]
        put = cl.Program.link(context, parts)["put"]
    else:
        put = cl.Program(context, HIDDEN[how])["put"]
    put(queue, x, global_size=(np.array(1),))
    assert x.read(queue)[0] == 2
    with pytest.raises(TypeError, match="not of float32"):
        put(queue, cl.Buffer(context, 1, np.float64), global_size=1)


def test_fields_after_a_bool_and_text_fields_are_checked(queue):
    source = """typedef struct { bool on; char name[3]; float a; int n; } S;
        kernel void put(global float *x, global S *s) { *x = s->a + s->n + s->name[1]; }"""
    put, x = cl.Program(queue.context, source)["put"], floats(queue.context, 0)

    def launch(*codes):
        records = np.array([(True, b"ab", 2, 3)], ",".join(["?", "S3", *codes]))
        put(queue, x, cl.Buffer.copy_of(queue.context, records), global_size=1)

    launch("f4", "i4")
    assert x.read(queue)[0] == 5 + ord("b")
    with pytest.raises(TypeError, match="a 4-byte float at byte 4"):
        launch("i4", "f4")
    with pytest.raises(TypeError, match="not of structs"):
        put(queue, x, cl.Buffer(queue.context, 1, "U3"), global_size=1)


def test_local_memory_has_a_type_and_vectors_may_be_records(queue):
    source = "kernel void put(global float4 *x, local float *l, float3 v) { x->x = *l = v.z; }"
    put, record = cl.Program(queue.context, source)["put"], np.array((1, 2, 3, 0), "f4,f4,f4,f4")
    x = cl.Buffer.copy_of(queue.context, record[None])
    for local in (cl.LocalMemory(8), cl.LocalMemory(2, np.float32)):
        put(queue, x, local, record, global_size=1)
    assert x.read(queue).tolist() == [(3, 2, 3, 0)]
    with pytest.raises(TypeError, match="local memory of float16, not of float32"):
        put(queue, x, cl.LocalMemory(4, np.float16), record, global_size=1)
    with pytest.raises(TypeError, match="masked"):
        put(queue, x, local, (1, 2, np.ma.masked), global_size=1)


@pytest.mark.parametrize("hidden", ["image2d_t", "sampler_t"])
def test_a_typedef_of_an_image_or_sampler_works_or_is_refused(queue, hidden):
    head = "kernel void put(global float *x, image2d_t i, sampler_t s)".replace(hidden, "alias")
    source = f"typedef {hidden} alias; {head} {{ *x = read_imagef(i, s, (int2)0).x; }}"
    context, x = queue.context, floats(queue.context, 0)
    put, sampler = cl.Program(context, source)["put"], cl.Sampler(context)
    flat, deep = (cl.Image.copy_of(context, np.ones(shape, "f4")) for shape in [(2, 2), (2, 2, 5)])
    with pytest.raises(TypeError, match=r"argument [23]"):
        put(queue, x, deep, sampler, global_size=1)
    if "hidden_typedefs" in context.devices[0].quirks:
        with pytest.raises(TypeError, match="typedef that this driver mishandles"):
            put(queue, x, flat, sampler, global_size=1)
    else:
        put(queue, x, flat, sampler, global_size=1)
        assert x.read(queue)[0] == 1


def test_a_large_struct_with_padding(queue):
    fields = [("first", "float"), ("at", "float4"), ("many", "int", 201), ("last", "char")]
    dtype = cl.struct_dtype("Large", fields)
    source = """
        typedef struct { float first; float4 at; int many[201]; char last; } Large;
        kernel void total(global Large *x) { x->first = x->at.w + x->many[200] + x->last; }"""
    host = np.zeros(1, dtype)
    host["at"], host["many"], host["last"] = 1, 2, 4
    buffer = cl.Buffer.copy_of(queue.context, host)
    cl.Program(queue.context, source)["total"](queue, buffer, global_size=1)
    assert buffer.read(queue)["first"].tolist() == [7]
