"""Data is accepted if its scalars lie as the parameter's do, and advice never damages it."""

import gc

import numpy as np
import pytest

import cffi_cl as cl
from support import driver, floats, needs, shared_between_tests

SOURCE = """
typedef struct { float x, y, v, s; } Point;
typedef struct { float re, im; } Pair;
typedef struct { float3 at; float mass; } Padded;
typedef struct { char tag; Pair z; uint counts[2]; } Mixed;
kernel void point(global float *out, global Point *p) { *out = p[1].y; }
kernel void pair(global float *out, global Pair *p, Pair z) { *out = p[1].im + 100 * z.im; }
kernel void padded(global float *out, global Padded *p) { *out = p[1].mass; }
kernel void quad(global float *out, global float4 *p, float4 v) { *out = p->w + 100 * v.z; }
kernel void triple(global float3 *p) {}
kernel void first(global float *out, global float *p, int n) { *out = p[n]; }
kernel void whole(global int *p) {}
kernel void mixed(global float *out, Mixed m) {
    out[0] = m.tag; out[1] = m.z.re; out[2] = m.z.im; out[3] = m.counts[0]; out[4] = m.counts[1];
}"""
program_for = shared_between_tests(lambda context: cl.Program(context, SOURCE))


def counting(queue, *shape, dtype=np.float32, **options):
    data = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
    return cl.Buffer.copy_of(queue.context, data, **options)


def run(queue, name, *arguments, count=1, program=None):
    """The whole way, and then the fast one."""
    kernel, results = (program or program_for(queue.context))[name], []
    for _ in range(2):
        out = floats(queue.context, *[-1] * count)
        kernel(queue, out, *arguments, global_size=1)
        results.append(out.read(queue).tolist())
    assert results[0] == results[1]
    return results[0]


def test_plain_numbers_make_up_a_struct_of_one_type(queue):
    for shape in [(2, 4), (8,), (2, 2, 2), (1, 8)]:
        assert run(queue, "point", counting(queue, *shape)) == [5]
    for shape in [(4, 3), (4, 5), (5, 2)]:
        with pytest.raises(ValueError, match="the struct has 16"):
            run(queue, "point", counting(queue, *shape))
    for dtype in (np.int32, np.float64):
        with pytest.raises(TypeError, match=r"the struct has 16 bytes.*\.view"):
            run(queue, "point", counting(queue, 2, 4, dtype=dtype))
    assert run(queue, "padded", counting(queue, 2, 8)) == [12]
    with pytest.raises(TypeError, match="the struct has 32"):
        run(queue, "padded", counting(queue, 4, 4))


def test_complex_numbers_are_pairs(queue):
    pairs = cl.Buffer.copy_of(queue.context, np.complex64([0, 2 + 7j]))
    for z in (3j, np.complex64(3j), np.complex128(3j), (0, 3), np.float32([0, 3])):
        assert run(queue, "pair", pairs, z) == [307]
    with pytest.raises(TypeError, match="got 16 bytes, and takes one struct of 8"):
        run(queue, "pair", pairs, np.zeros(4, np.float32))


def test_a_union_takes_data_of_its_size(queue):
    source = """typedef union { struct { float re, im; }; float part[2]; } Either;
        kernel void f(global float *out, global Either *p, Either z) { *out = p[1].im + z.im; }"""
    program, rows = cl.Program(queue.context, source), counting(queue, 2, 2)
    for data, z in [(rows, 10j), (rows.reshape(4).view(np.complex64), np.complex64(10j))]:
        assert run(queue, "f", data, z, program=program) == [13]
    for data, z, message in [
        (rows.reshape(4).view(np.complex128), 0j, "16 bytes each"),
        (rows, (1, 2), "unknown fields"),
    ]:
        with pytest.raises(TypeError, match=message):
            run(queue, "f", data, z, program=program)


def test_any_shape_of_whole_vectors_but_rows_of_three(queue):
    for shape in [(2, 2), (4, 1), (2, 6), (2, 50), (5,)]:
        assert run(queue, "quad", counting(queue, *shape), np.eye(2)) == [3]
    for shape in [(4, 3), (3, 2), (3, 50)]:
        with pytest.raises(ValueError, match="a float4 has 16"):
            run(queue, "quad", counting(queue, *shape), (0, 0, 0, 0))
    assert run(queue, "quad", counting(queue, 4, 3).view(None), (0, 0, 1, 0)) == [103]
    for shape in [(4, 3), (2, 6), (2, 30), (9,)]:
        with pytest.raises(ValueError, match="a float3 has 16"):
            program_for(queue.context)["triple"].bind(counting(queue, *shape), global_size=1)


def test_one_element_is_a_scalar_and_records_of_one_type_are_its_scalars(queue):
    index = np.zeros((1, 1), np.int64)
    for index[0, 0] in (1, 2):
        assert run(queue, "first", counting(queue, 4).view("f4,f4"), index) == [index.item()]
    with pytest.raises(TypeError, match="got a float64"):
        run(queue, "first", counting(queue, 4), np.ones(1))
    with pytest.raises(TypeError, match="not of float32"):
        run(queue, "first", counting(queue, 4).view("f4,i4"), 0)


