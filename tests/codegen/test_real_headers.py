"""The generated code, against a C compiler and against other releases of the headers."""

import math
import shutil
import subprocess
from pathlib import Path

import pytest

from cffi_cl import raw
from codegen import pin
from codegen.__main__ import main
from support import ROOT, needs_tool, python, tool

pytestmark = pytest.mark.any_driver


def test_constants_sizes_and_offsets_are_a_c_compilers(tmp_path):
    needs_tool((pin.INPUTS / "CL/cl.h").exists(), "the output of `make headers`")
    expected = {}
    for name in dir(raw):
        if name.startswith("CL_"):
            expected[name] = getattr(raw, name)
    for name in raw.ffi.list_types()[0]:
        ctype = raw.ffi.typeof(f"{name} *")
        ctype = getattr(ctype, "item", ctype)
        if ctype.kind in ("primitive", "struct", "union"):
            expected[f"sizeof({name})"] = raw.ffi.sizeof(ctype)
            for field, about in getattr(ctype, "fields", ()):
                expected[f"offsetof({name}, {field})"] = about.offset
    assert {"offsetof(cl_image_desc, mem_object)", "CL_ICD2_TAG_KHR"} < expected.keys()
    assert len(expected) > 2500

    def show(expression, value):
        if isinstance(value, str):
            return f"puts({expression});"
        if isinstance(value, float):
            return f'printf("%a\\n", (double)({expression}));'
        signed, unsigned = f"(long long)({expression})", f"(unsigned long long)({expression})"
        return f'({expression}) < 0 ? printf("%lld\\n", {signed}) : printf("%llu\\n", {unsigned});'

    lines = "\n".join(show(*item) for item in expected.items())
    source = f"#include <stdio.h>\n#include <CL/cl_icd.h>\nint main(void) {{\n{lines}\n}}"
    (tmp_path / "show.c").write_text(source)
    options = ["-std=c11", "-w", "-DCL_ENABLE_BETA_EXTENSIONS", f"-I{pin.INPUTS}"]
    subprocess.run([tool("cc"), *options, "show.c", "-o", "show"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(tmp_path / "show", text=True).splitlines()
    for (expression, ours), theirs in zip(expected.items(), printed, strict=True):
        if isinstance(ours, float):
            assert float.fromhex(theirs) == ours or (math.isnan(ours) and "nan" in theirs), (
                expression
            )
        else:
            assert theirs == str(ours), expression

    # And nothing that the compiler sees is missing here.
    macros = subprocess.check_output(
        ["cc", *options, "-E", "-dM", "show.c"], cwd=tmp_path, text=True
    )
    words = [line.split() for line in macros.splitlines()]
    seen = {w[1] for w in words if w[1].startswith("CL_") and "(" not in w[1] and len(w) > 2}
    unvalued = ("CL_API_", "CL_EXT_PREFIX", "CL_EXT_SUFFIX", "CL_ENABLE_BETA", "CL_PROGRAM_STRING")
    assert {name for name in seen - expected.keys() if not name.startswith(unvalued)} == set()


def test_the_demo_runs_on_the_systems_older_headers(tmp_path):
    needs_tool(Path("/usr/include/CL/cl_icd.h").exists(), "the package opencl-c-headers")
    package = shutil.copytree(ROOT / "src/cffi_cl", tmp_path / "cffi_cl")
    assert main(["--headers", "/usr/include", "--output", str(package / "_generated")]) == 0
    where = python("-c", "import cffi_cl; print(cffi_cl.__file__)", cwd=tmp_path).stdout
    assert where.startswith(str(tmp_path))
    assert "matches NumPy" in python("-m", "cffi_cl", "demo", cwd=tmp_path).stdout
