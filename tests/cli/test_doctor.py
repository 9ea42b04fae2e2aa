"""The doctor, on installations that the tests break."""

import glob
import importlib.metadata
import os
import subprocess
import sys

import pytest

from cffi_cl._driver import registry
from cffi_cl.cli.doctor import Doctor, Failure
from support import HIDDEN_DRIVERS, needs_system, python, tool


@pytest.fixture
def vendors(tmp_path, monkeypatch):
    """An empty folder of drivers, in an environment that has no other."""
    needs_system("linux", feature="a folder of .icd files")
    has_extra = any(importlib.metadata.distributions(name="intel-opencl-rt"))
    if has_extra:
        pytest.skip("the [cpu] extra cannot be hidden by a folder")
    for name in ("CFFI_CL_LIBRARY", "CFFI_CL_DEVICE", "OCL_ICD_FILENAMES"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "vendors").mkdir()
    return tmp_path / "vendors"


def doctor(*options, **variables):
    result = python("-m", "cffi_cl", "doctor", *options, check=False, **variables)
    assert "Traceback" not in result.stdout + result.stderr
    return result.returncode, result.stdout


def library(path, code):
    command = [tool("gcc"), "-shared", "-fPIC", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=code, text=True, check=True)
    return path


def test_a_working_installation():
    status, text = doctor()
    assert (status, ", the default\n" in text, "Install a driver" in text) == (0, True, False)


@pytest.mark.any_driver
def test_with_the_drivers_hidden_it_says_what_to_install(vendors):
    for variables in ({"OCL_ICD_VENDORS": vendors}, HIDDEN_DRIVERS):
        status, text = doctor(**variables)
        assert status == 1
        if glob.glob("/etc/OpenCL/vendors/*.icd"):
            assert f"unset {next(iter(variables))}" in text
        assert "apt install pocl-opencl-icd" in text
        assert 'pip install "intel-opencl-rt"' in text


@pytest.mark.any_driver
def test_each_broken_icd_file_has_its_cure(vendors, tmp_path):
    (vendors / "gone.icd").write_text("/opt/gone/libgone.so\n")
    (vendors / "crlf.icd").write_bytes(b"libpocl.so.2\r\n")
    (vendors / "other.icd").write_text(f"{library(tmp_path / 'libother.so', 'int x;')}\n")
    status, text = doctor(OCL_ICD_VENDORS=vendors)
    assert status == 1
    assert "names /opt/gone/libgone.so, which is gone" in text
    assert f"rm {vendors / 'gone.icd'}" in text
    assert r"name alone, not 'libpocl.so.2\r'" in text
    assert "libother.so: it is not an OpenCL driver" in text


@pytest.mark.any_driver
def test_nvidias_library_with_no_icd_file(vendors, tmp_path):
    library(
        tmp_path / "libnvidia-opencl.so.1", "void *clGetExtensionFunctionAddress() { return 0; }"
    )
    status, text = doctor(OCL_ICD_VENDORS=vendors, LD_LIBRARY_PATH=tmp_path)
    assert (status, f"echo libnvidia-opencl.so.1 > {vendors}/nvidia.icd" in text) == (1, True)


@pytest.mark.any_driver
@pytest.mark.parametrize(
    ("fault", "report"),
    [("__builtin_trap();", "killed by signal"), ("for (;;) pause();", "no answer in 4 s")],
)
def test_a_driver_that_crashes_or_hangs_is_named(vendors, tmp_path, fault, report):
    code = f"#include <unistd.h>\n__attribute__((constructor)) void start() {{ {fault} }}"
    (vendors / "bad.icd").write_text(f"{library(tmp_path / 'libbad.so', code)}\n")
    status, text = doctor("--timeout", "4", OCL_ICD_VENDORS=vendors)
    assert (status, report in text.partition("libbad.so")[2].split("\n")[0]) == (1, True)


@pytest.mark.any_driver
def test_a_device_that_cannot_build_and_a_choice_that_matches_none():
    status, text = doctor(POCL_EXTRA_BUILD_FLAGS="-Dglobal=broken", CFFI_CL_DEVICE="abacus")
    assert "CFFI_CL_DEVICE matches no device" in text
    if "Portable Computing Language" in text:
        assert "did not build" in text
        assert status == ("No device works" in text)


@pytest.mark.any_driver
@pytest.mark.parametrize(
    ("system", "cures"),
    [
        ("win32", ["intel-opencl-rt", "System32", "$env:CFFI_CL_LIBRARY", "Device Manager"]),
        ("darwin", ["macOS has its own", "brew install", "System Information"]),
    ],
)
def test_other_systems_get_their_own_advice(system, cures, monkeypatch, capsys):
    roles = ("CFFI_CL_LIBRARY", "the system's loader")
    survey = {
        "attempts": [[role, "OpenCL", "not found", False] for role in roles],
        "devices": {},
        "empty_platforms": ["Abacus"],
    }

    def crash(self, *question):
        raise Failure("it crashed")

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        patch.setattr(registry, "entries", lambda: [registry.Entry("here", "abacus")])
        for ask in (lambda self, topic, *_: survey if topic == "survey" else "", crash):
            patch.setattr(Doctor, "_ask", ask)
            assert Doctor(1).examine() == 1
    text = capsys.readouterr().out
    assert [cure for cure in cures if cure not in text] == []
    assert [word for word in ("apt ", "dnf ", "/dev/", ".icd") if word in text] == []


def test_windows_registry_lists_vendors_and_display_adapters(monkeypatch):
    winreg = pytest.importorskip("winreg", reason="this system lacks a registry")
    adapter = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}\0001"
    vendors, scratch = r"SOFTWARE\Khronos\OpenCL\Vendors", rf"Software\cffi_cl-{os.getpid()}"
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, scratch) as root:
        try:
            for path, name, kind, value in [
                (vendors, "on.dll", winreg.REG_DWORD, 0),
                (vendors, "off.dll", winreg.REG_DWORD, 1),
                (adapter, "OpenCLDriverName", winreg.REG_MULTI_SZ, ["gpu.dll"]),
                (adapter, "DriverDesc", winreg.REG_SZ, "A display adapter"),
            ]:
                winreg.SetValueEx(winreg.CreateKey(root, path), name, 0, kind, value)
            monkeypatch.setattr(winreg, "HKEY_LOCAL_MACHINE", root)
            found = {entry.library: bool(entry.problem) for entry in registry.entries()}
        finally:
            subprocess.run(["reg", "delete", rf"HKCU\{scratch}", "/f"], check=True)
    assert found == {"on.dll": False, "off.dll": True, "gpu.dll": False}