@pytest.mark.parametrize("context", ["own", "discrete"], indirect=True)
def test_a_contiguous_slice_is_a_pointer(queue, kernels):
    step = queue.device.mem_base_addr_align // 32
    model = np.arange(3 * step, dtype=np.float32).reshape(3, step)
    copied, wrapped = (make(queue.context, model) for make in (cl.Buffer.copy_of, cl.Buffer.wrap))
    for buffer in (copied, wrapped):
        for index, first in [(np.s_[:1], 0), (np.s_[1:], step), (np.s_[2, :3], 2 * step)]:
            assert run(queue, "first", buffer[index], 1) == [first + 1]
        with pytest.raises(ValueError, match=r"argument 2.*gaps"):
            run(queue, "first", buffer[:, :2], 0)
        with pytest.raises(TypeError, match="not of float32"):
            run(queue, "first", buffer.view(np.int32)[1:], 0)
        kernels["add"](queue, buffer[1], 0.5, global_size=step)
        assert buffer.read(queue)[:, 0].tolist() == [0, step + 0.5, 2 * step]
        buffer[1].write(queue, np.arange(step, 2 * step, dtype=np.float32))
    with pytest.raises(ValueError, match=f"argument 2.*multiple of {4 * step} bytes"):
        run(queue, "first", copied[0, 1:], 0)


def test_a_pointer_without_const_takes_what_kernels_only_read(queue):
    assert run(queue, "first", counting(queue, 4, access="r"), 3) == [3]
    frozen = cl.Buffer.wrap(queue.context, bytes(16))
    for view in [frozen, frozen.view(np.float32), frozen[4:], frozen.sub_buffer(4, 8)]:
        with pytest.raises(ValueError, match="read-only"):
            run(queue, "first", view, 0)
    lent = cl.Buffer.wrap(queue.context, bytes(16))
    if lent.host_ptr:
        with cl.Buffer.from_int_ptr(lent.int_ptr) as view, pytest.raises(ValueError, match="copy"):
            run(queue, "first", view, 0)
        gc.collect()  # The traceback holds a reference, and lent memory waits for the last.


def test_a_struct_that_is_known_in_part_takes_no_tuple(queue):
    source = "typedef struct { char c[600]; } Long; kernel void f(Long s) {}"
    with pytest.raises(TypeError, match="unknown fields"):
        cl.Program(queue.context, source)["f"].bind((0,) * 512, global_size=1)


def test_a_struct_by_value_is_a_tuple_or_a_dict(queue):
    needs(driver() != "Oclgrind", "zeros in a constant's padding, which show where fields lie")
    for value in [
        (-1, (2, 3), [4, 2**31]),
        (-1, 2 + 3j, np.array([4, 2**31])),
        {"counts": (4, 2**31), "z": {"im": 3, "re": 2}, "tag": -1},
    ]:
        assert run(queue, "mixed", value, count=5) == [-1, 2, 3, 4, 2**31]
    for value, error, message in [
        ((1, 2, 3, 4), TypeError, "got 4 numbers, and the struct has 5"),
        ((1.5, 2, 3, 4, 5), TypeError, "got a float"),
        ((256, 2, 3, 4, 5), OverflowError, "got 256"),
        ({"tag": 1, "z": 0j}, TypeError, "got 3 numbers, and the struct has 5"),
        ({"tag": (1, 2), "z": 1}, TypeError, "got 2 numbers for tag, which has 1"),
        ({"tga": 1}, TypeError, "not all of those are fields"),
        ({"tag;": 1}, TypeError, "not a name in C"),
    ]:
        with pytest.raises(error, match=message):
            run(queue, "mixed", value, count=5)


def test_advice_keeps_the_data(queue):
    def advice(action, *arguments, **sizes):
        with pytest.raises(TypeError, match=r"\.view\(dtype\) reinterprets") as caught:
            action(*arguments, **sizes)
        return str(caught.value)

    wide, whole = np.zeros(2, np.complex128), program_for(queue.context)["whole"].bind
    buffer = cl.Buffer.copy_of(queue.context, wide)
    assert ".astype(np.complex64)" in advice(run, queue, "first", buffer, 0)
    assert ".astype(np.complex64)" in advice(counting(queue, 2).write, queue, wide)
    for data in (buffer, counting(queue, 2)):
        assert "astype" not in advice(whole, data, global_size=1)


def test_a_saved_program_knows_its_unions(queue):
    source = "union word { float f; int i; }; kernel void k(global union word *w) {}"
    saved = cl.Program(queue.context, source).binaries
    kernel = cl.Program.from_binaries(queue.context, saved)["k"]
    kernel(queue, counting(queue, 2, dtype=np.int32), global_size=1)
    with pytest.raises(TypeError, match="the struct has 4 bytes"):
        kernel(queue, counting(queue, 2, dtype=np.int16), global_size=1)


def test_a_dict_outlives_the_context_and_holds_arrays_of_structs():
    queue = cl.Queue(context := cl.Context())
    source = """typedef struct { float a; int b; } Part; typedef struct { Part parts[2]; } Whole;
        kernel void k(global float *out, Whole w) { *out = w.parts[1].a; }"""
    kernel, out = cl.Program(context, source)["k"], floats(context, 0)
    context.close()
    kernel(queue, out, {"parts": [(1, 2), {"b": 4, "a": 3}]}, global_size=1)
    assert out.read(queue).tolist() == [3]
