import concurrent.futures
import functools
import os
import pickle
from pathlib import Path

import pytest

import cffi_cl as cl
from cffi_cl import raw
from cffi_cl._program.build import cache
from support import Forward, driver, floats, needs, script

SOURCE = "typedef float real;\nkernel void put(global real *x, real a) { *x = a + VALUE; }"
PLAIN = SOURCE.replace("typedef float real;", "#define real float")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    needs(driver() != "Oclgrind", "a use for the cache")
    monkeypatch.setenv("CFFI_CL_CACHE_DIR", str(tmp_path / "my cache"))
    return Path(cache.folder())


def build(source=PLAIN, stand_in=Forward, value=1, **options):
    """What the kernel gives, and whether the cache lacked it."""
    api = stand_in()
    queue = api.queue()
    program = cl.Program(queue.context, source, defines={"VALUE": value}, **options)
    is_new = api.counts["clCreateProgramWithSource"] > 0
    if "include_dirs" in options and "binary_compiles_all" in queue.device.quirks:
        is_new = api.counts["clGetKernelArgInfo"] > 0  # Only the signatures are kept.
    x = floats(queue.context, 0)
    program["put"](queue, x, 10, global_size=1)
    assert program.source == source
    return x.read(queue)[0], is_new


def test_a_second_build_needs_no_compiler_even_for_typedefs(folder):
    assert [build(SOURCE), build(SOURCE)] == [(11, True), (11, False)]
    if os.name == "posix":  # Windows has no such modes.
        assert [path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())] == [0, 0]


def test_anything_new_is_built_afresh(tmp_path):
    class Updated(Forward):
        def clGetDeviceInfo(self, device, query, *rest):
            query = raw.CL_DEVICE_VENDOR if query == raw.CL_DRIVER_VERSION else query
            return self.inner.clGetDeviceInfo(device, query, *rest)

    assert build() == (11, True)
    assert build(value=2) == (12, True)
    assert build(options="-w") == (11, True)
    assert build(stand_in=Updated) == (11, True)
    including = {"source": f'#include "n.h"\n{PLAIN}', "value": "N", "include_dirs": tmp_path}
    for number, is_new in [(3, True), (3, False), (4, True)]:
        (tmp_path / "n.h").write_text(f"#define N {number}\n")
        assert build(**including) == (10 + number, is_new)


QUOTING = "#define QUOTE(x) #x\n#define NAMED(x) QUOTE(x)\n"
INCLUDES = {
    "a macro": '#define FILE "n.h"\n#define OTHER FILE\n#include OTHER',
    "a macro of a header": '#include "names.h"\n#include FILE',
    "a quoted name": f"{QUOTING}#define STEM n\n#include NAMED(STEM.h)",
    "a pasted name": '#define n_file "n.h"\n#define OF(x) x ## _file\n#include OF(n)',
    "import": '#import "n.h"',
    "odd text": '#if 0\ndon\'t use old/*.h\n#endif\n#include "n.h"\n/* end */',
    "comments and a splice": '# /* a\n */ inc\\\nlude /* b */ "n.h"',
    "dead branches": '#if 0\n#include <stdio.h>\n#include NOTHING\n#endif\n#include "n.h"',
}


@pytest.mark.parametrize("how", INCLUDES)
def test_a_header_is_watched_however_it_is_included(tmp_path, how):
    (tmp_path / "names.h").write_text("#define FILE <n.h>\n")
    for number, is_new in [(3, True), (3, False), (4, True)]:
        (tmp_path / "n.h").write_text(f"#define N {number}\n")
        source = f"{INCLUDES[how]}\n{PLAIN}"
        assert build(source, value="N", include_dirs=tmp_path) == (10 + number, is_new)


def test_a_header_that_appears_later_is_seen(tmp_path):
    source = f'#if __has_include("n.h")\n#define N 2\n#else\n#define N 1\n#endif\n{PLAIN}'
    again = functools.partial(build, source, value="N", include_dirs=tmp_path)
    assert [again(), again()] == [(11, True), (11, False)]
    (tmp_path / "n.h").touch()
    assert again() == (12, True)


def test_includes_that_cannot_be_known_are_not_cached(tmp_path, folder, caplog):
    source = f"{QUOTING}#line 7\n#include NAMED(__LINE__.h)\n{PLAIN}"
    caplog.set_level("DEBUG", "cffi_cl")
    for number in (3, 4):
        (tmp_path / "7.h").write_text(f"#define N {number}\n")
        assert build(source, value="N", include_dirs=tmp_path) == (10 + number, True)
    assert not folder.exists()
    assert "which file `NAMED(__LINE__.h)` names" in caplog.text


