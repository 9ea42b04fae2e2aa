import contextlib
import functools
import pickle
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cffi_cl as cl
from cffi_cl import spirv
from codegen.grammar import read_grammar
from support import Forward, floats, needs, needs_tool, python, script, tool

any_driver = pytest.mark.any_driver
START = """OpCapability Addresses
OpCapability Kernel
OpMemoryModel Physical64 OpenCL
"""


def pipe(command, data):
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


@functools.cache
def compiled(level="-O2", keep_types=True, wide="double"):
    clang = [tool("clang-15"), "-c", "-target", "spir64", "-cl-std=CL1.2", "-emit-llvm", level]
    source = Path(__file__).with_name("varied.cl").read_bytes().replace(b"double", wide.encode())
    bitcode = pipe([*clang, "-cl-kernel-arg-info", "-xcl", "-", "-o-"], source)
    keep = ["--preserve-ocl-kernel-arg-type-metadata-through-string"] * keep_types
    return pipe([tool("llvm-spirv-15"), "--spirv-max-version=1.2", *keep, "-", "-o", "-"], bitcode)


def assemble(text, version="1.2"):
    options = ["--preserve-numeric-ids", "--target-env", f"spv{version}"]
    return pipe([tool("spirv-as"), *options, "-", "-o", "-"], text.encode())


def words(*instructions, bound=1000):
    """A module of (name or opcode, operands...), after the usual start."""
    start = [("OpCapability", 6), ("OpMemoryModel", 2, 2)]
    flat = [0x07230203, 0x10200, 0, bound, 0]
    for op, *operands in (*start, *instructions):
        flat += [len(operands) + 1 << 16 | (spirv.Op[op] if isinstance(op, str) else op), *operands]
    return struct.pack(f"={len(flat)}I", *flat)


@any_driver
def test_reflection():
    module = spirv.parse(compiled())
    kernels = {entry.name: entry for entry in module.entry_points}
    assert (
        str(kernels["scale"])
        == "scale(global float *out, global const float *x, float a, uint n, count m)"
    )
    assert [p.is_signed for p in kernels["scale"].parameters[3:]] == [False, None]
    assert [p.address_space for p in kernels["reverse"].parameters] == [
        "global",
        "local",
        "constant",
    ]
    assert [kernels[name].required_local_size for name in ("reverse", "scale")] == [(4, 1, 1), None]
    bodies, extra, tight = (p.type for p in kernels["weigh"].parameters)
    assert bodies.element is extra
    assert (extra.size, [at for at, _ in extra.members[:4]], tight.element.size) == (
        64,
        [0, 16, 32, 48],
        5,
    )
    constants = {c.id: (c.type.name, c.default) for c in module.spec_constants}
    assert constants == {1: ("int", 7), 2: ("float", 0.5), 3: ("bool", False)}
    assert spirv.Capability.Float64 in module.capabilities
    assert module.instructions[0].name == "OpCapability"


@any_driver
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_disassembly_assembles_to_the_same_instructions(level):
    binary = compiled(level)
    text = spirv.parse(binary).disassemble()
    assert assemble(text)[20:] == binary[20:]
    swapped = np.frombuffer(binary, np.uint32).byteswap()
    assert spirv.parse(swapped).disassemble() == text


@any_driver
def test_rarer_forms_round_trip():
    binary = assemble(
        START
        + r"""OpName %5 "a \"b\" \\ é"
        %1 = OpTypeInt 64 1
        %2 = OpTypeFloat 16
        %3 = OpTypeFloat 32
        %4 = OpTypeInt 8 1
        %5 = OpSpecConstant %1 -5000000000
        %6 = OpSpecConstantOp %1 IAdd %5 %5
        %7 = OpSpecConstantOp %1 CompositeExtract %5 0 1
        %8 = OpConstant %2 0x1.8p-20
        %9 = OpConstant %2 -0x1p+16
        %10 = OpConstant %3 -0x1.000002p+128
        %11 = OpConstant %4 -3
        %12 = OpConstant %3 -0x0p+0
        !0x0003fff0 !20 !21"""
    )
    module = spirv.parse(binary)
    assert [i.values[2] for i in module.instructions if i.result in (5, 11)] == [-5_000_000_000, -3]
    assert assemble(module.disassemble())[20:] == binary[20:]


