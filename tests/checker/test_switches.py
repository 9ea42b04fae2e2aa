"""The command, the pytest option and the variable; and the simulator, which needs a new process."""

import textwrap

import pytest

from support import needs_asynchrony, python, script, tool

START = """\
import sys, threading
import cffi_cl as cl
queue = cl.Queue()
fill = cl.Program(queue.context, "kernel void f(global int *x) { x[get_global_id(0)] = 1; }")["f"]
x = cl.Buffer(queue.context, 3, "i4")
"""
UNHEARD = (
    "gate = cl.UserEvent(queue.context); fill(queue, x, global_size=4, wait_for=[gate]); "
    "gate.complete()"
)


def check(tmp_path, code, *options, **variables):
    (path := tmp_path / "program.py").write_text(code)
    return python("-m", "cffi_cl", "check", *options, path, "--size", "3", check=False, **variables)


def test_a_right_program_gets_its_arguments_and_its_status(tmp_path):
    code = START + "fill(queue, x, global_size=int(sys.argv[2])); print(x.read(queue)); sys.exit()"
    result = check(tmp_path, code)
    assert (result.returncode, result.stdout) == (0, "[1 1 1]\n")


@pytest.mark.any_driver
@pytest.mark.parametrize("target", [["my app/__main__.py"], ["my app"], ["-m", "my app"]], ids=str)
def test_a_program_sees_what_python_would_show_it(tmp_path, target):
    (tmp_path / "my app").mkdir()
    (tmp_path / "my app/__main__.py").write_text(
        "import atexit, os, pickle, sys\n"
        "def late(): print(pickle.dumps(late))\n"
        "atexit.register(late)\n"
        "paths = [os.path.normpath(path) for path in (__file__, *sys.path)]\n"
        "print(sys.argv, paths, __package__ or None)\n"
        "sys.exit(3)"
    )
    words, options = [*target, "--", "-h", "a b"], {"cwd": tmp_path, "check": False}
    plain, checked = (python(*how, *words, **options) for how in ([], ["-m", "cffi_cl", "check"]))
    assert (checked.returncode, checked.stdout, checked.stderr) == (3, plain.stdout, "")


@pytest.mark.any_driver
@pytest.mark.parametrize(("error", "status"), [("ValueError", 1), ("KeyboardInterrupt", 130)])
def test_an_uncaught_exception_shows_the_programs_frames_and_waits_for_nothing(
    tmp_path, error, status
):
    code = (
        "import atexit, cffi_cl._process.exit as exit\n"
        f"atexit.register(lambda: print(exit.is_prompt()))\nraise {error}"
    )
    result = check(tmp_path, code)
    assert (result.returncode, result.stdout) == (status, "True\n")
    assert result.stderr.count('File "') == 1


@pytest.mark.any_driver
def test_a_program_that_gave_up_on_its_kernels_has_not_passed(tmp_path):
    code = "import cffi_cl._process.exit as exit; exit.note_interrupt(lambda: True)"
    assert check(tmp_path, code).returncode == 130


@pytest.mark.parametrize(
    "mistake",
    [
        "fill(queue, x, global_size=4); queue.finish()",
        "threading.Thread(target=lambda: fill(queue, x, global_size=4)).start()",
        UNHEARD,
    ],
    ids=["plain", "in a thread", "never waited for"],
)
def test_a_fault_fails_the_command(tmp_path, mistake):
    if mistake == UNHEARD:
        needs_asynchrony()
    result = check(tmp_path, START + mistake)
    assert result.returncode == 1
    assert "kernel f wrote 1 element past the end of `x`" in result.stderr
    assert f"Launched at {tmp_path / 'program.py'}:6" in result.stderr


def test_the_pytest_option_fails_the_tests_that_make_mistakes(tmp_path):
    needs_asynchrony()
    (tmp_path / "test_it.py").write_text(
        f"{START}def test_unheard(): {UNHEARD}\n"
        "def test_wrong(): fill(own := cl.Queue(queue.context), x, global_size=4); own.finish()\n"
        "def test_right(): fill(cl.Queue(queue.context), x, global_size=3)\n"
    )
    plugin = ["-p", "cffi_cl.pytest_plugin"]
    options = {"cwd": tmp_path, "check": False, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    result = python("-m", "pytest", *plugin, "--cl-check", "test_it.py", **options)
    assert "2 failed, 1 passed" in result.stdout


def test_nothing_of_the_checker_is_loaded_unless_it_is_asked_for():
    code = START + "fill(queue, x, global_size=3); print([m for m in sys.modules if 'check' in m])"
    assert "cffi_cl" not in script(code, CFFI_CL_CHECK=None).stdout


@pytest.mark.parametrize(("value", "words"), [("yes", "It takes 1"), ("simulate", "restart")])
def test_a_variable_that_cannot_be_obeyed_raises(monkeypatch, context, value, words):
    monkeypatch.setattr("cffi_cl._driver.check_mode._log", None)
    monkeypatch.setenv("CFFI_CL_CHECK", value)
    with pytest.raises(ValueError, match=words):
        type(context)()


@pytest.mark.any_driver
def test_a_missing_simulator_is_explained(tmp_path):
    result = check(tmp_path, START, "--simulate", PATH=tmp_path)
    assert (result.returncode, "apt install oclgrind" in result.stderr) == (1, True)


@pytest.mark.any_driver
def test_the_simulator_names_the_line_of_each_mistake(tmp_path):
    tool("oclgrind")
    (tmp_path / "k.cl").write_text(
        "kernel void right(global int *x) { x[get_global_id(0)] = ONE; }\n"
        "kernel void stray(global int *x) { x[get_global_id(0)] = x[4]; }\n"
        "kernel void race(global int *x) { x[0] = get_global_id(0); }\n"
        "kernel void diverge(global int *x) { if (get_local_id(0)) barrier(0); }\n"
        "kernel void spill(global int *x) { local int t[2]; t[x[0] + 1] = 1; x[0] = t[x[1]]; }\n"
    )
    code = f"""
        import cffi_cl as cl, cffi_cl.array as xp
        path = r"{tmp_path / "k.cl"}"
        for queue in cl.Queue(), cl.Queue():
            program = cl.Program.from_file(queue.context, path, defines={{"ONE": 1}})
            x = (xp.arange(9, dtype=xp.int32, device=queue) + 1)[:4]
            for name in "stray", "race", "diverge", "right", "spill":
                try:
                    size = 1 if name == "spill" else 4
                    program[name](queue, x, global_size=size, local_size=size)
                except cl.KernelFault as fault:
                    assert f"k.cl:{{fault.source_line}}: kernel void {{name}}" in str(fault), fault
                    print(fault.source_line, fault.lineno, str(fault).split(": ")[1])
        """
    result = check(tmp_path, textwrap.dedent(code), "--simulate", CFFI_CL_DEVICE="elsewhere")
    assert result.returncode == 0, result.stderr
    assert [line.split()[:4] for line in result.stdout.splitlines() if line[:1].isdigit()] == [
        ["2", "10", "Invalid", "read"],
        ["3", "10", "Write-write", "data"],
        ["4", "10", "Work-group", "divergence"],
        ["5", "10", "Invalid", "write"],
    ] * 2
