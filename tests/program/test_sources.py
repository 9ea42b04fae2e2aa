"""What a source's text, paths and defines mean, and what the compiler tells of its types."""

import os
import pickle

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl._driver import calls
from cffi_cl._program.build import c_text
from cffi_cl._program.built import KnownPrograms
from cffi_cl._program.signature import CType
from cffi_cl.raw import CL_PROGRAM_KERNEL_NAMES
from support import Forward, driver, floats, needs

PUT = "kernel void put(global float *x) { *x = VALUE; }"
FLOAT = CType.built_in("float")


def value_of(queue, program, name="put"):
    x = floats(queue.context, 0)
    program[name](queue, x, global_size=1)
    return x.read(queue)[0]


def ctypes_of(context, source, **options):
    return [p.ctype for p in cl.Program(context, source, **options)["k"].signature.parameters]


def test_pointers_to_arrays_are_pointers_to_their_elements(context):
    source = """typedef float row[3]; typedef row grid[2]; typedef global const row *rows;
        typedef struct { int n; float x; } pair; typedef pair couple[2];
        kernel void k(global const float (*a)[3], constant float (*b)[2][3], local row *c,
            global const grid *d, rows e, global row (*f)[2], global couple *g) {}"""
    pair = CType("", 1, 8, 4, ((0, 4, False), (4, 4, True)))
    assert ctypes_of(context, source) == [*[FLOAT] * 6, pair]


def test_the_types_that_hold_a_union_are_known(context):
    source = """union word { float f; int i; }; typedef struct { float b; int a; } plain;
        typedef struct { long n; union { char c; uchar u; } tag; } holder;
        kernel void k(global union word *w, global holder *h, global plain *p, plain v) {}"""
    plain = CType("", 1, 8, 4, ((0, 4, True), (4, 4, False)))
    *unions, pointed, value = ctypes_of(context, source)
    assert [(ctype.size, ctype.has_union) for ctype in unions] == [(4, True), (16, True)]
    assert pointed == value == plain


@pytest.mark.parametrize(
    "more",
    [
        "__kernel __attribute__((reqd_work_group_size(1, 1, 1))) void j() { local int n; n = 1; }",
        "#define JOIN(a, b) a##b\n#define OF(a, b) JOIN(a, b)\nconstant int OF(my_, kernel) = 1;",
    ],
)
def test_types_are_found_whatever_else_the_source_has(context, more):
    source = f"typedef float real;\n{more}\nkernel void k(global real *x, real a) {{}}"
    assert ctypes_of(context, source) == [FLOAT, FLOAT]


def test_the_probe_leaves_the_users_kernels_out(monkeypatch):
    class Watching(Forward):
        def clCreateKernel(self, program, name, status):
            listed = calls.query_bytes(
                self.inner, "clGetProgramInfo", program, CL_PROGRAM_KERNEL_NAMES
            )
            kernels[name] = calls.text_of(listed)
            return self.inner.clCreateKernel(program, name, status)

    monkeypatch.setenv("CFFI_CL_CACHE_DIR", "off")
    monkeypatch.setenv("CFFI_CL_QUIRKS", "-costly_builds")
    kernels = {}
    source = "typedef float real; kernel void k(real a) {} __kernel void j(int n) {}"
    assert ctypes_of(Watching().queue().context, source) == [FLOAT]
    assert kernels[b"cffi_cl_probe"] == "cffi_cl_probe"


@pytest.fixture
def probing_inside(monkeypatch):
    """A counting driver that builds the probe with the program."""
    monkeypatch.setenv("CFFI_CL_CACHE_DIR", "off")
    monkeypatch.setenv("CFFI_CL_QUIRKS", "+costly_builds")
    return Forward()