@any_driver
def test_aliases_are_one_member_in_both_grammar_formats():
    assert spirv.Scope.QueueFamilyKHR is spirv.Scope.QueueFamily is spirv.Scope(5)
    assert pickle.loads(pickle.dumps(spirv.StorageClass.Workgroup)) is spirv.StorageClass.Workgroup
    older = Path("/usr/include/spirv/unified1")
    needs_tool(older.exists(), "the package spirv-headers")
    grammar = read_grammar(older)
    assert grammar.enums["Scope"][5].names == ("QueueFamily", "QueueFamilyKHR")
    assert grammar.enums["MemoryAccess"][2].operands == (("LiteralInteger", ""),)


INT = ("OpTypeInt", 1, 32, 0)


@any_driver
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no magic number at word 0"),
        (
            words(INT, ("OpConstant", 1, 2, 99), ("OpMemoryBarrier", 2, 2)),
            "unknown Scope 99 at word 19",
        ),
        (words(INT, ("OpTypePointer", 2, 99, 1)), "unknown StorageClass 99 at word 16"),
        (words(INT, ("OpName", 1, 0x41414141)), "string has no end"),
        (words(INT, INT), "id 1 is defined twice"),
        (words(INT, bound=1), "outside the module's bound"),
        (words(("OpTypeVoid", 1, 1)), "1 words too many"),
        (words(("OpTypeInt", 1)), "lacks operands"),
        (words(("OpTypeInt", 1, 2**32 - 1, 0), ("OpConstant", 1, 2, 0)), "does not fit"),
        (words(("OpTypeStruct", 1, 1)), "declared before its use"),
        (words() + bytes(4), "length of 0"),
        (np.broadcast_to(np.uint8(0), spirv.SIZE_LIMIT + 1), "limit of 256 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_module_is_explained(data, message):
    with pytest.raises(spirv.ParseError, match=message):
        spirv.parse(data)


@any_driver
def test_what_is_newer_than_the_grammar_is_kept():
    data = words(
        ("OpCapability", 65000), INT, (65001, 1, 2), ("OpDecorate", 2, 65002, 7), bound=2**32 - 1
    )
    module = spirv.parse(data)
    assert (bytes(module), module.capabilities[1], module.instructions[4].opcode) == (
        data,
        65000,
        65001,
    )


@any_driver
def test_no_depth_of_nesting_is_too_deep():
    nested = [
        ("OpTypeArray", n + 1, n, 2) if n % 2 else ("OpTypeStruct", n + 1, n)
        for n in range(3, 20_000)
    ]
    module = spirv.parse(
        words(INT, ("OpConstant", 1, 2, 9), ("OpTypeStruct", 3, 1), *nested, bound=10**6)
    )
    assert module.disassemble().count("\n") > 20_000


@any_driver
@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 40) | st.integers(0, 2**32 - 1), st.booleans()),
        max_size=3,
    )
)
def test_a_corrupted_module_gives_parse_error_or_a_module(changes):
    data = np.frombuffer(compiled(), np.uint32).copy()
    for where, value, keeps_length in changes:
        at = int(where * (len(data) - 1))
        data[at] = data[at] & 0xFFFF0000 | value & 0x1FF if keeps_length else value
    with contextlib.suppress(spirv.ParseError):
        assert spirv.parse(data).disassemble().startswith("; SPIR-V")


@any_driver
def test_a_module_cut_anywhere_never_reaches_the_driver():
    api = Forward()
    context, binary = api.queue().context, compiled()
    ends = [4 * instruction.offset for instruction in spirv.parse(binary).instructions]
    for end in {*ends, *range(0, len(binary), 61)}:
        with pytest.raises(spirv.ParseError):
            cl.Program.from_il(context, binary[:end])
    assert api.counts["clCreateProgramWithIL"] == 0


