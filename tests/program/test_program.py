import functools
import os
import pickle
import signal
import threading
import time

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl import raw
from cffi_cl._process import exit
from cffi_cl.proxy import answer
from support import Forward, driver, floats, isolated, logs_warnings, needs

PUT = "kernel void put(global float *x) { *x = VALUE; }"


def value_of(queue, program):
    x = floats(queue.context, 0)
    program["put"](queue, x, global_size=1)
    return x.read(queue)[0]


def test_the_example(queue):
    program = cl.Program(
        queue.context,
        """
        kernel void saxpy(global float *y, global const float *x, float a) {
            size_t i = get_global_id(0);
            y[i] += a * x[i];
        }""",
    )
    host = np.ones(100_000, np.float32)
    x, y = cl.Buffer.wrap(queue.context, host), cl.Buffer.copy_of(queue.context, host)
    program["saxpy"](queue, y, x, 2.0, global_size=y.size)
    np.testing.assert_array_equal(y.read(queue), 3 * host, strict=True)
    assert (list(program), "saxpy" in program) == (["saxpy"], True)
    assert program["saxpy"] is program["saxpy"]
    assert program.build_info().status == cl.enums.BuildStatus.SUCCESS
    with pytest.raises(KeyError, match="it has saxpy"):
        program["daxpy"]


def test_a_syntax_error_shows_the_users_file_and_line(context, tmp_path):
    folder = tmp_path / "my kernels"
    folder.mkdir()
    (folder / "part.h").write_text("\nint helper() { return zzqq; }\n")
    (folder / "main.cl").write_text('#include "part.h"\nkernel void f() {\n    int x = 1 +;\n}\n')
    with pytest.raises(cl.BuildError) as caught:
        cl.Program.from_file(context, folder / "main.cl", defines={"A": 1, "B": 2})
    message, folder = str(caught.value).replace(os.sep, "/"), folder.as_posix()
    for part in (f"{folder}/main.cl:3:", "int x = 1 +;", f"{folder}/part.h:2:", "return zzqq;"):
        assert message.count(part) == 1, message
    assert "expected expression" in caught.value.log
    assert "tempfile" not in message


def test_an_error_names_an_invisible_character(context):
    with pytest.raises(cl.BuildError, match=r"Line 2 holds the invisible character U\+200B"):
        cl.Program(context, "\nkernel void f(global int *x) { *x = zz\u200bqq; }")


def fresh(body):
    """For what a driver has cached, it has no messages."""
    return f"{body}\nkernel void k{time.time_ns()}(int n) {{}}\n"


@pytest.mark.filterwarnings("ignore::cffi_cl.CompilerWarning")
def test_warnings_are_silenced_or_made_errors(context):
    needs(driver() != "Oclgrind", "-w, which it ignores")
    source = fresh("\n#warning look here")
    assert "look here" not in cl.Program(context, source, options="-w").build_log
    assert ("look here" in cl.Program(context, source).build_log) == logs_warnings()
    for build in (cl.Program, cl.Program, cl.Program.compile):
        with pytest.raises(cl.BuildError, match=r"<source>:2:\d+: error: look here"):
            build(context, source, options="-Werror")
    assert len(list(cl.Program(context, fresh(""), options="-Werror"))) == 1


@isolated
def test_no_option_outlasts_its_build(queue):
    witness = """
        #warning look here
        kernel void see(global float *x) {
            x[0] = x[0] * 0.5f; x[1] = isnan(x[1]); x[2] = x[2] / x[3]; x[3] = sizeof(0.1);
            x[4] = x[4] + 0.0f; x[5] = sin(x[5]); x[6] = __OPENCL_C_VERSION__;
        }"""

    def seen():
        program = cl.Program(queue.context, fresh(witness))
        x = floats(queue.context, 1e-38, np.nan, 1, 3e38, -0.0, 1e4, 0)
        program["see"](queue, x, global_size=1)
        return x.read(queue).tobytes(), "look here" in program.build_log

    before = seen()
    options = "single-precision-constant denorms-are-zero fast-relaxed-math opt-disable std=CL1.1"
    for option in ("-w", "-Werror", *(f"-cl-{name}" for name in options.split())):
        cl.Program(queue.context, fresh(""), options=option)
    assert (seen(), before[1]) == (before, logs_warnings())


