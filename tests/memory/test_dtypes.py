import random

import numpy as np
import pytest

import cffi_cl as cl

SCALARS = "char uchar short ushort int uint long ulong float double".split()


def test_random_structs_are_laid_out_as_the_device_lays_them_out(queue):
    chance, structs = random.Random(7), []
    scalars = [name for name in SCALARS if name != "double" or queue.device.double_fp_config]
    for index in range(25):
        fields = []
        for field in range(chance.randint(1, 6)):
            name = chance.choice(scalars) + chance.choice(["", "", "2", "3", "4", "8", "16"])
            ctype = cl.vector_dtype(name) if name[-1].isdigit() else name
            ctype = chance.choice(structs[:8]) if structs and chance.random() < 0.2 else ctype
            fields.append((f"f{field}", ctype, *chance.choice([(), (), (3,), ((2, 3),)])))
        structs.append(cl.struct_dtype(f"S{index}", fields))
    expected, expressions = [], []
    for index, dtype in enumerate(structs):
        expected += [dtype.itemsize, *(dtype.fields[name][1] for name in dtype.names)]
        expressions += [
            f"sizeof(S{index})",
            *(f"__builtin_offsetof(S{index}, {n})" for n in dtype.names),
        ]
    body = "".join(f"out[{i}] = {expression};" for i, expression in enumerate(expressions))
    source = (
        "".join(map(cl.struct_declaration, structs)) + f"kernel void f(global long *out) {{{body}}}"
    )
    out = cl.Buffer(queue.context, len(expected), np.int64)
    cl.Program(queue.context, source)["f"](queue, out, global_size=1)
    assert out.read(queue).tolist() == expected


def test_a_buffer_of_vectors_has_a_last_axis(context):
    buffer = cl.Buffer(context, 5, cl.vector_dtype("float3"))
    assert (buffer.shape, buffer.dtype) == ((5, 4), np.float32)


@pytest.mark.any_driver
def test_each_spelling_of_a_struct_gives_the_same():
    float3 = np.dtype([(name, "f4") for name in ("s0", "s1", "s2", "padding0")])  # As PyOpenCL's.
    for fields in [
        {"a": ("int", 201), "b": ("float3", 2)},
        [("a", "int", 201), ("b", ("float3", 2))],
        np.dtype([("a", "i4", 201), ("b", float3, 2)]),
    ]:
        dtype = cl.struct_dtype("S", fields)
        assert "    int a[201];\n    float3 b[2];\n" in cl.struct_declaration(dtype)
        assert (dtype.fields["b"][1], dtype.itemsize) == (816, 848)


@pytest.mark.any_driver
@pytest.mark.parametrize(
    ("name", "fields", "error", "message"),
    [
        ("S; int x", {"a": "int"}, ValueError, "not a name"),
        ("S", {"a\n#": "int"}, ValueError, "not a name"),
        ("S", {}, ValueError, "no field"),
        ("S", {"a": "float16"}, ValueError, "scalar in NumPy and a vector"),
        ("S", {"a": ("float16", 2)}, ValueError, "scalar in NumPy and a vector"),
        ("S", {"a": "3int"}, ValueError, r"write \('int', count\)"),
        ("S", np.dtype("f4"), TypeError, "fields are a dict"),
        ("S", ["ab"], TypeError, "fields are a dict"),
        ("S", {"a": [("s0", "f4"), ("s1", "i4")]}, TypeError, "struct_dtype"),
        ("S", {"a": ">f4"}, TypeError, "byte-swapped"),
        ("S", {"a": "U4"}, TypeError, "does not have"),
        ("S", {"a": [("b", "f4")]}, TypeError, "struct_dtype"),
    ],
)
def test_what_c_cannot_say_is_refused(name, fields, error, message):
    with pytest.raises(error, match=message):
        cl.struct_dtype(name, fields)