@any_driver
def test_the_command_needs_no_driver(tmp_path):
    path = tmp_path / "my module.spv"
    path.write_bytes(compiled())
    assert (
        "kernel scale(global float *out"
        in python("-m", "cffi_cl", "spirv", path, CFFI_CL_LIBRARY="/none").stdout
    )
    assert "OpEntryPoint Kernel" in python("-m", "cffi_cl", "spirv", "-d", path).stdout
    path.write_bytes(compiled()[:-4])
    failure = python("-m", "cffi_cl", "spirv", path, check=False)
    assert (failure.returncode, failure.stderr.count("\n")) == (1, 1)
    script("import sys, cffi_cl as cl; cl.Program; assert 'cffi_cl.spirv' not in sys.modules")


def wide_type(context):
    return "double" if context.devices[0].double_fp_config else "long"


def from_il(context, binary, **options):
    try:
        return cl.Program.from_il(context, binary, **options)
    except cl.UnsupportedError as error:
        assert "SPIR-V 1." in str(error)
        needs(False, "SPIR-V")


@pytest.mark.parametrize("keep_types", [True, False])
def test_il_kernels_are_checked_like_any_other(queue, keep_types):
    context = queue.context
    program = from_il(context, compiled(keep_types=keep_types, wide=wide_type(context)))
    out = floats(context, 3)
    for value in (2, np.float64(2)):
        program["scale"](queue, out, out, value, 1, 2**31, global_size=1)
    assert out.read(queue).tolist() == [15]
    with pytest.raises(ValueError, match="does not divide"):  # The module is of OpenCL C 1.2.
        program["scale"](queue, out, out, 1, 1, 0, global_size=3, local_size=2)
    for arguments, error in [
        ((out.view(np.int32), 1, 1), TypeError),
        ((out, 1, 2**32), OverflowError),
    ]:
        with pytest.raises(error, match="scale"):
            program["scale"](queue, out, *arguments, 0, global_size=1)

    x, add = (
        cl.Buffer.copy_of(context, range(4), np.int32),
        cl.Buffer.copy_of(context, [0, 10], np.int32),
    )
    program["reverse"](queue, x, cl.LocalMemory(16), add, global_size=4)
    assert x.read(queue).tolist() == [13, 12, 11, 10]

    body = cl.struct_dtype(
        "Body",
        [("tag", "char"), ("at", "float3"), ("mass", wide_type(context), 2), ("id", "short")],
    )
    bodies = np.ones(2, body)
    buffer, tight = (
        cl.Buffer.copy_of(context, bodies),
        cl.Buffer.copy_of(context, np.ones(1, "i1,i4")),
    )
    cl.Program.from_binaries(context, program.binaries)["weigh"](
        queue, buffer, bodies[0], tight, global_size=1
    )
    assert buffer.read(queue)["mass"][1, 1] == 3
    with pytest.raises(TypeError, match="5 bytes each, and the struct has 64"):
        program["weigh"](queue, tight, bodies[0], tight, global_size=1)


def test_specialisation_constants_by_id_or_name(queue):
    text = spirv.parse(compiled(wide=wide_type(queue.context))).disassemble()
    (line,) = [line for line in text.splitlines() if line.endswith("SpecId 2")]
    named = assemble(text.replace("OpName", f'OpName {line.split()[1]} "gain"\nOpName', 1))
    out = floats(queue.context, 0)
    for constants, expected in [(None, -1), ({3: True}, 3.5), ({3: True, 1: -2, "gain": 3}, -6)]:
        from_il(queue.context, named, spec_constants=constants)["tuned"](queue, out, global_size=1)
        assert out.read(queue).tolist() == [expected]
    for constants, error in [({1: 0.5}, TypeError), ({3: 2}, TypeError), ({"loss": 1}, ValueError)]:
        with pytest.raises(error, match="specialisation constant"):
            from_il(queue.context, named, spec_constants=constants)


def test_what_the_device_lacks_is_named(context):
    binary = compiled(wide=wide_type(context))
    with pytest.raises(cl.UnsupportedError, match=r"SPIR-V 1\.99"):
        cl.Program.from_il(context, binary[:4] + struct.pack("=I", 0x16300) + binary[8:])
    from_il(context, binary)
    shader = struct.pack("=2I", 2 << 16 | spirv.Op.OpCapability, spirv.Capability.Shader)
    with pytest.raises(cl.UnsupportedError, match="capability Shader"):
        cl.Program.from_il(context, binary[:20] + shader + binary[20:])