def test_bad_options_and_sources_are_named(context, tmp_path):
    with pytest.raises(cl.BuildError):
        cl.Program(context, PUT, options="-DVALUE=1 -cl-no-such-option")
    with pytest.raises(TypeError, match="from_file"):
        cl.Program(context, tmp_path)
    (tmp_path / "wide.cl").write_text(PUT, encoding="utf-16")
    with pytest.raises(ValueError, match=r"wide\.cl is not UTF-8"):
        cl.Program.from_file(context, tmp_path / "wide.cl")
    for defines in ({"A": "1\nkernel"}, {"A": "1 \\"}, {"A": "/* 1"}, {"A B": 1}):
        with pytest.raises(ValueError, match="A"):
            cl.Program(context, PUT, defines=defines)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"defines": {"VALUE": "sizeof(\"a 'b' \\\"c\") + 'a'"}}, 106),
        (
            {
                "defines": {
                    "VALUE": "TWICE(N) + F",
                    "TWICE(x)": "(2 * x)",
                    "N": -3,
                    "F": np.float32(0.5),
                }
            },
            -5.5,
        ),
        ({"options": ["-DVALUE=1 + A", "-D", "A", "-cl-mad-enable"]}, 2),
        ({"options": "-D 'VALUE=2 * 4' -w"}, 8),
        ({"options": '-DVALUE="1 + 2"'}, 3),
        ({"options": "-DONE=1\t-DVALUE=ONE\n-DOTHER"}, 1),
        ({"options": '-I/no "-DVALUE=1 + 5"'}, 6),
        ({"options": ["-I/no/o'neil", "-DVALUE=5"]}, 5),
        ({"options": '-I "/no such" -DVALUE=4'}, 4),
    ],
)
def test_defines_with_spaces_and_quotes(queue, options, expected):
    assert value_of(queue, cl.Program(queue.context, PUT, **options)) == expected


def test_files_as_people_save_them_and_edited_includes(queue, tmp_path):
    folder, other = tmp_path / "café kernels", tmp_path / "more headers"
    folder.mkdir()
    other.mkdir()
    text = f'// déjà vu\n#include "near.h"\n{PUT} // no newline'
    (folder / "k.cl").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (folder / "near.h").write_text("#include <far.h>\n", encoding="utf-8-sig", newline="\r\n")
    for value in (1, 2, 1):
        (other / "far.h").write_text(f"#define VALUE {value}\n")
        program = cl.Program.from_file(queue.context, folder / "k.cl", include_dirs=[other])
        assert value_of(queue, program) == value


def test_a_header_in_the_current_directory_replaces_no_other(queue, tmp_path, monkeypatch):
    for folder, value in (("own", 1), ("current", 2)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "value.h").write_text(f"#define VALUE {value}\n")
    (tmp_path / "own/k.cl").write_text(f'#include "value.h"\n{PUT}')
    (tmp_path / "own/outer.h").write_text("#include <value.h>\n")
    monkeypatch.chdir(tmp_path / "current")
    build = functools.partial(cl.Program, queue.context, include_dirs=tmp_path / "own")
    programs = [
        cl.Program.from_file(queue.context, "../own/k.cl"),
        build(f"#include <value.h>\n{PUT}"),
        build(f'/* a comment */ #include "value.h"\n{PUT}'),
        build(f"#include NAME\n{PUT}", defines={"NAME": '"value.h"'}),
        build(f'#include "{tmp_path}/current/../own/value.h"\n{PUT}'),
        build(f"#include NAME\n{PUT}", defines={"NAME": f'"{tmp_path}/own/value.h"'}),
    ]
    with pytest.raises(ValueError, match="in the current directory"):
        build(f'#include "outer.h"\n{PUT}')
    pickled = pickle.dumps(programs)
    (tmp_path / "own/value.h").write_text("#define VALUE 3\n")
    assert [value_of(queue, p) for p in programs + pickle.loads(pickled)] == [1] * 12


