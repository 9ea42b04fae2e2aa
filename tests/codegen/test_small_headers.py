"""The generator, on headers of our own."""

import pytest

from codegen import pin
from codegen.__main__ import main
from codegen.model import InputError
from codegen.preprocess import HEADERS
from codegen.reader import read_headers

pytestmark = pytest.mark.any_driver

CORE = """#ifndef CORE_H
#define CORE_H
#include <stdint.h>
#define CL_VERSION_2_0 1
#define CL_API_SUFFIX__VERSION_1_0
#define CL_API_SUFFIX__VERSION_2_0
typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_bitfield;
typedef struct _cl_device_id *cl_device_id;
typedef cl_uint cl_device_info;
typedef cl_bitfield cl_paint;
typedef cl_uint cl_shape;

/* Error Codes */
#define CL_SUCCESS 0
#define CL_OUT_OF_HOST_MEMORY -6

/* cl_paint */
#define CL_PAINT_RED (1 << 0)
/* reserved (1 << 1) */
#define CL_PAINT_BLUE ((cl_bitfield)1 << 36)

#define CL_PAINT_ALL ((cl_bitfield)0 - 1)

/* cl_shape */
#define CL_SHAPE_OLD 7 /* deprecated */
#define CL_SHAPE_round 7

/* cl_device_info */
#define CL_DEVICE_NAME 0x102B

/* Sizes */
#define CL_JOIN(a, b) \\
    ((a) << 4 | (b))
#define CL_JOINED CL_JOIN(1, 010)
#define CL_TENTH 0.1f
#define CL_LABEL "two words"
#if INTPTR_MAX == INT32_MAX
#define CL_TAG ((intptr_t)32)
#else
#define CL_TAG ((intptr_t)64)
#endif

extern cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name,
    size_t param_value_size, void *param_value, size_t *param_value_size_ret)
    CL_API_SUFFIX__VERSION_1_0;
#ifdef CL_VERSION_2_0
extern void clPaint(cl_paint lambda, void (*done)(void *)) CL_API_SUFFIX__VERSION_2_0;
#endif
#endif
"""
EXTENSION = """#define cl_acme_dots 1

/* cl_device_info */
#define CL_DEVICE_DOTS_ACME 0x4999

#define CL_DOT_SIZE_ACME 3

/* Error codes */
#define CL_NO_DOTS_ACME -1999

extern cl_int clCountDotsACME(cl_device_id device);
"""


@pytest.fixture
def headers(tmp_path):
    def write(core=CORE, extension=""):
        folder = tmp_path / "some headers" / "CL"
        folder.mkdir(parents=True, exist_ok=True)
        for name in HEADERS:
            text = {"cl.h": core, "cl_ext.h": extension}.get(name, "")
            (folder / name).write_bytes(text.encode())
        return folder.parent

    return write


def generate(folder, output, *more):
    return main(["--headers", str(folder), "--output", str(output), *more])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_constants_have_the_values_that_c_gives_them(headers):
    constants = {c.name: c for c in read_headers(headers()).constants}
    assert constants["CL_PAINT_BLUE"].value == 2**36
    assert constants["CL_PAINT_ALL"].value == 2**64 - 1
    assert constants["CL_JOINED"].value == 24
    assert constants["CL_TENTH"].value == 0.10000000149011612
    assert constants["CL_LABEL"].value == "two words"
    assert (constants["CL_TAG"].value, constants["CL_TAG"].value_32) == (64, 32)


def test_groups_follow_the_comments(headers):
    groups = read_headers(headers(extension=EXTENSION)).groups
    members = {name: [member.name for member in group.members] for name, group in groups.items()}
    assert members == {
        "cl_device_info": ["CL_DEVICE_NAME", "CL_DEVICE_DOTS_ACME"],
        "cl_paint": ["CL_PAINT_RED", "CL_PAINT_BLUE", "CL_PAINT_ALL"],
        "cl_shape": ["CL_SHAPE_round", "CL_SHAPE_OLD"],
        "errorCode": ["CL_SUCCESS", "CL_OUT_OF_HOST_MEMORY", "CL_NO_DOTS_ACME"],
    }
    assert [name for name, group in groups.items() if group.is_bitfield] == ["cl_paint"]


def test_functions_know_what_provides_them(headers):
    functions = read_headers(headers(extension=EXTENSION)).declarations.functions
    needs = {function.name: function.needs for function in functions}
    assert needs == {"clGetDeviceInfo": "1.0", "clPaint": "2.0", "clCountDotsACME": "cl_acme_dots"}


def test_what_is_new_simply_appears_and_is_reported(headers, tmp_path, capsys):
    output = tmp_path / "out"
    assert generate(headers(), output) == 0
    capsys.readouterr()
    changed = CORE.replace('"two words"', '"other"').replace("#define CL_TENTH 0.1f", "")
    assert generate(headers(changed, EXTENSION), output) == 0
    report = capsys.readouterr().out
    for line in (
        "added function clCountDotsACME",
        "removed constant CL_TENTH",
        "changed constant CL_LABEL: 'two words' -> 'other'",
        "untyped query CL_DEVICE_DOTS_ACME gives bytes",
    ):
        assert line in report
    files = {name: text.decode() for name, text in contents(output).items()}
    assert "class NoDotsAcme(_Error)" in files["errors.py"]
    assert "class OutOfHostMemory(_Error, MemoryError)" in files["errors.py"]
    assert "dots_acme: Query[bytes]" in files["queries.py"]
    assert "def clCountDotsACME(" in files["implementation.py"]
    for name, text in files.items():
        if name.endswith((".py", ".pyi")):
            compile(text, name, "exec")


def test_output_is_the_same_for_a_bom_and_crlf(headers, tmp_path):
    generate(headers(), tmp_path / "a")
    generate(headers("\ufeff" + CORE.replace("\n", "\r\n")), tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.parametrize(
    "line",
    [
        "#define CL_ODD (sizeof(int) ? 1 : 2)",
        "#define CL_ODD 1 +",
        "extern cl_unknown clOdd(void);",
        "#error this release wants more",
        "#include <CL/missing.h>",
        "extern int cl_variable;",
    ],
)
def test_what_cannot_be_read_is_located_and_changes_nothing(headers, tmp_path, capsys, line):
    output = tmp_path / "out"
    generate(headers(), output)
    before = contents(output)
    assert generate(headers(extension=f"\n\n{line}\n"), output) == 1
    assert "cl_ext.h:3:" in capsys.readouterr().err
    assert contents(output) == before


def test_check_fails_on_a_difference_and_writes_nothing(headers, tmp_path):
    output = tmp_path / "out"
    generate(headers(), output)
    before = contents(output)
    assert generate(headers(), output, "--check") == 0
    assert generate(headers(extension=EXTENSION), output, "--check") == 1
    assert contents(output) == before


def test_a_folder_of_other_files_is_not_replaced(headers, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert generate(headers(), tmp_path) == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_file_that_differs_from_the_pin_is_refused(headers):
    folder = headers()
    (folder / "pin.toml").write_bytes((pin.INPUTS / "pin.toml").read_bytes())
    with pytest.raises(InputError, match=r"cl\.h is not that of OpenCL-Headers"):
        pin.verify(folder)
