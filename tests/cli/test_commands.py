"""info, build, bench and cache, and what all commands have in common."""

import json
import os
import re
import time

import pytest

import cffi_cl as cl
from cffi_cl.cli import main
from support import HIDDEN_DRIVERS, driver, logs_warnings, needs, python

COMMANDS = ("info", "doctor", "demo", "build", "bench", "cache", "spirv", "trace")
SOURCE = """// Échelle
#include "gain.h"
kernel void scale(global float *x, int count) { x[0] = GAIN * SHIFT; }
"""


@pytest.fixture
def run(capsys):
    def command(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as ending:
            status = ending.code
        return status, *capsys.readouterr()

    return command


@pytest.mark.any_driver
@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_a_wrong_option(run, command):
    status, text, _ = run(command, "--help")
    assert (status, f"usage: cffi-cl {command}" in text) == (0, True)
    assert run(command, "--no-such-option")[0] == 2


def test_info_as_a_table_and_as_json(run, device):
    assert re.search(rf"\d:\d +{re.escape(device.name.strip())} .*default", run("info")[1])
    assert re.search(
        rf"max_work_item_sizes +{device.max_work_item_sizes[0]} ", run("info", "--all")[1]
    )
    for more in ([], ["--all"]):
        platforms = json.loads(run("info", "--json", *more)[1])
        (chosen,) = (d for platform in platforms for d in platform["devices"] if d["default"])
        assert cl.select_device(chosen["position"]) == device
        assert set(chosen["extensions"]) == device.extensions
        assert ("address_bits" in chosen) == bool(more)


@pytest.mark.any_driver
@pytest.mark.parametrize("command", [["info"], ["info", "--json"], ["bench"], ["demo"]], ids=str)
def test_with_no_driver_each_points_to_the_doctor(command):
    result = python("-m", "cffi_cl", *command, check=False, **HIDDEN_DRIVERS)
    assert (result.returncode, "cffi-cl doctor" in result.stderr) == (1, True)
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_build_takes_files_as_people_save_them(run, tmp_path, start, newline):
    folder = tmp_path / "mes noyaux, été"
    folder.mkdir()
    for name, text in (("k.cl", SOURCE), ("gain.h", "// é\n#define GAIN 2\n")):
        (folder / name).write_text(start + text, encoding="utf-8", newline=newline)
    status, text, _ = run("build", folder / "k.cl", "-D", "SHIFT=(1 + 2)")
    assert (status, text.splitlines()[0]) == (0, "kernel void scale(global float *x, int count)")
    status, _, message = run("build", folder / "k.cl")
    assert (status, bool(re.search(r"k\.cl:3:.*SHIFT", message))) == (1, True)


def test_build_shows_warnings(run, tmp_path):
    needs(logs_warnings(), "warnings in the log of a good build")
    name = f"k{time.time_ns()}"  # For what a driver has cached, it has no messages.
    (tmp_path / "k.cl").write_text(f"\n#warning look here\nkernel void {name}(int n) {{}}\n")
    status, _, message = run("build", tmp_path / "k.cl")
    assert (status, len(re.findall(r"k\.cl:2:.*look here", message))) == (0, 1), message


def test_build_shows_each_kernels_memory(run, tmp_path):
    (tmp_path / "k.cl").write_text("""
        kernel void turn(global float *x) {
            local float tile[1024];
            tile[get_local_id(0)] = x[get_global_id(0)];
            barrier(CLK_LOCAL_MEM_FENCE);
            x[get_global_id(0)] = tile[1023 - get_local_id(0)];
        }""")
    figures = r"local memory 4(\.\d+)? KiB, private memory [\d.]+ \w+, work-groups of up to \d+"
    assert re.search(figures, run("build", tmp_path / "k.cl")[1])


def test_build_says_that_an_empty_file_has_no_kernel(run, tmp_path):
    (tmp_path / "k.cl").write_text("")
    for _ in ("afresh", "from the cache"):
        status, _, message = run("build", tmp_path / "k.cl")
        assert (status, "has no kernel" in message) == (0, True), message


def test_build_says_nothing_of_a_clean_file(run, tmp_path):
    (tmp_path / "k.cl").write_text(f"kernel void k{time.time_ns()}(int n) {{}}\n")
    assert run("build", tmp_path / "k.cl")[::2] == (0, "")


@pytest.mark.any_driver
def test_mistakes_get_one_message_and_status_1(run, tmp_path):
    for encoding in ("utf-16", "latin-1"):
        (tmp_path / f"{encoding}.cl").write_text(SOURCE, encoding=encoding)
    (tmp_path / "k.cl").write_text("")
    for words, cause in (
        (["build", tmp_path / "utf-16.cl"], "not UTF-8"),
        (["build", tmp_path / "latin-1.cl"], "not UTF-8"),
        (["build", tmp_path / "absent.cl"], "No such file"),
        (["build", tmp_path], "denied" if os.name == "nt" else "directory"),
        (["build", tmp_path / "k.cl", "-D", "1x"], "not the name of a macro"),
        (["bench", "--device", "abacus"], "no available device matches 'abacus'"),
        (["bench", "--size", "0"], "--size"),
    ):
        status, _, message = run(*words)
        assert (status, cause in message) == (1, True), message


def test_piped_output_escapes_what_its_code_page_lacks(tmp_path):
    (tmp_path / "says.py").write_text(r"print('\u0416')")
    variables = {"PYTHONIOENCODING": "cp1252", "CFFI_CL_CACHE_DIR": tmp_path / "Ж"}
    for command in (["cache"], ["doctor"], ["trace", tmp_path / "says.py"]):
        more = {"CFFI_CL_LIBRARY": tmp_path / "Ж"} if command == ["doctor"] else {}
        result = python("-m", "cffi_cl", *command, check=False, **variables, **more)
        assert (r"\u0416" in result.stdout, result.stderr) == (True, "")


def test_bench_gives_each_figure_and_its_progress(run):
    status, text, progress = run("bench", "--size", "1", "--seconds", "0.01")
    figures = re.findall(r"(?m)([\d.]+) (us|GB/s)$", text)
    assert (status, [unit for _, unit in figures]) == (0, ["us"] * 3 + ["GB/s"] * 3)
    assert (float(figures[0][0]) > 0, "[6/6]" in progress) == (True, True)


def test_cache_shows_and_clears(run, context, tmp_path, monkeypatch):
    needs(driver() != "Oclgrind", "a program cache")
    monkeypatch.setenv("CFFI_CL_CACHE_DIR", str(tmp_path))
    cl.Program(context, "kernel void k(int n) {}")
    (tmp_path / "programs" / "notes.txt").write_text("not ours")
    assert f"{tmp_path / 'programs'}: 1 program(s)" in run("cache")[1]
    assert run("cache", "--clear")[0] == 0
    assert "0 program(s), 0 B" in run("cache")[1]
    assert (tmp_path / "programs" / "notes.txt").exists()
    monkeypatch.setenv("CFFI_CL_CACHE_DIR", "off")
    assert "turned off" in run("cache")[1]