@pytest.mark.parametrize(
    ("source", "builds"),
    [
        ("kernel void k(global const real *restrict x, const real a) {}", 1),
        ("#ifndef K\n#define K\n__kernel void\nk(__constant real *x, real a) {}\n#endif", 1),
        ("#if 0\nkernel void j(gone a) { gone; }\n#endif\nkernel void k(real a, real b) {}", 1),
        ("#define wide float\nkernel void k(wide a, real b) { (void)(wide)1; }", 1),
        ("#define IN global const\nkernel void k(IN real *x, float a) {}", 1),
        ("#if 1\nkernel void k(real a, real b) {}\n#endif", 2),
        ("typedef float other;\n#define B other b\nkernel void k(real a, B) {}", 2),
    ],
)
def test_types_that_the_text_foretells_take_no_second_build(probing_inside, source, builds):
    context = probing_inside.queue().context
    assert ctypes_of(context, f"typedef float real;\n{source}") == [FLOAT, FLOAT]
    assert probing_inside.counts["clBuildProgram"] == builds


def test_a_probe_in_the_program_does_not_show(probing_inside):
    context = probing_inside.queue().context
    source = "typedef float real; kernel void k(real a) { (void)a; }"
    program = cl.Program(context, source, options="-Werror")
    assert probing_inside.counts["clBuildProgram"] == 1
    assert (list(program), program.kernel_names, program.num_kernels) == (["k"], "k", 1)
    assert (program.source, "warning" in program.build_log) == (source, False)
    assert list(pickle.loads(pickle.dumps(program))) == ["k"]
    with pytest.raises(cl.BuildError, match="missing") as caught:
        cl.Program(context, source + "void f(void) { missing = 1;")
    assert "cffi_cl_" not in str(caught.value)


def test_a_program_with_a_probe_keeps_its_types_when_it_comes_back(probing_inside):
    needs(driver() != "Oclgrind", "defines and text that the driver gives back")
    context = probing_inside.queue().context
    program = cl.Program(context, "typedef float real; kernel void k(real a) {}")
    context._state.attached[KnownPrograms].clear()
    assert program._adopt(program._api, program._handle)["k"].signature == program["k"].signature


@pytest.mark.parametrize(
    ("code", "may"),
    [
        ("float f(int i) { union { int i; float f; } u = {i}; if (i) {} return u.f; }", False),
        ("int f(int i) {\n#if A\n{ union { int i; } u; }\n#else\n#endif\nreturn i; }", False),
        ("typedef union { int i; } u; int f(void) { return 1; }", True),
        ("STRUCT(s) { union { int i; } u; };", True),
        ("struct s { union { int i; } u; int f() { return 1; } };", True),
        ("int f(void) {\n#define U union\nreturn 1; }", True),
        ("#define END }\nint f(void) { return 1; END typedef union { int i; } u; }", True),
        ("#if A\nint f() {\n#else\nint f(int i) {\n#endif\nreturn 1; } union u; return }", True),
    ],
)
def test_only_a_union_that_is_surely_in_a_function_is_ignored(code, may):
    assert c_text.may_export_union(code) == may


def test_cxx_has_typedefs_structs_and_references(queue):
    context = queue.context
    try:
        cl.Program(context, "class A {}; kernel void k(int n) {}", options="-cl-std=CLC++")
    except cl.BuildError:
        needs(False, "C++ for OpenCL")
    source = """using real = float; struct S { uint n; real x; }; enum E : short { ON };
        typedef real row[3];
        kernel void k(real a, global const real *b, global float &c, global const real &d,
            global row *e, global S *s, E f) {}"""
    pair = CType("", 1, 8, 4, ((0, 4, False), (4, 4, True)))
    expected = [*[FLOAT] * 5, pair, CType.built_in("short")]
    assert ctypes_of(context, source, options="-cl-std=CLC++") == expected
    source = "kernel void put(global float &x) { x = 4; }"
    assert value_of(queue, cl.Program(context, source, options="-cl-std=CLC++")) == 4