def test_compile_and_link_with_embedded_headers(queue):
    context, headers = queue.context, {"lib/twice.h": "typedef float real; real twice(real x);"}
    include = '#include "lib/twice.h"\n'
    helper = cl.Program.compile(
        context, include + "real twice(real x) { return 2 * x; }", headers=headers
    )
    user = cl.Program.compile(
        context,
        include + "kernel void f(global real *x, real a) { *x = twice(a); }",
        headers=headers,
    )
    library, x = cl.Program.link(context, [helper], library=True), floats(context, 0)
    for parts in ([user, helper], [user, library]):
        cl.Program.link(context, parts)["f"](queue, x, len(parts) + 1, global_size=1)
        assert x.read(queue).tolist() == [6]
    with pytest.raises(KeyError, match="linked first"):
        user["f"]
    needs(driver() != "Oclgrind", "link errors: it exits")
    with pytest.raises(cl.BuildError, match="did not link"):
        cl.Program.link(context, [helper, helper.new_ref(), user])
    private = cl.Program.compile(context, "static void unused(void) {}")
    assert "f" in cl.Program.link(context, [private, user, private, helper])


@isolated
def test_damaged_binaries_never_reach_the_driver(queue):
    saved = cl.Program(queue.context, PUT, defines={"VALUE": 4}).binaries
    assert value_of(queue, cl.Program.from_binaries(queue.context, saved)) == 4
    cuts = [*range(40), *range(40, len(saved), len(saved) // 50)]
    flipped = [saved[:at] + bytes([saved[at] ^ 1]) + saved[at + 1 :] for at in cuts]
    for damaged in [*(saved[:at] for at in cuts), *flipped, saved + b"x"]:
        with pytest.raises(cl.errors.InvalidBinary, match="these binaries"):
            cl.Program.from_binaries(queue.context, damaged)


def test_built_in_kernels(queue):
    class WithBuiltIns(Forward):
        """PoCL lists some, but its packages leave their code out."""

        def clGetDeviceInfo(self, device, query, *rest):
            if query == raw.CL_DEVICE_BUILT_IN_KERNELS:
                return answer(b"other; put\0", *rest)
            return self.inner.clGetDeviceInfo(device, query, *rest)

        def clCreateProgramWithBuiltInKernels(self, context, count, devices, names, status):
            self.built = cl.Program(
                cl.Context._adopt(self.inner, context), PUT, options="-DVALUE=6"
            )
            self.inner.clRetainProgram(self.built.handle)
            return self.built.handle if names == b"put" else raw.ffi.NULL

    with pytest.raises(cl.UnsupportedError, match="built-in kernel 'none'"):
        cl.Program.from_built_in(queue.context, "none")
    other = WithBuiltIns().queue()
    assert value_of(other, cl.Program.from_built_in(other.context, ["put"])) == 6


@isolated
def test_ctrl_c_ends_the_wait_for_a_build_and_exit_is_clean():
    steps = "".join(f"x[{n % 7}] = sin(x[{n % 5}]) + {n + time.time() % 1}f;" for n in range(3000))
    interrupted = threading.Event()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.

    class Interrupting(Forward):
        def clBuildProgram(self, *arguments):
            signal.raise_signal(signal.SIGINT)
            interrupted.wait(30)
            return self.inner.clBuildProgram(*arguments)

    context = Interrupting().queue().context
    with pytest.raises(KeyboardInterrupt):
        cl.Program(context, f"kernel void slow(global float *x) {{ {steps} }}")
    assert exit.is_prompt()
    interrupted.set()  # The process now exits with the driver at work.