@pytest.mark.parametrize(
    "more",
    ["kernel void other(int n) {}", "".join(f"typedef int number{n};" for n in range(30))],
    ids=["two kernels", "long"],
)
def test_no_binary_is_asked_for_where_it_compiles_every_kernel(monkeypatch, more):
    class Watching(Forward):
        def clGetProgramInfo(self, program, query, *rest):
            asked.append(query)
            return self.inner.clGetProgramInfo(program, query, *rest)

        def clCreateProgramWithSource(self, context, count, strings, *rest):
            texts.append(raw.ffi.string(strings[0]))
            return self.inner.clCreateProgramWithSource(context, count, strings, *rest)

    monkeypatch.setenv("CFFI_CL_QUIRKS", "+binary_compiles_all,+costly_builds")
    asked, texts = [], []
    for _ in range(3):
        queue = Watching().queue()
        put = cl.Program(queue.context, SOURCE + more, defines={"VALUE": 1})["put"]
        put(queue, x := floats(queue.context, 0), 10, global_size=1)
        assert x.read(queue)[0] == 11
    assert texts == texts[:1] * 3  # One build each, and the driver's own cache knows the text.
    assert raw.CL_PROGRAM_BINARY_SIZES not in asked


def test_a_damaged_entry_is_silently_rebuilt(folder):
    build()
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-100], whole[:-1] + b"\xaa", whole[1:]):
        entry.write_bytes(damaged)
        assert build() == (11, True)
    assert build() == (11, False)


def test_a_folder_that_is_unusable_shared_or_off_costs_a_rebuild(folder, tmp_path, monkeypatch):
    build()
    if os.name == "posix":  # Windows has no such modes.
        folder.chmod(0o777)
        assert build() == (11, True)
    (tmp_path / "file").touch()
    for where in (tmp_path / "file", "off", ""):
        monkeypatch.setenv("CFFI_CL_CACHE_DIR", str(where))
        assert [build(), build()] == [(11, True)] * 2


def test_the_least_recently_used_are_evicted(folder, monkeypatch):
    build(value=1)
    build(value=2)
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    build(value=1)
    sizes = [max(path.stat().st_size, 4096) for path in folder.iterdir()]
    monkeypatch.setattr(cache, "SIZE_LIMIT", int(max(sizes) * 2.5))
    build(value="1 + 2")
    assert [build(value=1)[1], build(value=2)[1]] == [False, True]


def test_eight_processes_fill_it_at_once(folder):
    code = f"""import cffi_cl as cl
cl.Program(cl.Context(), {PLAIN!r}, defines={{"VALUE": 1}})["put"]"""
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(script, [code] * 8))
    assert len(list(folder.iterdir())) == 1
    assert build() == (11, False)


def test_program_scope_variables_survive_caching_saving_and_pickling(queue):
    features = queue.device.opencl_c_features if queue.device.opencl_version >= (3, 0) else ()
    needs(any("program_scope" in feature.name for feature in features), "program-scope variables")
    source = "global float n = 41; kernel void count(global float *x) { *x = ++n; }"

    def counts(program):
        x = floats(queue.context, 0)
        program["count"](queue, x, global_size=1)
        return x.read(queue)[0]

    first, second = (cl.Program(queue.context, source, options="-cl-std=CL3.0") for _ in range(2))
    loaded = cl.Program.from_binaries(queue.context, second.binaries)
    assert loaded.binaries
    assert [counts(program) for program in (first, second, loaded, first)] == [42, 42, 42, 43]
    sent = pickle.dumps([first["count"].program, first["count"].program, second])
    assert [counts(program) for program in pickle.loads(sent)] == [42, 43, 42]


def test_unions_are_looked_for_once_and_only_if_it_matters(tmp_path, monkeypatch):
    monkeypatch.setenv("CFFI_CL_QUIRKS", "-binary_compiles_all")
    (header := tmp_path / "types.h").write_text(
        "typedef union { float f; int i; } word; typedef struct { float f; int i; } pair;"
    )
    source = '#include "types.h"\nkernel void k(global word *w, global pair *p) {}'

    def start():
        context = (api := Forward()).queue().context
        kernel = cl.Program(context, source, include_dirs=tmp_path)["k"]

        def builds_for(*dtypes):
            before = api.counts["clBuildProgram"]
            kernel.bind(*(cl.Buffer(context, 2, dtype) for dtype in dtypes), global_size=1)
            return api.counts["clBuildProgram"] - before

        return builds_for

    assert start()("f4", "f4,i4") == 0
    builds_for = start()
    header.rename(hidden := tmp_path / "hidden.h")
    assert builds_for("i4", "f4,i4") == 1
    hidden.rename(header)
    for each in (builds_for, start()):
        assert [each("f4", "f4,i4"), each("i4", "f4,i4")] == [0, 0]
        for dtypes in [("f8", "f4,i4"), ("f4", "i4,f4")]:
            with pytest.raises(TypeError, match="the struct has"):
                each(*dtypes)