def test_numpy_integers_keep_their_types_and_work_in_conditions(queue):
    names = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong")
    lines, defines = [], {}
    for name, code in zip(names, ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), strict=True):
        for number in (np.iinfo(code).min, 5):
            defines[macro := f"N{len(defines)}"] = np.dtype(code).type(number)
            lines.append(f"#if ({macro} == 5) == {int(number == 5)}")
            lines.append(f"+ __builtin_types_compatible_p(__typeof__({macro}), {name})\n#endif")
    source = PUT.replace("VALUE", "\n".join(["0", *lines, ""]))
    assert value_of(queue, cl.Program(queue.context, source, defines=defines)) == 16


def test_a_kernel_may_have_the_name_of_a_built_in_function(queue):
    program = cl.Program(queue.context, PUT.replace("put", "step"), defines={"VALUE": 3})
    assert (list(program), "step" in program, "sign" in program) == (["step"], True, False)
    assert value_of(queue, program, "step") == 3
    assert (program["step"].name, str(program["step"].signature)[:5]) == ("step", "step(")


def test_a_parameter_may_have_the_name_of_a_built_in_function(queue):
    put = cl.Program(queue.context, "kernel void put(global float *x, float step) { *x = step; }")
    put["put"](queue, x := floats(queue.context, 0), step=3, global_size=1)
    assert x.read(queue)[0] == 3


def test_a_typedef_with_a_qualifier_is_checked(context, tmp_path):
    (tmp_path / "pair.h").write_text(
        "\n/* é */ typedef const struct { int n; float x; } pair;", "utf-8"
    )
    source = """#include "pair.h"
        typedef global struct { struct { int n; } inner; /* } */ float x; } held;
        kernel void k(global pair *a, held *b, pair c) {}"""
    pair = CType("", 1, 8, 4, ((0, 4, False), (4, 4, True)))
    assert ctypes_of(context, source, include_dirs=tmp_path) == [pair] * 3


def test_every_wrapper_of_a_program_knows_its_source(context):
    for build in (cl.Program, cl.Program, cl.Program.compile):
        program = build(context, PUT, defines={"VALUE": 1})
        assert (program.source, program.new_ref().source) == (PUT, PUT)


def test_dots_after_a_link_lead_where_the_system_takes_them(queue, tmp_path):
    needs(os.name == "posix", "symbolic links")
    (tmp_path / "real/deep").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "real/deep")
    (tmp_path / "value.h").write_text("#define VALUE 1\n")
    (tmp_path / "real/value.h").write_text("#define VALUE 2\n")
    (tmp_path / "real/k.cl").write_text(source := f'#include "value.h"\n{PUT}')
    (tmp_path / "real/deep/k.cl").write_text(f'#include "../value.h"\n{PUT}')
    programs = [
        cl.Program.from_file(queue.context, tmp_path / "link/../k.cl"),
        cl.Program.from_file(queue.context, tmp_path / "link/k.cl"),
        cl.Program(queue.context, source, include_dirs=tmp_path / "link/.."),
        cl.Program(queue.context, source, options=[f"-I{tmp_path}/link/../"]),
    ]
    programs += pickle.loads(pickle.dumps(programs))
    assert [value_of(queue, program) for program in programs] == [2] * 8


@pytest.mark.parametrize("later", ["typedef int real; typedef struct { real b, a; } pair;", None])
def test_later_questions_are_about_the_headers_that_were_built(queue, tmp_path, later):
    (header := tmp_path / "types.h").write_text(
        "typedef float real; typedef struct { real a, b; } pair;"
    )
    source = '#include "types.h"\nkernel void put(global float *x, pair p) { *x = p.a; }'
    whole = cl.Program(queue.context, source, include_dirs=tmp_path)
    part = cl.Program.compile(queue.context, source, include_dirs=tmp_path)
    header.write_text(later) if later else header.unlink()
    linked = cl.Program.link(queue.context, [part])
    for program, pair in [(whole, {"a": 3, "b": 4}), (linked, (3, 4))]:
        program["put"](queue, x := floats(queue.context, 0), pair, global_size=1)
        assert x.read(queue)[0] == 3
